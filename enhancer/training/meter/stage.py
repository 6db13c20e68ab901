"""`speechwash train meter`: make the examples, which are kept, and fit the meter to them."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

import enhancer
from catalogs.atomic import replacing
from enhancer.inference.devices import resolve_device
from enhancer.training.machine import flushing_denormals
from enhancer.training.meter.examples import BLOCK_SIZE, Block, plain_block, rated_block
from enhancer.training.meter.fitting import fit
from enhancer.training.meter.scenes import SceneSimulator
from enhancer.training.meter.teacher import Teacher
from enhancer.training.recipes import RECIPE_FILE, hold_to
from enhancer.training.run import TrainingRun
from enhancer.weights.checkpoint import save_checkpoint

STAGE = "meter"


def scene_simulator(run: TrainingRun) -> SceneSimulator:
    pools = run.simulator(run.training_speech(curated=False))
    is_music = pools.noise.named(run.settings.meter.music)
    noise, music = pools.noise.where(~is_music), pools.noise.where(is_music)
    return SceneSimulator(pools.speech, noise, music, pools.rooms)


def make_examples(run: TrainingRun) -> tuple[list[Block], list[Block]]:
    """The plain blocks and the rated ones. Each is made once."""
    settings, folder = run.settings, run.folder / STAGE
    simulator, device = scene_simulator(run), settings.machine.device
    hold_to(folder / RECIPE_FILE, {"seed": settings.seed, "meter": {"music": settings.meter.music}})
    teacher = cache(lambda: Teacher(resolve_device(device)))
    model = cache(lambda: enhancer.load("compact", device))

    def rated(number: int) -> Block:
        return rated_block(simulator, settings.seed, number, teacher(), model().enhance)

    def blocks(kind: str, scenes: int, make: Callable[[int], Block]) -> list[Block]:
        count = math.ceil(scenes / BLOCK_SIZE)
        paths = [folder / kind / f"{number:05d}.npz" for number in range(count)]
        for number, path in enumerate(paths):
            run.report(number / count, f"Making {kind} examples")
            if not path.exists():
                with replacing(path) as unfinished, unfinished.open("wb") as file:
                    np.savez(file, allow_pickle=False, **make(number))
        return [dict(np.load(path)) for path in paths]

    with_scores = blocks("rated", settings.meter.rated_scenes, rated)
    plain = partial(plain_block, simulator, settings.seed)
    return blocks("plain", settings.meter.scenes, plain), with_scores


def train_meter(run: TrainingRun) -> Path:
    settings = run.settings
    device = resolve_device(settings.machine.device)
    with flushing_denormals():
        meter = fit(*make_examples(run), settings.meter, settings.seed, device, run.report)
    save_checkpoint(meter, run.model(STAGE), torch.float16)
    return run.model(STAGE)
