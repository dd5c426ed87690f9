"""`python -m crl_keras.calibrate`. See `cli/calibrate.py`, or --help."""

from crl_keras.cli.calibrate import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
