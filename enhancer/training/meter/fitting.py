"""Fitting the meter to its examples."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from configs.training import MeterStage
from enhancer.kernels.precision import offered_precisions
from enhancer.networks.meter import BANDS, Heard, Meter, MeterArchitecture, clip_snr
from enhancer.training.loop import LOG_EVERY, Report
from enhancer.training.meter.examples import Block
from enhancer.training.meter.scenes import FAULTS
from enhancer.training.optimiser import Optimiser

Batch = dict[str, Tensor]

BATCH_FRAMES = 2_000
RATED_SHARE = 0.5  # Of the steps.
TEACHER_FEATURES = 48
WEIGHT_DECAY = 0.1
WEIGHTS = {
    "speech": 0.5,
    "music": 2,
    "overlap": 4,
    "frame_snr": 0.05,
    "snr": 0.06,
    "frame_c50": 0.01,
    "c50": 0.05,
    "faults": 0.5,
    "distance": 0.05,
    "mos": 3,
    "teacher": 4,
}


class Student(nn.Module):
    """The meter, with heads that only training needs: more to predict teaches it more a clip."""

    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self.meter, width = meter, meter.architecture.width
        self.teacher = nn.Linear(width + 1, TEACHER_FEATURES)
        self.damage = nn.Linear(width, 1 + len(FAULTS))

    def losses(self, heard: Heard, batch: Batch) -> dict[str, Tensor]:
        detect, regress = F.binary_cross_entropy_with_logits, F.smooth_l1_loss
        power, damage = 10 ** (batch["power_db"] / 10), self.damage(heard.features)
        has_speech = batch["speech"].any(1).float()
        snr, true_snr = (
            clip_snr(frames, power, batch["speech"]) for frames in (heard.snr, batch["snr"])
        )
        frame_c50 = batch["c50"][:, None].expand_as(heard.c50_frames)
        terms: dict[str, tuple[Callable[..., Tensor], Tensor, Tensor]] = {
            "speech": (detect, heard.speech, batch["speech"]),
            "music": (detect, heard.music, batch["music"]),
            "overlap": (detect, heard.overlap, batch["overlap"]),
            "frame_snr": (regress, heard.snr, batch["snr"].clamp(min=-20)),
            "snr": (regress, snr, true_snr * has_speech / has_speech),
            "frame_c50": (regress, heard.c50_frames, frame_c50),
            "c50": (regress, heard.c50, batch["c50"]),
            "faults": (detect, damage[..., 1:].mean(1), batch["faults"]),
            "distance": (regress, 5 * damage[..., 0], batch["distance"]),
        }
        if "mos" in batch:
            length = torch.full_like(power, math.log(power.shape[1] / 100))[..., None]
            guess = self.teacher(torch.cat([heard.features, length], -1))
            terms["teacher"] = (regress, guess, batch["teacher"])
            terms["mos"] = (regress, 1 + 4 * heard.opinion.sigmoid(), batch["mos"])
        return {
            name: (loss(guess, truth.nan_to_num(), reduction="none") * ~truth.isnan()).mean()
            for name, (loss, guess, truth) in terms.items()
        }


def fit(
    plain: list[Block],
    rated: list[Block],
    stage: MeterStage,
    seed: int,
    device: torch.device,
    report: Report,
) -> Meter:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    student = Student(Meter(MeterArchitecture())).to(device)
    optimiser = Optimiser(student, "muon", stage.learning_rate, WEIGHT_DECAY)
    rounds = "bfloat16" in offered_precisions(device)
    plain_batches, rated_batches = _batches(rng, plain), _batches(rng, _condensed(rated))
    began, seconds = time.monotonic(), 60 * (stage.minutes or math.inf)
    for step in range(stage.steps):
        if (progress := max(step / stage.steps, (time.monotonic() - began) / seconds)) >= 1:
            break
        batch = next(rated_batches if rng.random() < RATED_SHARE else plain_batches)
        batch = {name: values.to(device) for name, values in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=rounds):
            heard = student.meter(_varied(batch["levels"], 0.3 if "mos" in batch else 2))
        losses = student.losses(heard, batch)
        torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum().backward()
        optimiser.advance(progress)
        optimiser.step()
        if step % LOG_EVERY == 0:
            report(progress, f"step {step}")
    return student.meter.eval()


def _condensed(rated: list[Block]) -> list[Block]:
    """With the teacher's features cut down to their principal components, partly whitened."""
    sample = np.concatenate(
        [b["teacher"][:, ::16].reshape(-1, b["teacher"].shape[-1]) for b in rated]
    )
    sample = sample.astype(np.float32)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    variances, axes = variances[-TEACHER_FEATURES:], axes[:, -TEACHER_FEATURES:]
    axes = (axes / (variances**0.25 * np.sqrt(np.sqrt(variances).mean()))).astype(np.float32)
    mean = sample.mean(axis=0)
    return [block | {"teacher": (block["teacher"] - mean) @ axes} for block in rated]


def _batches(rng: np.random.Generator, blocks: list[Block]) -> Iterator[Batch]:
    """For ever, each of one length, and each example once before any comes again."""
    by_length: dict[int, list[tuple[Block, int]]] = {}
    for block in blocks:
        rows, frames = block["speech"].shape
        by_length.setdefault(frames, []).extend((block, row) for row in range(rows))
    while True:
        groups = [
            [examples[index] for index in indices]
            for frames, examples in by_length.items()
            for indices in np.array_split(
                rng.permutation(len(examples)), math.ceil(len(examples) * frames / BATCH_FRAMES)
            )
        ]
        for index in rng.permutation(len(groups)):
            yield {
                name: torch.from_numpy(np.stack([b[name][row] for b, row in groups[index]])).float()
                for name in blocks[0]
            }


def _varied(levels: Tensor, spread_db: float) -> Tensor:
    """Through another microphone, so that an example that comes again is not known by heart."""
    knots = spread_db * torch.randn(len(levels), 1, 6, device=levels.device)
    return levels + F.interpolate(knots, BANDS, mode="linear", align_corners=True)
