"""Vector-stage IR to machine code, and the threads that run it."""
