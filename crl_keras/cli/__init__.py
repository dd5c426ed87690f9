"""The commands: their flags, help and messages."""
