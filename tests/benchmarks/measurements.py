"""The default measurements against the truth, on speech, noise, music and rooms never trained on.

python -m tests.benchmarks.measurements RUN --speech SOURCE ... --found SOURCE ... \
    --noise SOURCE --music SOURCE --cache FOLDER

RUN is the training run, for its held-out speakers and measured rooms. Mixtures are made here, not
by the simulator that the meter learned from. Pitch needs `pip install praat-parselmouth`.
"""

import argparse
import itertools
import pickle
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

import enhancer
from catalogs.audio.decode import read_audio
from catalogs.audio.resample import resample
from catalogs.hash_sampling import hash_fraction
from catalogs.sources.recognise import open_source
from configs.loading import load_settings
from configs.sources import ColumnRoles, SourceSettings
from configs.training import TrainSettings
from enhancer.judges.meter import SHIPPED_METER, ClipMeter
from enhancer.judges.pitch import voiced_pitches
from enhancer.networks.meter import FRAME, OPINION_FRAMES
from enhancer.networks.meter import SAMPLE_RATE as RATE
from enhancer.simulation.degradations import add_noise
from enhancer.simulation.filtering import convolve
from enhancer.training.meter.teacher import Teacher
from enhancer.training.run import TrainingRun

MIXTURES, FOUND = 160, 48


