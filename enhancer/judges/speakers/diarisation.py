"""Who speaks when in one recording.

Stretches are clustered into voices. A hidden Markov model then gives each stretch to a voice, by
its embedding and by the turn model's belief in a change, and the voices are estimated again.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from catalogs.clip import Seconds
from enhancer.judges.speakers.activity import TurnModel
from enhancer.judges.speakers.clustering import average_linkage
from enhancer.judges.speakers.encoder import USUAL_CLIP, Scale, SpeakerEncoder
from enhancer.judges.speakers.stretches import Stretch, find_stretches

_AT_ONCE = 2_000  # Stretches, about half an hour. It bounds the tables.
_SEED: Seconds = 2.5  # Of speech, in each of the pieces that are first clustered.
_LEAST_VOICE: Seconds = 2.0
_FLICKER: Seconds = 0.12
_ROUNDS = 3
_CERTAINTY = 100.0  # Log-likelihood for each unit of cosine.
_STRANGER = 0.45  # Between strangers (0) and one voice (1). A stretch under it is nobody's.
_SWITCH, _SWITCH_AT_PAUSE = 0.02, 0.1  # The least chance of a change between two stretches.
_SURE = 0.99  # A stretch whose voice is less likely is left out.


@dataclass(frozen=True)
class Turn:
    start: Seconds
    end: Seconds
    voice: int | None  # Only tells neighbours apart. None: several at once, or nobody known.


@dataclass(frozen=True)
class Diariser:
    turn_model: TurnModel
    encoder: SpeakerEncoder

    def turns(self, blocks: Iterable[np.ndarray]) -> list[Turn]:
        """From audio at 16 kHz, in order of time. A turn includes the pauses inside it."""
        stretches = find_stretches(blocks, self.turn_model, self.encoder)
        return join_into_turns(stretches, self.encoder.scale)


def join_into_turns(stretches: Iterable[Stretch], scale: Scale) -> list[Turn]:
    turns: list[Turn] = []
    for number, part in enumerate(_parts(stretches)):
        labels = iter(_label([one for one in part if one.voice is not None], scale))
        for stretch in part:
            label = None if stretch.voice is None else next(labels)
            voice = None if label is None else number * _AT_ONCE + label
            if _is_a_close_change(turns[-2:], voice):
                turns.pop()
            goes_on = turns and turns[-1].voice == voice
            if goes_on and (voice is not None or stretch.start - turns[-1].end < 0.5):
                turns[-1] = Turn(turns[-1].start, stretch.end, voice)
            else:
                turns.append(Turn(stretch.start, stretch.end, voice))
    return turns


def _is_a_close_change(last_two: Sequence[Turn], voice: int | None) -> bool:
    """The turn model hears a flicker of overlap where one speaker follows another at once."""
    if len(last_two) < 2 or voice is None:
        return False
    before, between = last_two
    is_flicker = between.voice is None and between.end - between.start < _FLICKER
    return is_flicker and before.voice not in (None, voice)


def _parts(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    """Parted at long pauses, where a clip would end anyway. The last is never a scrap."""
    held: list[Stretch] = []
    for stretch in stretches:
        held.append(stretch)
        if len(held) == _AT_ONCE:
            places = range(_AT_ONCE // 2, 3 * _AT_ONCE // 4)
            cut = max(places, key=lambda at: held[at].start - held[at - 1].end)
            yield held[:cut]
            del held[:cut]
    yield held


def _label(stretches: Sequence[Stretch], scale: Scale) -> list[int | None]:
    if not stretches:
        return []
    seconds = np.array([stretch.loud for stretch in stretches])
    vectors = np.array([stretch.voice for stretch in stretches])
    sharpness = scale.sharpness(seconds)[:, None]
    # Weighted so that sums are best estimates, as sharp as the embedding of all their speech.
    weighted = vectors * seconds[:, None] / sharpness
    gaps = np.array([1.0, *(b.start - a.end for a, b in itertools.pairwise(stretches))])
    change = np.array([stretch.change for stretch in stretches])
    switch = np.clip(change, np.where(gaps > 0.1, _SWITCH_AT_PAUSE, _SWITCH), 0.9)
    strangers = scale.strangers / scale.sharpness(USUAL_CLIP) ** 2
    nobody = sharpness * (strangers + _STRANGER * (1 - strangers))

    seeds = np.unique(_seeds(seconds, switch), return_inverse=True)[1]
    shares = np.eye(seeds.max() + 1)[seeds]  # [stretches, voices]
    for _ in range(_ROUNDS):
        shares = _merged(shares, weighted, seconds, scale)
        cosines = np.hstack([_cosines(shares, weighted, seconds, scale), nobody])
        chances = _smooth(_CERTAINTY * sharpness * cosines, switch)
        shares = chances[:, :-1]
    best = chances.argmax(axis=1)
    is_known = (best < shares.shape[1]) & (chances.max(axis=1) > _SURE)
    return [int(voice) if known else None for voice, known in zip(best, is_known, strict=True)]


def _seeds(seconds: np.ndarray, switch: np.ndarray) -> list[int]:
    """A number for each stretch, which it shares with neighbours that are likely the same voice."""
    numbers, number, held = [], 0, 0.0
    for length, chance in zip(seconds, switch, strict=True):
        if held >= _SEED or chance > 0.25:
            number, held = number + 1, 0.0
        numbers.append(number)
        held += length
    return numbers


def _merged(
    shares: np.ndarray, weighted: np.ndarray, seconds: np.ndarray, scale: Scale
) -> np.ndarray:
    """With like voices made one, and without those that hardly speak."""
    speech = seconds @ shares
    is_heard = speech >= min(_LEAST_VOICE / 2, speech.max())
    shares, speech = shares[:, is_heard], speech[is_heard]
    voices = _unit(shares.T @ weighted) * scale.allowance(speech + 1e-9)[:, None]
    labels = average_linkage(voices, scale.in_recording)
    shares = shares @ np.eye(labels.max() + 1)[labels]
    speech = seconds @ shares
    return shares[:, speech >= min(_LEAST_VOICE, speech.max())]


def _cosines(
    shares: np.ndarray, weighted: np.ndarray, seconds: np.ndarray, scale: Scale
) -> np.ndarray:
    """[stretches, voices], each voice estimated without the stretch that it is compared with."""
    sums, lengths = shares.T @ weighted, np.linalg.norm(weighted, axis=1, keepdims=True)
    products, own = _unit(weighted) @ sums.T, shares * lengths
    norms = np.sqrt(np.maximum((sums**2).sum(axis=1) - 2 * own * products + own**2, 1e-6))
    others = np.maximum(seconds @ shares - shares * seconds[:, None], _LEAST_VOICE)
    return (products - own) / norms / scale.sharpness(others)


def _smooth(evidence: np.ndarray, switch: np.ndarray) -> np.ndarray:
    """Each state's chance at each step, by the forward-backward algorithm."""
    likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True)) + 1e-12
    states = likelihoods.shape[1]

    def moved(chances: np.ndarray, chance: float) -> np.ndarray:
        chances = chances / chances.sum()
        return (1 - chance) * chances + chance * (1 - chances) / (states - 1)

    forward, backward = likelihoods.copy(), np.ones_like(likelihoods)
    for step in range(1, len(forward)):
        forward[step] *= moved(forward[step - 1], switch[step])
        backward[-step - 1] = moved(backward[-step] * likelihoods[-step], switch[-step])
    chances = forward * backward
    return chances / chances.sum(axis=1, keepdims=True)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
