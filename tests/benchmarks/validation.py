"""Freeze a validation set, to score models on with `tests.benchmarks.quality`.

python -m tests.benchmarks.validation RUN OUT --config found --found SOURCE ... --noise SOURCE

OUT/found holds found speech, which has no reference: of each --found source, the clips that
Distill-MOS rates lowest in a fixed sample. OUT/rooms and OUT/noise hold transcribed speech by the
held-out speakers of the training run RUN, in its held-out measured rooms and in the unseen --noise.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import write_audio
from catalogs.audio.resample import resample
from catalogs.hash_sampling import hash_fraction
from catalogs.sources.recognise import open_source
from configs.loading import load_settings
from configs.training import DataSettings, SimulationSettings, TrainSettings
from enhancer.metrics.opinion import load_distill_mos
from enhancer.simulation.filtering import rms
from enhancer.simulation.simulator import Simulator
from enhancer.simulation.voices import remove_hiss
from enhancer.training.preparation import prepare_pool
from enhancer.training.run import TrainingRun

RATE = 16_000
SECONDS = (3, 10)
FOUND_SAMPLE, FOUND_CLIPS, PAIRS = 48, 16, 32
CONDITIONS = {
    "rooms": (["reverberation", "noise"], (25, 40)),
    "noise": (["noise"], (0, 18)),
}


def sample(clips, count):
    """(clip, waveform, rate) of the first by a hash of the id that are of a sentence's length."""
    for clip in sorted(clips, key=lambda clip: hash_fraction(clip.id)):
        waveform, rate = read_audio(clip.audio)
        if count and SECONDS[0] <= len(waveform) / rate <= SECONDS[1]:
            count -= 1
            yield clip, waveform, rate
        elif not count:
            return


def write_set(folder, items):
    folder.mkdir(parents=True)
    with (folder / "manifest.jsonl").open("w") as manifest:
        for number, (clip, rate, audio) in enumerate(items):
            row = {"text": clip.text, "language": clip.language}
            peak = max(np.abs(waveform).max() for waveform in audio.values())
            for column, waveform in audio.items():
                row[f"{column}_filepath"] = f"{number}-{column}.flac"
                write_audio(folder / row[f"{column}_filepath"], waveform * (0.9 / peak), rate)
            print(json.dumps(row), file=manifest)


def found(sources):
    predict = load_distill_mos("cpu")
    for source in sources:
        clips = sample(open_source(source).clips(), FOUND_SAMPLE)
        for clip, waveform, rate in sorted(clips, key=lambda c: predict(*c[1:]))[:FOUND_CLIPS]:
            yield clip, rate, {"audio": waveform}


def pairs(speech, simulator, degradations):
    rng = np.random.default_rng(0)
    for clip, waveform, rate in speech:
        dry = remove_hiss(resample(waveform, rate, RATE), RATE)
        dry = dry[: len(dry) // 2 * 2] * np.float32(0.04 / rms(dry))
        degraded, target = simulator.degrade(rng, dry, RATE, degradations)
        yield clip, RATE, {"audio": degraded, "clean": target}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", default="found")
    parser.add_argument("--found", action="append", required=True)
    parser.add_argument("--noise", required=True)
    options = parser.parse_args()
    run = TrainingRun(options.run, load_settings(TrainSettings, "train", options.config))
    held_out = run.held_out_simulator()
    speakers = {held_out.speech.groups[group] for group in held_out.speech.index["group"]}
    clips = [
        clip
        for source in held_out.speech.origin["sources"]
        for clip in open_source(source).clips()
        if clip.speaker in speakers and clip.text
    ]
    speech = list(sample(clips, PAIRS))
    noise = prepare_pool(
        options.out / "pool", "noise", DataSettings(noise=options.noise), run.report
    )
    rooms = held_out.rooms
    measured = rooms.where(np.array(rooms.sources)[rooms.index["source"]] != "simulated")
    for name, (degradations, snr_db) in CONDITIONS.items():
        settings = SimulationSettings(
            snr_db=snr_db, faint_noise=0, synthetic_noise=0, vary_rooms=False
        )
        simulator = Simulator(held_out.speech, noise, measured, settings)
        write_set(options.out / name, pairs(speech, simulator, degradations))
    write_set(options.out / "found", found(options.found))


if __name__ == "__main__":
    main()
