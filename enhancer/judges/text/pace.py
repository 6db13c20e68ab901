"""Whether a text could be said in a given time, in any language."""

import numpy as np

from catalogs.clip import Seconds

# Seed lengths a second. English runs at about 1.6, so only gross errors fall outside.
SLOWEST, SLOWEST_WITHOUT_PAUSES, _FASTEST = 0.3, 0.5, 4.5


def seed_length(letters: str) -> int:
    """How many letters make about a word and a half."""
    middle = np.median(np.frombuffer(letters.encode("utf-32-le"), np.uint32)) if letters else 0
    if 0x1200 <= middle < 0x1680:  # Ethiopic, Cherokee and Canadian syllabics.
        return 4
    return 3 if middle >= 0x2E80 else 8  # CJK or not.


def odd_pace(letters: str, duration: Seconds, slowest: float = SLOWEST) -> str | None:
    seeds = len(letters) / seed_length(letters)
    if seeds > _FASTEST * duration + 1 or seeds < slowest * duration - 0.5:
        return f"{len(letters)} letters for {duration:.1f} s of speech"
    return None
