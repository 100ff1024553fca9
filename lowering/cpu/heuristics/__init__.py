"""Every heuristic that chooses a schedule."""
