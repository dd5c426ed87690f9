"""`python -m crl_keras.predict`. See `cli/predict.py`, or --help."""

from crl_keras.cli.predict import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
