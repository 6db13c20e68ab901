"""From a case to labelled takes: each enhancer's own, and copies of those with seeded harm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flows.cleaning.guard.spectra import Spectra, speech_gain
from tests.benchmarks.guard import harms
from tests.benchmarks.guard.cases import PARTS, STAND_INS, Case, read_cases
from tests.benchmarks.guard.truth import Reference, Truth

FEWEST_SPOKEN = 12  # Frames. A case with fewer is a pause.


@dataclass(frozen=True)
class Example:
    case: Case
    reference: Reference
    enhancer: str
    seeded: str | None
    take: np.ndarray
    spectra: Spectra
    truth: Truth
    truth_of: Callable[[Spectra], Truth]  # Of the take once it is mended.


def examples(folder, part: str, harms_a_take: int = 3) -> Iterator[Example]:
    for number, case in enumerate(read_cases(folder, part)):
        rng = np.random.default_rng([PARTS.index(part), number, 1])
        yield from _of_case(rng, case, harms_a_take, part == "fit")
        if number % 3 == 0 and has_room_for_a_turn(case):
            yield from _of_case(rng, harms.with_quiet_turn(rng, case), 0, part == "fit")


def has_room_for_a_turn(case: Case) -> bool:
    return len(case.original) > 3 * case.rate and not case.laugh and case.second_voice is None


def _of_case(rng, case, count, is_for_fitting):
    reference = Reference(case)
    if reference.spoken.sum() >= FEWEST_SPOKEN:
        for name in case.takes:
            yield from _of_take(rng, case, reference, name, count, is_for_fitting)


def _of_take(rng, case, reference, name, count, is_for_fitting):
    take, spoken = case.takes[name], reference.spoken
    if name in STAND_INS or (is_for_fitting and rng.random() < 0.4):
        take = harms.with_habits(rng, take, case, spoken)
    own = Spectra.of(take, case.rate)
    gain = -speech_gain(own.levels, np.minimum(reference.dry, reference.original.levels))

    def example(waveform, spectra, harm=None):
        def truth_of(other):
            before_swap = own.levels - gain if harm in harms.FOREIGN else None
            return reference.truth(other.levels - gain, before_swap)

        seeded = harm and harm.__name__.replace("_", " ")
        return Example(
            case, reference, name, seeded, waveform, spectra, truth_of(spectra), truth_of
        )

    yield example(take, own)
    chosen = list(rng.choice(harms.ANYWHERE, count, replace=False, p=harms.SHARES))
    chosen += [harms.removed_laugh] * (case.laugh is not None)
    chosen += [harms.wrong_talker] * (case.second_voice is not None)
    chosen += [harms.removed_turn] * (case.quiet_turn is not None)
    for harm in chosen:
        harmed = harm(rng, take, case, spoken)
        yield example(harmed, Spectra.of(harmed, case.rate), harm)
