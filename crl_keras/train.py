"""`python -m crl_keras.train`. See `cli/train.py`, or --help."""

from crl_keras.cli.train import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
