"""Networks for real pictures."""
