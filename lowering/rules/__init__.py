"""Lowering rules: one package for each source format, one module for each family of ops."""
