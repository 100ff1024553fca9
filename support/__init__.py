"""Errors, element types, the array attribute and workarounds for xDSL."""
