"""Scores a trained pipeline against true joint angles, which only this package reads."""
