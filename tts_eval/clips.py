"""The record that travels through an experiment: one clip, with its audio in every arm."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from catalogs.clip import AudioRef
from enhancer.judges.text.normalise import normalise

ORIGINAL, ENHANCED = "original", "enhanced"


@dataclass
class PairedClip:
    id: str
    text: str
    language: str
    speaker: str | None
    split: str  # The corpus's own, until the experiment makes it train, test or context.
    audio: dict[str, AudioRef]  # By arm.
    context: str | None = None  # Of a test clip: the id of the clip that gives its voice.

    @cached_property
    def sentence(self) -> str:
        """Equal for texts that differ only in case, punctuation or the spelling of numbers."""
        return normalise(self.text, self.language)

    @property
    def stem(self) -> str:
        """A file name for the clip, which stays inside its folder whatever the id."""
        stem = quote(self.id, safe="")
        if len(stem) > 200 or stem.startswith("."):
            return hashlib.blake2b(self.id.encode(), digest_size=16).hexdigest()
        return stem
