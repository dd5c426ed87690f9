"""`python -m crl_keras.reproduce`. See `cli/reproduce.py`, or --help."""

from crl_keras.cli.reproduce import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
