"""The generators of the source dialects and of docs/ops.md."""
