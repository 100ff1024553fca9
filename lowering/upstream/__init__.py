"""Upstream MLIR in and out: the `normalize` pass, and the passes that write upstream's ops."""
