"""`python -m crl_keras.check`. See `cli/check.py`, or --help."""

from crl_keras.cli.check import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
