"""`python -m crl_keras.rehearse`. See `cli/rehearse.py`, or --help."""

from crl_keras.cli.rehearse import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
