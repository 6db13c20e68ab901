"""Hash sampling: samples that are the same in every run, and as a corpus grows."""

import hashlib


def hash_fraction(name: str) -> float:
    """From 0 to 1, evenly, and by the name alone."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:6]) / 2**48


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=4).hexdigest()
