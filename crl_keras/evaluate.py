"""`python -m crl_keras.evaluate`. See `cli/evaluate.py`, or --help."""

from crl_keras.cli.evaluate import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
