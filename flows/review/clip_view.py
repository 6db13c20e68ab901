"""One clip in full: both versions on the source's time axis, its texts, and all its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from markupsafe import Markup

from catalogs.audio.decode import read_audio
from catalogs.audio.offset import find_offset
from catalogs.pages.players import ENHANCED, ORIGINAL, Take, player
from catalogs.pages.shell import render_part
from catalogs.store.examples import guard_spots
from catalogs.store.schema import MODEL
from catalogs.store.statistics import score_title
from configs.errors import SpeechwashError
from flows.cleaning.step import AudioClip
from flows.review.session import Review
from flows.review.wording import Marked, cell, differences

Row = Mapping[str, Any]
_TEXTS = {"text": "Text", "text_spoken": "Spoken", "heard": "Heard"}


@dataclass
class _Audio:
    source: AudioClip | None = None
    takes: list[Take] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_pending: bool = False  # The enhancer has yet to make the second take.


def clip_view(review: Review, place: int, may_enhance: bool) -> dict[str, Any]:
    row, stored = review.row(place), review.table.stored_row(place)
    audio = _audio(review, place, may_enhance)
    if row["outcome"] == "dropped" and row["text"] is None and audio.source:
        row = row | {"text": audio.source.text}  # Which `dropped` does not hold.
    spots = guard_spots(stored["reason"], stored["guard"])
    html = render_part(
        "clip.html",
        "flows.review",
        row=row,
        stored=stored,
        audio=audio,
        player=player(audio.takes, spots=spots, in_full=True) if audio.takes else Markup(),
        texts=_texts(row),
        has_other=review.has_model and row["outcome"] != "dropped",
        has_spot=bool(spots),
        facts=[
            (name, cell(row[name]))
            for name in review.table.schema.names
            if row[name] is not None
            and name not in (*_TEXTS, "id", "outcome", "decision", "edited")
        ],
    )
    return {
        "html": html,
        "pending": audio.is_pending,
        "spot": spots[0][0] if spots else None,
        **{name: row[name] for name in ("id", "text", "speaker")},
    }


def _audio(review: Review, place: int, may_enhance: bool) -> _Audio:
    row, stored, audio = review.row(place), review.table.stored_row(place), _Audio()
    source = None
    try:
        audio.source = source = review.versions.source(review.file_of(place), row["id"])
    except (SpeechwashError, OSError) as error:
        audio.notes.append(str(error))

    def scored(value: float | None) -> str:
        return "" if value is None else f"{score_title(review.score)} {cell(value)}"

    def placed(flac: bytes | None, label: str, of: Row) -> Take:
        assert flac is not None
        waveform, rate = read_audio(flac)
        start = find_offset(waveform, rate, source.original, source.original_rate) if source else 0
        series = ENHANCED if of["outcome"] == "enhanced" else ORIGINAL
        return Take(label, waveform, rate, scored(of.get(f"{review.score}_after")), start, series)

    before = scored(row.get(f"{review.score}_before"))
    original = Take("Original", source.original, source.original_rate, before) if source else None
    if row["outcome"] == "dropped":
        audio.takes = [original] if original else []
        return audio
    label = row["outcome"].capitalize() + (
        "" if row["decision"] == "reject" else ", in the dataset"
    )
    chosen = replace(placed(review.table.audio(place), label, row), is_stored=True)
    other = original if row["outcome"] == "enhanced" else None
    if row["outcome"] == "original" and stored["outcome"] == "enhanced":
        other = placed(review.table.stored_audio(place), "Enhanced", stored)
    elif row["outcome"] == "original" and review.has_model and source:
        audio.is_pending = not may_enhance
        other = _enhanced_again(review, source, stored, audio.notes) if may_enhance else None
    if other and review.corpus.run["settings"].get("output", {}).get("loudness") is not None:
        other = other.as_loud_as(chosen)
    in_order = [other, chosen] if row["outcome"] == "enhanced" else [chosen, other]
    audio.takes = [take for take in in_order if take]
    return audio


def _enhanced_again(review: Review, clip: AudioClip, stored: Row, notes: list[str]) -> Take | None:
    try:
        review.versions.enhance(clip)
    except (SpeechwashError, OSError) as error:
        notes.append(f"The enhancement cannot be made again. {error}")
        return None
    if stored.get(MODEL) not in (None, clip.columns[MODEL]):
        notes.append("This enhancement is by other weights than the one that was refused.")
    label = "Enhanced, refused" if stored["outcome"] == "original" else "Enhanced"
    return Take(label, clip.enhanced, clip.original_rate)


def _texts(row: Row) -> list[tuple[str, Marked]]:
    """What was heard is set against the text as written or as spoken, whichever is nearer."""
    texts = {name: row[name] for name in _TEXTS if row.get(name) is not None}
    if texts.get("text_spoken") == texts.get("text"):
        texts.pop("text_spoken", None)
    marked: dict[str, Marked] = {name: [(str(text), False)] for name, text in texts.items()}
    if "heard" in texts and len(texts) > 1:
        pairs = {
            n: differences(str(t), str(texts["heard"])) for n, t in texts.items() if n != "heard"
        }
        nearest = min(pairs, key=lambda name: sum(differs for _, differs in pairs[name][1]))
        marked[nearest], marked["heard"] = pairs[nearest]
    return [(_TEXTS[name], parts) for name, parts in marked.items()]
