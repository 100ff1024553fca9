"""Bounds checks for IR that was not lowered by this compile."""
