"""The passes that prepare a function for a CPU: layouts, packing, Winograd and schedules."""
