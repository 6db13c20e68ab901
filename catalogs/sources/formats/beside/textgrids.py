"""Praat's TextGrids, as people annotate them and as forced aligners write them."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from catalogs.clip import Clip, Seconds
from catalogs.sources.formats.beside.spans import Span, clips_of
from catalogs.sources.listing import LONGEST_TEXT, Listing, SourceError
from catalogs.sources.tables.cells import mostly
from catalogs.sources.tables.roles import setting

_TEXT = r"te?xts?|transcri\w+|sentences?|utterances?|utt|phrases?|ort(ho\w*)?|ipus?|speech"
_WORDS = r"words?|ort-mau|tokens?"
_OTHER = (
    r"phon\w*|syl\w*|mau|kan(-mau)?|segments?|tones?|breaks?|silences?|notes?|comments?|misc|"
    r"transla\w+|gloss\w*|pos|noises?|events?|emotions?|speakers?|prosod\w+"
)
_KINDS = {"text": _TEXT, "words": _WORDS, "other": _OTHER}
_NO_NAME = re.compile(r"mary|john|bell|default|labels?|annotations?|(tier|interval)?[ _]?\d*", re.I)
_SILENCE = {"sil", "sp", "SP", "AP", "pau", "<sil>", "<SIL>", "<eps>", "<p:>", "#"}
_UNKNOWN_WORD = {"<unk>", "spn", "[bracketed]", "<cutoff>"}
_PAUSE: Seconds = 0.5
_OVERLAP: Seconds = 0.2

Tiers = dict[str, list[Span]]


def textgrid_clips(clip: Clip, listing: Listing) -> list[Clip]:
    """An interval is a clip. An aligner's words are joined again."""
    try:
        tiers = _read_tiers(listing)
    except UnicodeError:
        encoding = listing.settings.encoding
        return [replace(clip, problem=f"TextGrid is not {encoding} text (see source.encoding)")]
    if tiers is None:
        return [replace(clip, problem="TextGrid is damaged, or is not saved as a text file")]
    chosen = _chosen(tiers, listing)
    spans = []
    for name in chosen:
        kind, speaker = _kind(name)
        if listing.settings.columns.text or (len(chosen) == 1 and _NO_NAME.fullmatch(name)):
            speaker = None
        if kind == "words" and len(chosen) == 1:
            whole = _joined(tiers[name])
            speaker = speaker or clip.speaker
            return [replace(clip, text=whole.text, speaker=speaker, problem=whole.problem)]
        said = map(_joined, _between_pauses(tiers[name])) if kind == "words" else tiers[name]
        spans += [replace(span, speaker=speaker) for span in said]
    return clips_of(clip, _marking_overlap(sorted(spans, key=lambda span: span.start)))


def _read_tiers(listing: Listing) -> Tiers | None:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    with listing.open() as file:
        data = file.read(LONGEST_TEXT + 1)
    # Praat itself writes UTF-16 whenever a text is not ASCII.
    is_utf16 = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    text = data.decode("utf-16" if is_utf16 else listing.settings.encoding)
    text = re.sub(r"(\s*[\r\n])+", "\n", text.removeprefix("\ufeff").lstrip() + "\n")
    try:
        grid = parseTextgridStr(text.replace("\n", "\n\n", 2).replace("\n\n", "\n", 1), True)
        found = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
        sizes = list(map(int, re.findall(r"intervals: size = (\d+)", text)))
        if len(data) > LONGEST_TEXT or sum(sizes) > sum(len(tier["entries"]) for tier in found):
            return None
        tiers: Tiers = {}
        for tier in found:
            for start, end, label in tier["entries"]:
                if label and label not in _SILENCE:
                    span = Span(float(start), float(end), label)
                    tiers.setdefault(tier["name"].strip(), []).append(span)
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError):
        return None
    return tiers


def _kind(tier: str) -> tuple[str, str | None]:
    """What a tier holds, and whose it is: `words`, `anna - words`, `text@anna` or `anna`."""
    for kind, names in _KINDS.items():
        pattern = rf"(?:(?P<before>.+?)(?: - |[-_ ]))??(?:{names})(?:@(?P<after>.+))?"
        if found := re.fullmatch(pattern, tier, re.IGNORECASE):
            return kind, found["before"] or found["after"]
    return "speaker", tier


def _chosen(tiers: Tiers, listing: Listing) -> list[str]:
    if wanted := listing.settings.columns.text:
        names = [name for name in tiers if name.lower() == wanted.lower()]
        is_settled = bool(names) or not tiers
    else:
        kinds = ("text", "speaker", "words")
        by_kind = {kind: [name for name in tiers if _kind(name)[0] == kind] for kind in kinds}
        names = next(filter(None, by_kind.values()), [])
        # Speakers take turns. Tiers with the same intervals say different things of one speech.
        is_settled = not any(_share_times(tiers[a], tiers[b]) for a, b in combinations(names, 2))
        if names == by_kind["speaker"] and by_kind["words"]:
            is_settled = is_settled and mostly(
                " " in (s.text or "") for n in names for s in tiers[n]
            )
    if is_settled:
        return names
    shown = "".join(f"\n    {name}: {spans[0].text!r:.100}" for name, spans in tiers.items())
    raise SourceError(
        f"Which tier of {listing.label} holds the text is not known. It has:{shown}\n"
        f"Name it, as in: --set {setting('text', (names or list(tiers))[0])}"
    )


def _share_times(one: list[Span], other: list[Span]) -> bool:
    shorter, longer = sorted((one, other), key=len)
    starts = {round(span.start, 2) for span in longer}
    return mostly(round(span.start, 2) in starts for span in shorter)


def _between_pauses(words: list[Span]) -> Iterator[list[Span]]:
    first = 0
    for index in range(1, len(words) + 1):
        if index == len(words) or words[index].start - words[index - 1].end >= _PAUSE:
            yield words[first:index]
            first = index


def _joined(words: list[Span]) -> Span:
    has_gap = any(word.text in _UNKNOWN_WORD for word in words)
    problem = "TextGrid lacks a word that its aligner did not know" if has_gap else None
    text = " ".join(word.text or "" for word in words)
    return Span(words[0].start, words[-1].end, text, problem=problem)


def _marking_overlap(spans: list[Span]) -> list[Span]:
    crossed, latest = set(), 0
    for index, span in enumerate(spans[1:], 1):
        if min(spans[latest].end, span.end) - span.start > _OVERLAP:
            crossed |= {latest, index}
        latest = index if span.end > spans[latest].end else latest
    problem = "several_speakers: they talk at once"
    return [replace(s, problem=problem) if i in crossed else s for i, s in enumerate(spans)]
