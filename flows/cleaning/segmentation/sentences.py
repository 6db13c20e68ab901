"""Where sentences end in a recording that has no text, by the recogniser's punctuation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from flows.cleaning.segmentation.alignment.hearing import hear
from flows.cleaning.segmentation.alignment.script import Script
from flows.cleaning.segmentation.grouping import Span
from flows.cleaning.segmentation.phrases import Phrase

if TYPE_CHECKING:
    from enhancer.judges.asr.recogniser import Recogniser


def punctuated_spans(
    recogniser: "Recogniser", phrases: Iterable[tuple[Phrase, np.ndarray]], language: str
) -> Iterator[Span]:
    """Only the marks are kept. A clip's text is read later, from its own audio."""
    hearing = hear(recogniser, phrases, language)
    language = max(hearing.languages, key=hearing.languages.__getitem__, default=language)
    return mark_phrases(hearing.phrases, hearing.texts, language)


def mark_phrases(phrases: Sequence[Phrase], texts: Sequence[str], language: str) -> Iterator[Span]:
    """Beside a phrase without words, which may be music or a laugh, the pause decides."""
    script, offset = Script(" ".join(filter(None, texts)), language), 0
    for at, (phrase, text) in enumerate(zip(phrases, texts, strict=True)):
        offset += len(text) + bool(text)
        has_words = all(texts[at : at + 2])
        mark = script.marks[script.boundary_at(offset)] if has_words else None
        yield Span(phrase.start, phrase.end, mark)
