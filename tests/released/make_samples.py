"""Store one of everything with the speechwash on PYTHONPATH, for later releases to open.

PYTHONPATH=CHECKOUT_OF_A_RELEASE python tests/released/make_samples.py 0.1.0
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

HERE = Path(__file__).resolve().parent
SPEECH = HERE.parent / "support" / "clean_speech"
RATE = 8000
WRITTEN = 1_700_000_000  # A file's time is part of its fingerprint, and tar keeps whole seconds.

CLEAN = """format_version: 1
guard: {mode: signal, dnsmos_per_hour: 0}
segment: {above: 3, longest: 2, shortest: 0.5}
output: {loudness: -23}
filters: {min_duration: 0.5}
"""
TRAIN = """\
data: {speech: corpus/short.jsonl, noise: noise, rooms: [], held_out: [b], simulated_rooms: 1}
curation: {cut: 0}
simulation: {rates: [8000]}
networks: {regression: {blocks: 1, width: 8, inner: 8}}
regression: {steps: 2, batch: 1, seconds: 0.5}
machine: {device: cpu, workers: 0}
"""
TTS = """extends: smoke
data: {test_clips: 1, max_test_share: 0.5}
codec: {codebooks: 1}
model: {width: 4, heads: 1, local_width: 4}
training: {steps: 2, batch_size: 1}
synthesis: {runs: 1}
"""


def write_corpus():
    rows = [json.loads(line) for line in (SPEECH / "manifest.jsonl").read_text().splitlines()]
    speech = [soxr.resample(*soundfile.read(SPEECH / row["audio_filepath"]), RATE) for row in rows]
    seconds = [waveform[RATE // 4 : RATE // 4 + 11 * RATE // 10] for waveform in speech]
    pause = np.zeros(RATE)
    audio = {f"corpus/{n}.flac": seconds[n] for n in range(4)}
    audio["corpus/scrap.flac"] = seconds[4][: RATE // 4]
    audio["corpus/talk.flac"] = np.r_[seconds[5], pause, seconds[6], pause]
    audio["noise/hiss.flac"] = np.random.default_rng(0).normal(0, 0.01, RATE)
    for name, waveform in audio.items():
        Path(name).parent.mkdir(exist_ok=True)
        soundfile.write(name, waveform, RATE)
        os.utime(name, (WRITTEN, WRITTEN))
    short = [
        {"audio_filepath": f"{n}.flac", "text": " ".join(rows[n]["text"].split()[:3])}
        | {"speaker": "ab"[n % 2], "language": "en", "model": f"microphone {n}"}
        for n in range(4)
    ]
    others = [{"audio_filepath": "scrap.flac"}, {"audio_filepath": "talk.flac"}]
    for name, listed in (("short", short), ("manifest", short + others)):
        Path(f"corpus/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in listed))


def speechwash(command):
    subprocess.run([sys.executable, "-P", "-m", "flows.cli", *command.split()], check=True)


def pack(folder, release):
    def plain(member):
        # Curves have the machine's name in theirs, and reports are large and can be rebuilt.
        if member.name.endswith(("tensorboard", "report.html")):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=WRITTEN, deep=False)

    with tarfile.open(HERE / f"{release}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=plain)


if __name__ == "__main__":
    folder = Path("/tmp/samples")  # Ledgers hold absolute paths, so it is one that says nothing.
    folder.mkdir()
    os.chdir(folder)
    write_corpus()
    for name, text in (("clean", CLEAN), ("train", TRAIN), ("tts", TTS)):
        Path(f"{name}.yaml").write_text(text)
    speechwash("clean corpus/manifest.jsonl out --config clean.yaml --workers 1")
    speechwash("export out export --format nemo")
    speechwash("train regression run --config train.yaml")
    speechwash("tts compare corpus/short.jsonl out experiment --config tts.yaml")
    pack(folder, sys.argv[1])
    shutil.rmtree(folder)
