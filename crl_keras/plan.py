"""`python -m crl_keras.plan`. See `cli/plan.py`, or --help."""

from crl_keras.cli.plan import main, start

__all__ = ["main"]

if __name__ == "__main__":
    start()
