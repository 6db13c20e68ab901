"""Datasets on the Hugging Face Hub, as sources."""
