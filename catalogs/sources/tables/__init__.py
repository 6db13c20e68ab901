"""Tables and manifests: their rows, and what their columns mean."""
