"""A corpus, whatever its layout: what it is, where it came from, and its clips."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from catalogs.clip import Clip
from catalogs.sources.ids import GivenIds, with_unique_ids
from catalogs.sources.languages import UNKNOWN, covers, is_known, to_bcp47
from catalogs.sources.listing import SourceError
from catalogs.sources.redaction import redacted
from catalogs.store.schema import split_name
from configs.sources import SourceSettings

_MOST_NAMED = 20


@dataclass(frozen=True)
class Provenance:
    """Safe to publish: it holds no local path."""

    name: str
    revision: str | None = None
    licence: str | None = None
    citation: str | None = None
    url: str | None = None
    rehosting_forbidden: bool = False


@dataclass(frozen=True)
class Source:
    description: str  # What was recognised, in words.
    provenance: Provenance
    read: Callable[[], Iterable[Clip]]  # Every clip, with the id, language and split it states.
    settings: SourceSettings = field(default_factory=SourceSettings)

    def clips(self, given: GivenIds | None = None) -> Iterator[Clip]:
        """The clips that the settings choose, lazily, with their final ids."""
        return with_unique_ids(islice(self._chosen(), self.settings.limit), given)

    def would_choose(self, clip: Clip) -> bool:
        """Whether the settings take in the language and split of a clip that was listed before."""
        return _Choice(self.settings).place(clip.language, clip.split) is not None

    def _chosen(self) -> Iterator[Clip]:
        choice = _Choice(self.settings)
        place = lru_cache(maxsize=4096)(choice.place)
        any_chosen = False
        for clip in self.read():
            if labels := place(clip.language, clip.split):
                any_chosen = True
                yield redacted(clip.placed(*labels))
        if not any_chosen:
            raise SourceError(choice.explain_nothing(self.provenance.name))


class _Choice:
    """`--language` and `--split`: they choose among stated labels, and fill in missing ones."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._languages = settings.languages
        self._splits = [split_name(split) for split in settings.splits]
        self._met: set[str] = set()
        for language in self._languages:
            if language != UNKNOWN and not is_known(to_bcp47(language)):
                raise SourceError(f"'{language}' is no language. Give a code, such as nl or pt-BR.")

    def place(self, language: str, split: str) -> tuple[str, str] | None:
        """The clip's final language and split, or None if it is not wanted."""
        language = to_bcp47(language)
        if language == UNKNOWN and len(self._languages) == 1:
            language = to_bcp47(self._languages[0])
        split = split_name(split or (self._splits[0] if len(self._splits) == 1 else "train"))
        if len(self._met) < _MOST_NAMED:
            self._met.add(f"{language}/{split}")
        if self._splits and split not in self._splits:
            return None
        wanted = language == UNKNOWN or any(covers(name, language) for name in self._languages)
        return (language, split) if wanted or not self._languages else None

    def explain_nothing(self, name: str) -> str:
        asked = {"--language": self._settings.language, "--split": self._settings.split}
        flags = " ".join(f"{flag} {value}" for flag, value in asked.items() if value)
        if not flags:
            return f"{name} lists no clips."
        found = f" It has: {', '.join(sorted(self._met))}." if self._met else ""
        return f"No clip of {name} matches {flags}.{found}"
