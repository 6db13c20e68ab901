"""Harm to seed in an enhanced take, and the harmless habits of other enhancers.

Each is `(rng, take, case, spoken)`, where `spoken` marks the frames of audible dry speech.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from enhancer.judges import vad
from enhancer.simulation import degradations
from enhancer.simulation.filtering import CURVE_HZ, random_curve, refilter, rms, wander
from flows.cleaning.guard.spectra import HOP_SECONDS


def muted_word(rng, take, case, spoken):
    seconds = rng.uniform(0.15, 0.6) if rng.random() < 0.8 else 0.6 * 25 ** rng.random() ** 2
    start = _somewhere(rng, spoken) - seconds / 2
    return take * (1 - _span(case, start, start + seconds, rng.uniform(0, 0.02)))


def faded_word(rng, take, case, spoken):
    # A clip that is faded throughout is only quieter.
    seconds = min(rng.uniform(0.2, 0.8), spoken.sum() * HOP_SECONDS / 2)
    start = _somewhere(rng, spoken) - seconds / 2
    span = _span(case, start, start + seconds, rng.uniform(0.02, 0.12))
    return take * np.exp(span * np.float32(-rng.uniform(12, 32) * np.log(10) / 20))


def clipped_onset(rng, take, case, spoken):
    start = _phrase(rng, spoken)[0]
    return take * (
        1 - _span(case, start - 0.2, start + rng.uniform(0.12, 0.35), rng.uniform(0, 0.05))
    )


def clipped_ending(rng, take, case, spoken):
    end = _phrase(rng, spoken)[1]
    return take * (1 - _span(case, end - rng.uniform(0.14, 0.4), end + 0.3, rng.uniform(0, 0.05)))


def dulling(rng, take, case, spoken):
    cutoff = np.exp(rng.uniform(np.log(900), np.log(min(8000, 0.35 * case.rate))))
    curve = -10 * np.log10(1 + (CURVE_HZ / cutoff) ** (2 * rng.choice([1.5, 2, 4, 8, 20])))
    depth = rng.uniform(6, 25) if rng.random() < 0.35 else 90
    return refilter(take, len(take), case.rate, np.maximum(curve, -depth))


def swapped_words(rng, take, case, spoken):
    """Other words of the same talker, from this clip or another, in place of some or of a pause."""
    size = min(int(rng.uniform(0.2, 0.9) * case.rate), len(take) // 2)
    first, second = (
        int(np.clip(_somewhere(rng, spoken) * case.rate - size / 2, 0, len(take) - size))
        for _ in range(2)
    )
    if abs(first - second) > size / 2 and rng.random() < 0.5:
        words = take[second : second + size]
    else:
        starts = rng.integers(len(case.other_words) - size, size=3)
        words = max((case.other_words[start : start + size] for start in starts), key=rms)
    level = max(rms(take[first : first + size]), rng.uniform(0.2, 0.7) * rms(take))
    other = np.pad(words * np.float32(level / rms(words)), (first, len(take) - first - size))
    span = _span(case, first / case.rate + 0.01, (first + size) / case.rate - 0.01, 0.01)
    return take + span * (other - take)


def late_output(rng, take, case, spoken):
    return np.pad(take, (int(rng.uniform(0.08, 0.3) * case.rate), 0))[: len(take)]


def removed_laugh(rng, take, case, spoken):
    span = _span(case, case.laugh[0], case.laugh[1] + 0.05, 0.02)
    return take * np.exp(span * np.float32(-rng.uniform(12, 50) * np.log(10) / 20))


def wrong_talker(rng, take, case, spoken):
    """The second voice stays in place of the first, throughout or from some point on."""
    other = case.second_voice + take * np.float32(10 ** (rng.uniform(-60, -22) / 20))
    start = rng.uniform(0, 0.6) * len(take) / case.rate * rng.integers(2)
    return take + _span(case, start, len(take) / case.rate, 0.05) * (other - take)


def removed_turn(rng, take, case, spoken):
    span = _span(case, *case.quiet_turn, 0.02)
    return take * np.exp(span * np.float32(-rng.uniform(14, 60) * np.log(10) / 20))


def with_quiet_turn(rng, case):
    """The case with its start or its end turned down, as if a second talker spoke there."""
    seconds = len(case.original) / case.rate
    at = rng.uniform(0.3, 0.7) * seconds
    turn = (0, at) if rng.random() < 0.4 else (at, seconds)
    gain = np.exp(_span(case, *turn, 0.02) * np.float32(-rng.uniform(0, 42) * np.log(10) / 20))
    takes = {name: take * gain for name, take in case.takes.items()}
    return replace(
        case, original=case.original * gain, dry=case.dry * gain, takes=takes, quiet_turn=turn
    )


ANYWHERE = (
    muted_word,
    faded_word,
    clipped_onset,
    clipped_ending,
    dulling,
    swapped_words,
    late_output,
)
SHARES = (0.17, 0.2, 0.15, 0.1, 0.15, 0.2, 0.03)
FOREIGN = (swapped_words, late_output)


def with_habits(rng, take, case, spoken):
    """Some of: mild equalising, levelling, invented treble, a slight delay, a gate, faint hiss."""
    rate = case.rate
    if rng.random() < 0.3:
        take = refilter(take, len(take), rate, random_curve(rng, rng.uniform(0.5, 2.5)))
    if rng.random() < 0.2:
        take = take * wander(rng, len(take), 1 + len(take) // rate, 2)
    if rng.random() < 0.25:
        edge = rng.uniform(3800, 0.5 * max(rate, 8000)) * 0.9
        curve = -10 * np.log10(1 + (edge / CURVE_HZ) ** 24)
        treble = refilter(take * rng.standard_normal(len(take), np.float32), len(take), rate, curve)
        take = degradations.add_noise(take, treble, rng.uniform(18, 35))
    if rng.random() < 0.2:
        take = np.roll(take, int(rng.uniform(-0.004, 0.01) * rate))
    if rng.random() < 0.15:
        is_open = ndimage.maximum_filter1d(spoken, rng.integers(9, 25)).astype(np.float32)
        frames = np.arange(len(take)) / (rate * HOP_SECONDS)
        take = take * np.interp(frames, np.arange(len(spoken)), is_open).astype(np.float32)
    elif rng.random() < 0.15:
        hiss = rng.standard_normal(len(take), np.float32)
        take = degradations.add_noise(take, hiss, rng.uniform(40, 60))
    return take


def _somewhere(rng, spoken):
    """Mostly in a word. In a pause the same change is no harm, which must be learned too."""
    frames = np.flatnonzero(spoken | (rng.random() < 0.15))
    return rng.choice(frames) * HOP_SECONDS


def _phrase(rng, spoken):
    phrases = vad.runs(ndimage.binary_closing(np.pad(spoken, 10), np.ones(10))[10:-10])
    return np.array(phrases[rng.integers(len(phrases))]) * HOP_SECONDS


def _span(case, start, end, ramp):
    """1 inside and 0 outside, for each sample."""
    seconds = np.arange(len(case.original), dtype=np.float32) / np.float32(case.rate)
    inside = np.minimum(seconds - np.float32(start), np.float32(end) - seconds)
    return np.clip(inside / np.float32(ramp + 1e-4) + 1, 0, 1)
