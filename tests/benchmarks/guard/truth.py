"""What the dry speech says was done to a take. The guard never sees it.

Only speech that can be heard in the original counts: what noise had covered, or a lost packet had
taken, is not missing from the take any more than from the original.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from enhancer.judges import vad
from flows.cleaning.guard.judge import brief_amounts
from flows.cleaning.guard.spectra import (
    BAND_EDGES_HZ,
    CORE_BANDS,
    HOP_SECONDS,
    Spectra,
    by_frame,
    decibels,
    loud_level,
    power_of,
)

# What a listener is taken to notice, in the units of the guard's settings.
NOTICEABLE = {"missing": 0.12, "silenced": 0.2, "added": 0.3, "dulling": 12.0}
AUDIBLE_DB = 25  # Under the loud speech nearby. Breaths and pauses are fainter.
COVERED_DB = 9  # Where the original is so far over the dry speech, it is something else.
LOST_DB = 10  # Half as loud.
FOREIGN_DB = 5  # The mean change in the bands of a frame that holds another sound.
TREBLE_GROUPS = np.searchsorted(BAND_EDGES_HZ, [1325, 2200, 3600, 5600, 8000, 14000])


@dataclass(frozen=True)
class Truth:
    frames: np.ndarray  # [frames, BRIEF]: 1 where harmed, 0 where not, NaN where it is unclear.
    amounts: dict[str, float]

    @property
    def severity(self) -> float:
        """From 1 on, the harm is noticeable."""
        return max(amount / NOTICEABLE[kind] for kind, amount in self.amounts.items())


class Reference:
    def __init__(self, case) -> None:
        self.original = Spectra.of(case.original, case.rate)
        self.dry = dry = Spectra.of(case.dry, case.rate).levels
        self._loud = loud_level(dry)[:, None]
        seconds = np.arange(len(dry)) * HOP_SECONDS
        start, end = case.laugh or (0, 0)
        self._laugh = (start <= seconds) & (seconds < end)
        speech = by_frame(vad.speech_probabilities(case.dry, case.rate), len(dry)) >= vad.ONSET
        voice = ndimage.maximum_filter1d(speech, 13) | self._laugh
        self._dry_power = power_of(dry - self._loud)
        self.spoken = voice & (decibels(self._dry_power.sum(1)) > -AUDIBLE_DB)
        self._shared = np.minimum(dry, self.original.levels) - self._loud
        uncovered = self.original.levels < dry + COVERED_DB
        self._held = power_of(self._shared) * uncovered
        self._heard = (
            self.spoken
            & (decibels(self._held.sum(1)) > -AUDIBLE_DB)
            & ((self._dry_power * uncovered).sum(1) > self._dry_power.sum(1) / 2)
        )
        self._clear = voice[:, None] & (self.original.levels < dry + 4) & (self._shared > -50)

    def truth(self, take: np.ndarray, before_swap: np.ndarray | None = None) -> Truth:
        """From the levels of a take that is as loud as the dry speech."""
        take = take - self._loud
        power = power_of(take)
        loss = decibels(self._held.sum(1)) - decibels(np.minimum(power, self._held).sum(1))
        lost = np.where(self._heard, loss >= LOST_DB, 0.0)
        whole_loss = decibels(self._dry_power.sum(1) / np.minimum(power, self._dry_power).sum(1))
        unclear = np.where(self._heard, abs(loss - LOST_DB) < 2, self.spoken & (whole_loss > 8))
        foreign = np.zeros(len(take), bool)
        if before_swap is not None:
            old, new = (
                np.maximum(x[:, :CORE_BANDS], -40) for x in (before_swap - self._loud, take)
            )
            foreign = np.abs(new - old).mean(1) > FOREIGN_DB
            lost[foreign] = 0
        frames = np.column_stack([lost * ~self._laugh, lost * self._laugh, foreign])
        brief = brief_amounts(torch.from_numpy(frames)[None])
        amounts = {kind: float(values.max()) for kind, values in brief.items()}
        frames[unclear & ~foreign, :2] = np.nan
        frames[ndimage.maximum_filter1d(foreign, 9) & ~foreign] = np.nan
        dulling = 0.0 if foreign.any() else self._dulling(take, whole_loss < 20)
        return Truth(frames.astype(np.float32), amounts | {"dulling": dulling})

    def _dulling(self, take: np.ndarray, is_there: np.ndarray) -> float:
        """dB that the top two groups of bands with clear speech lost, beyond the bass's loss."""
        clear = self._clear & is_there[:, None]
        weights, loss = clear * power_of(self._shared / 3), np.clip(self._shared - take, -3, 30)
        groups = [slice(*edges) for edges in itertools.pairwise([0, *TREBLE_GROUPS])]
        bass, *losses = (
            (loss * weights)[:, group].sum() / (weights[:, group].sum() + 1e-9) for group in groups
        )
        presence = [np.clip(clear[:, group].any(1).sum() / 12 - 0.3, 0, 1) for group in groups[1:]]
        shares = np.diff(np.minimum(np.cumsum([0, *presence[::-1]]), 2))
        return max(0.0, float(shares @ (np.array(losses[::-1]) - bass) / max(shares.sum(), 1)))
