"""Schedules: from loop nests to tiled, vectorized, parallel kernels."""
