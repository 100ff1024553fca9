"""Vector-stage IR to LLVM text."""
