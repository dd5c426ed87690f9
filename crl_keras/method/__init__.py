"""The method itself: what it makes of each design of data, and its networks."""