def sample(source, count, seconds):
    """The first `seconds` of the first clips by a hash of the id."""
    clips = open_source(source, SourceSettings(columns=ColumnRoles(text=""))).clips()
    for clip in sorted(clips, key=lambda clip: hash_fraction(clip.id))[:count]:
        waveform, rate = read_audio(clip.audio)
        waveform = resample(waveform[: int(seconds * rate)], rate, RATE)
        yield waveform[: len(waveform) // FRAME * FRAME]


def materials(options):
    held_out = TrainingRun(
        options.run, load_settings(TrainSettings, "train", "found", options.set)
    ).held_out_simulator()
    speech, rooms = held_out.speech, held_out.rooms
    talkers = [
        [
            resample(speech.read(entry, 0, 6 * entry["rate"]), entry["rate"], RATE)
            for entry in speech.index[speech.index["group"] == group][:4]
        ]
        for group in np.unique(speech.index["group"])
    ]
    measured = rooms.index[np.array(rooms.sources)[rooms.index["source"]] != "simulated"]
    return {
        "talkers": talkers + [list(sample(source, 8, 6)) for source in options.speech],
        "rooms": [resample(rooms.read(entry), entry["rate"], RATE) for entry in measured],
        "noise": list(sample(options.noise, 60, 30)),
        "music": list(sample(options.music, 20, 90)),
    }


def rated(options):
    """By set: (waveform, Distill-MOS). It hears 7.68 s at once, and so that is what is scored."""
    teacher, model = Teacher(torch.device("cpu")), enhancer.load("compact")
    sets = {s: list(sample(s, FOUND, OPINION_FRAMES * FRAME / RATE + 0.01)) for s in options.found}
    some = itertools.chain.from_iterable(clips[::4] for clips in sets.values())
    sets["enhanced"] = [model.enhance(waveform, RATE) for waveform in some]
    return {name: [(w, teacher.rate(w)[0]) for w in clips] for name, clips in sets.items()}


def mixtures(kit, seed):
    """By kind: (waveform, truth). Half of those for music and overlap have none."""
    rng = np.random.default_rng(seed)

    def any_of(items):
        return items[rng.integers(len(items))]

    def stretch(kind, samples):
        sound = any_of(kit[kind])
        return np.resize(sound[rng.integers(max(1, len(sound) - samples)) :], samples)

    def placed(waveform):
        """A third are in a room, and half in noise."""
        if rng.random() < 1 / 3:
            waveform = convolve(waveform, any_of(kit["rooms"]))
        noise, snr = stretch("noise", len(waveform)), rng.uniform(10, 35)
        return add_noise(waveform, noise, snr) if rng.random() < 0.5 else waveform

    made = {"snr": [], "c50": [], "music": [], "overlap": []}
    for number in range(MIXTURES):
        first, second = rng.choice(len(kit["talkers"]), 2, replace=False)
        dry, other = any_of(kit["talkers"][first]), any_of(kit["talkers"][second])
        room, size, is_positive = any_of(kit["rooms"]), len(dry), number % 2
        wet, snr = convolve(dry, room), rng.uniform(-5, 30)
        made["snr"].append(
            (add_noise(wet if is_positive else dry, stretch("noise", size), snr), snr)
        )
        early, late = np.split(room**2, [np.abs(room).argmax() + RATE // 20])
        noisy = add_noise(wet, stretch("noise", size), rng.uniform(15, 45))
        made["c50"].append((noisy, 10 * np.log10(early.sum() / late.sum())))
        with_music = add_noise(dry, stretch("music", size), rng.uniform(0, 20))
        made["music"].append((placed(with_music if is_positive else dry), is_positive))
        length = min(len(other), int(size * rng.uniform(0.3, 1)))
        start, both = rng.integers(size - length + 1), dry.copy()
        gain = dry.std() / other.std() * 10 ** (rng.uniform(-10, 0) / 20)
        both[start : start + length] += gain * other[(len(other) - length) // 2 :][:length]
        made["overlap"].append((placed(both if is_positive else dry), is_positive))
    return made


def agreement(name, pairs):
    found, truth = np.array(pairs, float).T
    known = ~np.isnan(found)
    error = found[known] - truth[known]
    print(
        f"{name}: rank correlation {spearmanr(found[known], truth[known])[0]:.3f}, mean error "
        f"{np.abs(error).mean():.2f}, bias {error.mean():+.2f}, {known.sum()} of {len(known)} clips"
    )


def detection(name, pairs):
    found, truth = (np.array(pairs, float) > 0).T
    hits = (found & truth).sum()
    print(
        f"{name}: F1 {2 * hits / (found.sum() + truth.sum()):.3f}, "
        f"precision {hits / found.sum():.3f}, recall {hits / truth.sum():.3f}"
    )


def pitch(waveforms):
    import parselmouth

    errors = []
    for waveform in waveforms:
        track = parselmouth.Sound(waveform.astype(float), RATE).to_pitch()
        theirs, ours = track.selected_array["frequency"], voiced_pitches(waveform, RATE)
        if theirs.any():
            errors.append(np.median(ours) / np.median(theirs[theirs > 0]) - 1 if len(ours) else 1)
    print(f"pitch: within 5% of Praat on {np.mean(np.abs(errors) < 0.05):.1%} of {len(errors)}")


def cached(path, make):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    for name in ("speech", "found", "set"):
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in ("noise", "music", "cache"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--meter", type=Path, default=SHIPPED_METER)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kit = cached(Path(options.cache, "materials.pickle"), lambda: materials(options))
    found = cached(Path(options.cache, "rated.pickle"), lambda: rated(options))
    meter = ClipMeter(options.meter)
    for kind, clips in mixtures(kit, options.seed).items():
        pairs = [(getattr(meter.measure(w, RATE), kind), truth) for w, truth in clips]
        (agreement if kind in ("snr", "c50") else detection)(kind, pairs)

    began = time.process_time()
    heard = {name: [(meter.measure(w, RATE), mos) for w, mos in found[name]] for name in found}
    seconds = sum(len(w) for clips in found.values() for w, _ in clips) / RATE
    print(f"meter: {seconds / (time.process_time() - began):,.0f} times real time")
    heard["all found"] = [clip for name in found if name != "enhanced" for clip in heard[name]]
    for name, clips in heard.items():
        agreement(f"mos, {name}", [(ours.mos, theirs) for ours, theirs in clips])
        music, overlap = (sum(bool(getattr(m, k)) for m, _ in clips) for k in ("music", "overlap"))
        print(f"    music in {music}, overlap in {overlap}")
    alone = [waveform for talker in kit["talkers"] for waveform in talker]
    wrong = sum(bool(m.music or m.overlap) for m in (meter.measure(w, RATE) for w in alone))
    print(f"clean single voices with music or overlap: {wrong} of {len(alone)}")
    pitch(alone + [w for name in found if name != "enhanced" for w, _ in found[name]])


if __name__ == "__main__":
    main()
