"""Choosing clips from an output."""
