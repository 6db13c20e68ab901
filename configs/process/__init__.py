"""Child processes, threads, signals and resource limits."""
