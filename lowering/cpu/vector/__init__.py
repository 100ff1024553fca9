"""Writes loop nests as vector code, as their schedules say."""
