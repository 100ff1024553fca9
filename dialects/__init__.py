"""Operation definitions."""
