"""Recordings of an arm that moves freely, with a log of its commands."""
