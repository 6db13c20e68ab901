"""Speaker embeddings and their clustering."""
