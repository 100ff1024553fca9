"""The xDSL interpreter on numpy buffers."""
