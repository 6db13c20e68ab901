"""What a reviewer's decisions make of a row, and of the names of voices."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import soundfile

from catalogs.audio.encode import fit_full_scale, flac_bytes
from catalogs.audio.resample import resample
from catalogs.selection.decisions import ClipDecisions, RenameVoices, Take, read_take
from catalogs.store import schema
from catalogs.store.reader import CleanedCorpus

Row = dict[str, Any]

REVIEWED = "reviewed"  # As a `reason` and as a `text_origin`.
# Besides the scores that end in _after. Pitch and pace are the same in either version.
_OF_THE_AUDIO = ("bandwidth", "guard")
_OF_THE_TEXT = ("cer", "speaking_rate")
_NUMBERED_VOICE = re.compile(r"voice_\d{4,}")


def take_in_use(outcome: str, decided: ClipDecisions) -> Take | None:
    """`outcome` is the stored row's. After a redo, it may be the version that was chosen."""
    take = decided.take
    if take is None or take.outcome == outcome:
        return None
    is_restored = take.labels is not None and decided.verdict == "keep"
    return take if outcome != "dropped" or is_restored else None


def reviewed_row(corpus: CleanedCorpus, stored: Mapping[str, Any], decided: ClipDecisions) -> Row:
    """The same columns, but for the audio. What no longer describes the clip has no value."""
    changes: Row = {}
    ours = set(corpus.schema.names) - set(corpus.source_columns)
    if take := take_in_use(stored["outcome"], decided):
        if stored["outcome"] == "dropped":
            changes |= take.labels or {}
        changes |= _describing(take, stored, ours)
        changes["sample_rate"] = _rate(corpus, take)
    if correction := decided.correction:
        outdated = dict.fromkeys(_OF_THE_TEXT) | {
            "text_spoken": correction.text_spoken,
            schema.TEXT_ORIGIN: REVIEWED,
        }
        changes |= {name: value for name, value in outdated.items() if name in ours}
        changes["text"] = correction.text
    types = corpus.run["columns"]
    return dict(stored) | {
        name: schema.as_stored(value, types.get(name, "").replace("null", "string"))
        for name, value in changes.items()
        if name in stored and name not in ("id", "source", "audio")
    }


def _describing(take: Take, stored: Mapping[str, Any], ours: set[str]) -> Row:
    is_source = take.outcome == "original"
    scores = {
        name: stored.get(name.removesuffix("_after") + "_before") if is_source else None
        for name in ours
        if name.endswith("_after")
    }
    facts = {"outcome": take.outcome, "duration": take.duration}
    reason = {"reason": REVIEWED if is_source else None}
    return dict.fromkeys(_OF_THE_AUDIO) | scores | take.columns | facts | reason


def take_audio(corpus: CleanedCorpus, take: Take, clip: str) -> bytes:
    """FLAC, at the rate that the output has now."""
    flac, rate = read_take(corpus.folder, take, clip), _rate(corpus, take)
    if rate == take.sample_rate:
        return flac
    waveform, _ = soundfile.read(io.BytesIO(flac), dtype="float32")
    return flac_bytes(fit_full_scale(resample(waveform, take.sample_rate, rate)), rate)


def _rate(corpus: CleanedCorpus, take: Take) -> int:
    return corpus.run["settings"].get("output", {}).get("sample_rate") or take.sample_rate


def new_names(renames: Iterable[RenameVoices], speakers: Mapping[str, str]) -> dict[str, str]:
    """By stored name. `speakers` has the stored speaker of each clip that a rename gives.

    A corpus's own names last. A voice that we numbered is the one that most of those clips have.
    """
    names = {}
    for rename in renames:
        for voice, clips in rename.voices.items():
            votes = Counter(speakers[clip] for clip in clips if speakers.get(clip))
            if not _NUMBERED_VOICE.fullmatch(voice):
                names[voice] = rename.name
            elif votes and 2 * max(votes.values()) > votes.total():
                names[votes.most_common(1)[0][0]] = rename.name
    return names
