"""The clips that the report plays: the stored audio, beside its source or its refused take."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.audio.offset import find_offset
from catalogs.pages.players import (
    ENHANCED,
    MAX_SECONDS,
    ORIGINAL,
    Take,
    play_button,
    player,
    window_start,
)
from catalogs.store.disclosure import shown_row
from catalogs.store.examples import ListeningExample, guard_spots
from catalogs.store.originals import SourceAway, check_source, source_entry
from catalogs.store.reader import CleanedCorpus
from catalogs.store.statistics import score_title
from flows.report.survey import SAMPLE_SECONDS, Place, Speaker, Survey

KINDS = {
    "random": ("Random", "Clips drawn at random: the fairest picture of the dataset."),
    "best": ("Best", "The clips whose {} rose most."),
    "worst": ("Worst", "The enhanced clips whose {} rose least. Any harm should show here."),
    "reverted": (
        "Reverted",
        "The guard refused these enhancements, so the dataset holds the original. "
        "These have the lowest {}.",
    ),
}

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Card:
    row: Row
    badge: tuple[str, int] | None  # What became of the clip, and the number of its colour.
    player: Markup
    is_excerpt: bool
    lacks_a_take: bool


@dataclass(frozen=True)
class Tab:
    title: str
    explanation: str
    cards: list[Card]


def listening_tabs(corpus: CleanedCorpus, survey: Survey, per_kind: int) -> list[Tab]:
    places = {kind: survey.leaders.get(kind, [])[:per_kind] for kind in KINDS}
    while set(places["best"]) & set(places["worst"]):  # In a small corpus; no clip is both.
        max(places["worst"], places["best"], key=len).pop()
    distinct = list({place for some in places.values() for place in some})
    held = {row["id"]: ListeningExample.from_row(row) for row in corpus.examples()}
    with ThreadPoolExecutor(4) as pool:  # The MP3 encoder works without the GIL.
        made = pool.map(lambda place: _card(corpus, place, survey.score, held), distinct)
        cards = dict(zip(distinct, made, strict=True))
    return [
        Tab(title, words.format(score_title(survey.score)), [cards[at] for at in places[kind]])
        for kind, (title, words) in KINDS.items()
        if places[kind]
    ]


def voice_sample(corpus: CleanedCorpus, speaker: Speaker) -> Markup:
    assert speaker.sample
    take = Take("Hear", *read_audio(corpus.audio(*speaker.sample[1])))
    return play_button(take.between(0, SAMPLE_SECONDS + 1))


def _card(
    corpus: CleanedCorpus, place: Place, score: str, held: Mapping[str, ListeningExample]
) -> Card:
    shard, number = place
    light = [name for name in corpus.schema.names if name != "audio"]
    (row,) = corpus.table(shard, light).slice(number, 1).to_pylist()
    before, after = row.get(f"{score}_before"), row.get(f"{score}_after")
    is_enhanced, has_one_take = row["outcome"] == "enhanced", corpus.run["model"]["name"] == "none"

    def note(value: float | None) -> str:
        return "" if value is None else f"{score_title(score)} {value:.3f}"

    label = "Enhanced" if is_enhanced else "As recorded" if has_one_take else "Original, kept"
    series = ENHANCED if is_enhanced else ORIGINAL
    stored = Take(label, *read_audio(corpus.audio(shard, number)), note(after), series=series)
    other = None
    if row["id"] in held and not has_one_take:
        stored, other = _with_held(stored, held[row["id"]], is_enhanced)
    elif is_enhanced and not has_one_take:
        stored, other = _with_source(stored, corpus, shard.path, row["id"])
    spots = guard_spots(row["reason"], row["guard"])
    start = window_start(max(stored.end, other.end if other else 0), stored.start, spots)
    if other and row["id"] in held:
        start = other.start
    takes = [stored.between(start, start + MAX_SECONDS)]
    if other:
        other = other.between(start, start + MAX_SECONDS)
        if corpus.run["settings"].get("output", {}).get("loudness") is not None:
            other = other.as_loud_as(takes[0])
        source = replace(other, label="Original", note=note(before))
        takes = [source, *takes] if is_enhanced else [*takes, other]
    return Card(
        shown_row(row),
        _badge(row, before, after),
        player(takes, spots=spots),
        is_excerpt=stored.start < start or stored.end > start + MAX_SECONDS,
        lacks_a_take=other is None and not has_one_take,
    )


def _with_held(
    stored: Take, example: ListeningExample, is_enhanced: bool
) -> tuple[Take, Take | None]:
    offset = example.offset
    if offset is None:
        offset = find_offset(stored.waveform, stored.rate, *read_audio(example.before))
    audio = example.before if is_enhanced else example.after
    other = audio and Take("Enhanced, refused", *read_audio(audio), "", example.start)
    return replace(stored, start=offset), other or None


def _with_source(
    stored: Take, corpus: CleanedCorpus, path: str, clip_id: str
) -> tuple[Take, Take | None]:
    try:
        entry = source_entry(corpus, path, clip_id)
        check_source(corpus, entry)
        source = Take("Original", *read_audio(entry.clip.audio))
    except (SourceAway, UnreadableAudio, OSError):
        return stored, None
    offset = find_offset(stored.waveform, stored.rate, source.waveform, source.rate)
    return replace(stored, start=offset), source


def _badge(row: Row, before: float | None, after: float | None) -> tuple[str, int] | None:
    if row["outcome"] == "original":
        reason = row["reason"] or "reverted"
        return None if reason == "no_model" else (reason.replace("_", " "), 0)
    if before is None or after is None:
        return None
    return f"{after - before:+.3f}", 1 if after >= before else 3
