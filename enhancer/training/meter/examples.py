"""Scenes as the meter is trained on them: features and labels, in blocks of one length."""

from collections.abc import Callable

import numpy as np
import torch

from enhancer.networks.meter import SAMPLE_RATE, band_levels, frame_power
from enhancer.training.meter.scenes import FAULTS, HARD, MILD, ORDINARY, Scene, SceneSimulator
from enhancer.training.meter.teacher import Teacher

Block = dict[str, np.ndarray]  # Each has a row for each example. NaN is a label that is not known.
Enhance = Callable[[np.ndarray, int], np.ndarray]

BLOCK_SIZE = 100
LENGTHS = (96, 48, 128, 64, 192, 96, 24, 128, 80, 160, 40, 12, 112)  # In frames, taken in turn.
RATED_CHANCES = (ORDINARY, MILD)  # Likewise.
ENHANCED_SHARE = 0.25


def plain_block(simulator: SceneSimulator, seed: int, number: int) -> Block:
    """Labelled by the simulator alone, which costs next to nothing."""
    rng, frames = np.random.default_rng([seed, 0, number]), LENGTHS[number % len(LENGTHS)]
    scenes = (simulator.scene(rng, frames, HARD) for _ in range(BLOCK_SIZE))
    return _stack([_example(scene, scene.waveform) for scene in scenes])


def rated_block(
    simulator: SceneSimulator, seed: int, number: int, teacher: Teacher, enhance: Enhance
) -> Block:
    """Labelled by the teacher too. Some are enhanced, as the meter also scores what is stored."""
    rng, frames = np.random.default_rng([seed, 1, number]), LENGTHS[number % len(LENGTHS)]
    examples = []
    for _ in range(BLOCK_SIZE):
        scene = simulator.scene(rng, frames, RATED_CHANCES[number % len(RATED_CHANCES)])
        waveform = scene.waveform / (np.abs(scene.waveform).max() + np.float32(1e-9))
        if is_enhanced := rng.random() < ENHANCED_SHARE:
            waveform = enhance(waveform, SAMPLE_RATE)
        example = _example(scene, waveform)
        if is_enhanced:
            for name in ("music", "overlap", "snr", "c50", "faults"):
                example[name] = np.full_like(example[name], np.nan)
        score, features = teacher.rate(waveform)
        examples.append(example | {"mos": np.array(score), "teacher": features})
    return _stack(examples)


def _example(scene: Scene, waveform: np.ndarray) -> Block:
    audio = torch.from_numpy(waveform)
    levels, power = band_levels(audio), frame_power(audio)
    harm = levels.clamp(min=-40) - band_levels(torch.from_numpy(scene.dry)).clamp(min=-40)
    snr = 10 * np.log10(scene.speech_power / scene.noise_power + 1e-3)
    return {
        "levels": levels.numpy(),
        "power_db": 10 * torch.log10(power / (power.mean() + 1e-30) + 1e-9).numpy(),
        "speech": scene.speech.astype(float),
        "music": scene.music.astype(float),
        "overlap": scene.overlap.astype(float),
        "snr": snr * (np.nan if {"denoiser", "packet_loss"} & {*scene.faults} else 1),
        "c50": np.array(scene.c50),
        "faults": np.array([fault in scene.faults for fault in FAULTS], float),
        "distance": harm.abs().view(len(power), -1).mean(1).numpy(),
    }


def _stack(examples: list[Block]) -> Block:
    return {name: np.stack([e[name] for e in examples]).astype(np.float16) for name in examples[0]}
