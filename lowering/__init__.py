"""Passes and lowering rules."""
