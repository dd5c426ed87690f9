"""Where data comes from: the simulator, or recordings."""
