"""Where one speaker takes over from another, so that no clip holds two voices."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from catalogs.clip import Seconds
from enhancer.judges.parts import Unscorable
from enhancer.judges.vad import FRAME, RATE
from flows.cleaning.segmentation.grouping import Mark, Span
from flows.cleaning.segmentation.phrases import Phrase

if TYPE_CHECKING:
    from enhancer.judges.speakers.encoder import SpeakerEncoder

_ENOUGH: Seconds = 1.0  # Of speech, to know a voice by.
_LENIENCE = 0.9  # The encoder's threshold is for whole clips; phrases agree less well.


def spans_with_turns(
    phrases: Iterable[tuple[Phrase, np.ndarray]], encoder: "SpeakerEncoder"
) -> Iterator[Span]:
    """Each phrase, with a break before a new voice. Short phrases go with the nearer neighbour."""
    held: list[Span] = []  # From the last phrase whose voice is known.
    last_voice = None
    for phrase, audio in phrases:
        held.append(Span(phrase.start, phrase.end))
        voice = _voice(audio, encoder) if phrase.duration >= _ENOUGH else None
        if voice is None:
            continue
        if last_voice is not None and voice @ last_voice < _LENIENCE * encoder.threshold:
            turn = max(range(len(held) - 1), key=lambda at: held[at + 1].start - held[at].end)
            held[turn] = replace(held[turn], mark=Mark.BREAK)
        yield from held[:-1]
        held, last_voice = held[-1:], voice
    yield from held


def _voice(audio: np.ndarray, encoder: "SpeakerEncoder") -> np.ndarray | None:
    with contextlib.suppress(Unscorable):
        return encoder.embed(audio, RATE, speech=np.ones(len(audio) // FRAME + 1))
    return None
