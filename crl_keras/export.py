"""`python -m crl_keras.export`. See `cli/export.py`, or --help."""

from crl_keras.cli.export import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
