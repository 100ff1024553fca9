"""What machine code runs on: memory, threads, loading and exports."""
