"""Whole runs from data to report, the catalogue of `reproduce`, and the baselines."""
