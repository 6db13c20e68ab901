"""Fit the judge to the labelled takes of the `fit` part."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from flows.cleaning.guard.judge import BRIEF, WINDOWS, JudgeNetwork, amounts_of
from flows.cleaning.guard.spectra import BANDS, features
from tests.benchmarks.guard.examples import examples
from tests.benchmarks.guard.truth import NOTICEABLE

BATCH_FRAMES = 6400
# Where the verdicts are taught to turn. The settings' defaults are then chosen on `validation`.
BOUNDARIES = {"missing": 0.08, "silenced": 0.15, "added": 0.2, "dulling": 9.0}
SHARPNESS = 3.0  # Of a clip's verdict, against the logarithm of its amount over the limit.
HARMLESS_WEIGHT = 2.0  # Of a harmless take's verdict against a harmed one's.


def tensors_of(folder: Path, part: str) -> list[dict]:
    """A group for each length. Kept in `folder`, since making them costs as much as a fit."""
    if not (path := folder / f"{part}.pt").exists():
        groups = defaultdict(lambda: defaultdict(list))
        for example in examples(folder, part):
            case, truth = example.case, example.truth
            values = features(example.reference.original, example.spectra, case.speech)
            group = groups[len(values)]
            group["features"].append(torch.from_numpy(values).half())
            group["frames"].append(torch.from_numpy(truth.frames).half())
            group["amounts"].append(torch.tensor([truth.amounts[kind] for kind in WINDOWS]))
            group["seeded"].append(torch.tensor(example.seeded is not None))
            group["about"].append((example.seeded, example.enhancer, case.condition))
        stacked = [
            {name: rows if name == "about" else torch.stack(rows) for name, rows in group.items()}
            for group in groups.values()
        ]
        torch.save(stacked, path)
    return torch.load(path, mmap=True)


def fit(groups: list[dict]) -> JudgeNetwork:
    torch.manual_seed(0)
    network = JudgeNetwork()
    torch.nn.init.constant_(network.last.bias, -2)
    train(network, groups, steps=2500, learning_rate=3e-3, dwell=0)
    train(network, groups, steps=3200, learning_rate=2e-3, dwell=6)
    train(network, groups, steps=700, learning_rate=7e-4, dwell=6)
    return network


def train(network, groups, steps, learning_rate, dwell):
    """A take that was last judged wrongly is drawn 1 + `dwell` times as often as an easy one."""
    rng = np.random.default_rng(steps)
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=0.1, fused=True
    )
    sizes = np.array([group["frames"][..., 0].numel() for group in groups]) ** 0.8
    errors = [torch.full((len(group["seeded"]),), 0.5) for group in groups]
    for step in range(steps):
        share = min((step + 1) / 100, 1, 1.6 * (1 - step / steps))
        optimiser.param_groups[0]["lr"] = share * learning_rate
        number = rng.choice(len(groups), p=sizes / sizes.sum())
        group, error = groups[number], errors[number]
        chosen = torch.multinomial(
            1 + dwell * error, BATCH_FRAMES // group["frames"].shape[1], True
        )
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network(_recoloured(group["features"][chosen], rng.integers(-1, 2)))
        truth = (group[name][chosen] for name in ("frames", "amounts", "seeded"))
        loss, by_clip = _loss(outputs, *truth)
        error[chosen] = by_clip.clamp(max=1)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()


def _recoloured(values, shift):
    """Both takes a band higher or lower and tilted, so that no recording is known again."""
    bands = values[..., : 4 * BANDS].unflatten(2, (4, BANDS))
    if shift > 0:
        bands[..., 1:] = bands[..., :-1].clone()
    elif shift < 0:
        bands[..., :-1] = bands[..., 1:].clone()
    knots = torch.randn(len(values), 1, 5) * 0.15
    curve = functional.interpolate(knots, BANDS, mode="linear", align_corners=True)
    values[..., : 2 * BANDS] += curve.repeat(1, 1, 2).half()
    return values.bfloat16()


def _loss(outputs, frames, amounts, seeded):
    known = ~frames.isnan()
    by_frame = functional.binary_cross_entropy_with_logits(
        outputs[..., : len(BRIEF)], frames.float().nan_to_num(), known.float()
    )
    estimates = torch.stack([values.amax(1) for values in amounts_of(outputs).values()], 1)
    dulling = functional.smooth_l1_loss(estimates[:, -1], amounts[:, -1].float(), beta=2)
    limits = torch.tensor([BOUNDARIES[kind] for kind in WINDOWS])
    floors = torch.tensor([0.02] * len(BRIEF) + [0.3])
    odds = SHARPNESS * ((estimates / limits).clamp(min=0) + floors).log()
    severity = amounts / torch.tensor([NOTICEABLE[kind] for kind in WINDOWS])
    # An enhancer's own slight harm comes with its gain, so it is not pressed to either side.
    harmed = severity >= torch.where(seeded, 1, 2)[:, None]
    harmless = severity.amax(1) < torch.where(seeded, 0.25, 1)
    weights = harmed + HARMLESS_WEIGHT * harmless[:, None]
    by_clip = functional.binary_cross_entropy_with_logits(
        odds, harmed.float(), weights, reduction="none"
    )
    return 10 * by_frame + by_clip.mean() + 0.08 * dulling, by_clip.detach().sum(1)
