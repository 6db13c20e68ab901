"""Finding each clip's clean reference in another corpus."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from catalogs.clip import AudioRef, Clip
from catalogs.sources.disk_map import DiskMap

AMBIGUOUS = ""


@dataclass(frozen=True)
class Job:
    clip: Clip
    reference: Clip | None = None
    unpaired: str | None = None  # Why there is no reference.


class References:
    """By id. Failing that, by the end of it, so that `noisy/a/1` finds `clean/a/1` or `1`.

    A reference serves only those of `ids` that match it best: `b/1` does not get that of `a/1`.
    """

    def __init__(self, references: Iterable[Clip], ids: Iterable[str]) -> None:
        self._by_id, self._by_ending, self._best = DiskMap(), DiskMap(), DiskMap()
        for clip in references:
            known = [asdict(clip.audio), clip.text, clip.language, clip.problem]
            self._by_id.put(clip.id, json.dumps(known))
            for ending in _endings(clip.id):
                if not self._by_ending.add(ending, clip.id):
                    self._by_ending.put(ending, AMBIGUOUS)
        for name, ending in filter(None, map(self._match, ids)):
            self._best.put(name, max(ending, self._best.get(name) or "", key=len))

    def pair(self, clip: Clip) -> Job:
        name, ending = self._match(clip.id) or (None, "")
        if name == AMBIGUOUS:
            return Job(clip, unpaired="several references could be meant")
        if name is None or ending != self._best.get(name):
            return Job(clip, unpaired="no reference has this id")
        audio, text, language, problem = json.loads(self._by_id.get(name) or "")
        reference = Clip(name, AudioRef(**audio), name, text, language=language, problem=problem)
        return Job(clip, reference)

    def _match(self, clip_id: str) -> tuple[str, str] | None:
        """The reference's id, and the ending that the two share."""
        if clip_id in self._by_id:
            return clip_id, clip_id
        found = ((self._by_ending.get(ending), ending) for ending in _endings(clip_id))
        return next(((name, ending) for name, ending in found if name is not None), None)


def _endings(name: str) -> list[str]:
    """The longest first."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
