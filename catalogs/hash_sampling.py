"""Hash sampling: samples that are the same in every run, and as a corpus grows."""

import hashlib


def hash_fraction(name: str) -> float:
    """From 0 to 1, evenly, and by the name alone."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:6]) / 2**48
