"""Cutting long recordings into clips."""
