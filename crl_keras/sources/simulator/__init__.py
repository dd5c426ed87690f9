"""Regimes of the simulator."""
