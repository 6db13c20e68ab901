"""Cleaning a corpus, as plain functions that need no Prefect."""
