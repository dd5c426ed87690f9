"""`python -m crl_keras.ingest`. See `cli/ingest.py`, or --help."""

from crl_keras.cli.ingest import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
