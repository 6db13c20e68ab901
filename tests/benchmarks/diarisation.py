"""How well `clean` parts the talkers of a conversation, and how fast it diarises.

python -m tests.benchmarks.diarisation build FOLDER CAMPPLUS ARCTIC PICOVOICE ROOM... NOISE...
python -m tests.benchmarks.diarisation measure SPEAKER_MODEL RECORDING...

`build` makes five conversations, and takes three rooms and three noises. Picovoice's clips name no
speaker, so CAM++ groups them. `measure` reads the truth of NAME.flac from NAME_truth.json.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from catalogs.store.reader import open_output
from enhancer.judges.speakers.activity import TurnModel
from enhancer.judges.speakers.clustering import average_linkage
from enhancer.judges.speakers.diarisation import Diariser
from enhancer.judges.speakers.encoder import load_speaker_encoder
from tests.benchmarks import conversations
from tests.benchmarks.conversations import RATE, read
from tests.support.direct import clean_here

CASTS = [("bdl", "slt"), ("slt", "p0"), ("p1", "p2"), ("bdl", "p3", "p4"), ("p5", "p6")]
# The cutting of the voice preset, without Whisper and the guard.
SETTINGS = (
    *("segment.above=15", "segment.longest=15", "segment.pause=0.35", "filters.min_duration=1"),
    *("speakers.cluster=true", "guard.mode=off", "guard.dnsmos_per_hour=0", "device=cpu"),
)


def people_in(folder, encoder):
    """Tight groups of clips, the largest first, none of them like an earlier one."""
    files = sorted(Path(folder).glob("*.wav"))
    vectors = np.array([encoder.embed(read(file), RATE) for file in files])
    labels, means = average_linkage(vectors, 0.65), []
    for label in np.argsort(-np.bincount(labels), kind="stable"):
        mean = vectors[labels == label].mean(axis=0)
        if all(mean @ other < 0.45 for other in means):
            means.append(mean)
            yield [str(file) for file, its in zip(files, labels, strict=True) if its == label]


def build(folder, campplus, arctic, picovoice, *backgrounds):
    people = people_in(picovoice, load_speaker_encoder(campplus))
    files = {f"p{number}": clips for number, clips in enumerate(people)}
    files |= {name: sorted(map(str, Path(arctic, name).glob("*.wav"))) for name in ("bdl", "slt")}
    rooms = [read(backgrounds[0]), None, read(backgrounds[1]), None, read(backgrounds[2])]
    noises = [None, read(backgrounds[3]), None, *map(read, backgrounds[4:])]
    Path(folder).mkdir(exist_ok=True)
    chance = np.random.default_rng(0)
    for number, (cast, room, noise) in enumerate(zip(CASTS, rooms, noises, strict=True)):
        talkers = {name: files[name] for name in cast}
        audio, truth = conversations.build(talkers, 100, chance, room, noise, snr=20)
        soundfile.write(f"{folder}/talk{number}.flac", audio, RATE)
        Path(f"{folder}/talk{number}_truth.json").write_text(json.dumps(truth))


def kept_clips(output):
    for row in open_output(output).rows():
        yield *map(float, row["source"].partition("#t=")[2].split(",")), row["speaker"]


def measure(model, *recordings):
    totals = defaultdict(float)
    for recording in map(Path, recordings):
        with tempfile.TemporaryDirectory() as output:
            clean_here(recording, output, *SETTINGS, f"speakers.model={model}")
            truth = json.loads(recording.with_name(f"{recording.stem}_truth.json").read_text())
            result = conversations.score(list(kept_clips(output)), truth)
        shares = ", ".join(f"{who} {share:.0%}" for who, share in result["under_one_name"].items())
        print(
            f"{recording.stem}: {result['mixed'] / result['kept']:.1%} of {result['kept']:.0f} s "
            f"mixed; under one name: {shares}; voices too many: {result['extra_voices']}"
        )
        totals["kept"] += result["kept"]
        totals["mixed"] += result["mixed"]
    print(f"In all, {totals['mixed'] / totals['kept']:.1%} mixed")
    diariser, audio = Diariser(TurnModel(), load_speaker_encoder(model, "cpu")), read(recordings[0])
    started = time.process_time()
    diariser.turns([audio])
    print(f"Diarisation: {len(audio) / RATE / (time.process_time() - started):.0f}x real time")


if __name__ == "__main__":
    {"build": build, "measure": measure}[sys.argv[1]](*sys.argv[2:])
