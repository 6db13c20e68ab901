"""Voice embeddings for the clips that name no speaker."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from catalogs.clip import Clip
from enhancer.judges.parts import Unscorable

if TYPE_CHECKING:
    from enhancer.judges.speakers.encoder import SpeakerEncoder

_SHORTEST = 0.5  # Seconds. Less says nothing about a voice.


def embed_unnamed(
    encoder: "SpeakerEncoder",
    clips: Sequence[Clip],
    waveforms: Sequence[np.ndarray],
    rates: Sequence[int],
) -> dict[str, np.ndarray]:
    """The voice of each clip that has no speaker."""
    embeddings = {}
    for clip, waveform, rate in zip(clips, waveforms, rates, strict=True):
        if not clip.speaker and len(waveform) >= _SHORTEST * rate:
            with contextlib.suppress(Unscorable):
                embeddings[clip.id] = encoder.embed(waveform, rate)
    return embeddings
