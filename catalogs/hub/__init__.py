"""Calls to the Hugging Face Hub, and downloads from it."""
