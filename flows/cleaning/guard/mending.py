"""Putting the original back over a brief harm, where the join cannot be told."""

import numpy as np
from scipy import ndimage

from catalogs.clip import Seconds
from enhancer.judges import vad
from flows.cleaning.guard.pair import Mended
from flows.cleaning.guard.spectra import HOP_SECONDS, Spectra, loud_level, speech_gain

LIKELY, POSSIBLE = 0.5, 0.1  # A span has a frame of the one chance, and spreads over the other.
MARGIN = round(0.12 / HOP_SECONDS)  # On either side of the harm. The fade lies in its outer part.
FADE: Seconds = 0.03
BESIDE = round(0.5 / HOP_SECONDS)  # What a listener compares the span with.
FAINTEST_DB = -50  # Under loud speech, in one band. Fainter noise may come and go.
SEAM_DB = 2.0  # The most that the two takes may differ beside a span, in any band.
IN_PHASE = 0.9  # Their least correlation in a fade, which would otherwise dip.
ALIKE_DB = 0.5  # Takes that differ by less are one.


def mend(
    takes: tuple[np.ndarray, np.ndarray],
    spectra: tuple[Spectra, Spectra],
    rate: int,
    chances: np.ndarray,
    longest: Seconds,
) -> Mended | None:
    """`takes` are the original and the enhanced one, and `chances` those of harm in each frame.

    None where the harm is long or a seam would show, and where nothing enhanced would be left.
    """
    harmed = ndimage.binary_propagation(chances >= LIKELY, mask=chances >= POSSIBLE)
    replaced = ndimage.maximum_filter1d(harmed, 2 * MARGIN + 1)
    if not 0 < harmed.sum() * HOP_SECONDS <= longest or replaced.mean() > 0.5:
        return None
    before, after = (one.levels for one in spectra)
    gain = speech_gain(before[~replaced], after[~replaced])
    floor = loud_level(before)[:, None] + FAINTEST_DB
    change = np.abs(np.maximum(before, floor) - np.maximum(after - gain, floor))
    if ndimage.uniform_filter1d(change[~replaced], BESIDE, axis=0).max() < ALIKE_DB:
        return None
    original, enhanced = takes[0] * np.float32(10 ** (gain / 20)), takes[1]
    waveform, spans = enhanced.copy(), []
    for first, last in vad.runs(replaced):
        for side in (slice(max(0, first - BESIDE), first), slice(last, last + BESIDE)):
            beside = change[side][~replaced[side]]
            if len(beside) and beside.mean(0).max() > SEAM_DB:
                return None
        start, end = (
            min(round(frame * HOP_SECONDS * rate), len(waveform)) for frame in (first, last)
        )
        share, fade = np.ones(end - start, np.float32), round(FADE * rate)
        if start > 0:
            share[:fade] = np.linspace(0, 1, fade)
        if end < len(waveform):
            share[-fade:] = np.linspace(1, 0, fade)
        old, new = original[start:end], enhanced[start:end]
        if not _in_phase(old[share < 1], new[share < 1], 0.03 * enhanced.std()):
            return None
        waveform[start:end] += share * (old - new)
        spans.append((start / rate, end / rate))
    return Mended(waveform, spans)


def _in_phase(one: np.ndarray, other: np.ndarray, faint: float) -> bool:
    unheard = len(one) * faint**2
    return bool(one @ other + unheard >= IN_PHASE * np.linalg.norm(one) * np.linalg.norm(other))
