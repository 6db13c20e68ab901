"""What the guard catches, and what it wrongly refuses, through the real `clean`.

python -m tests.benchmarks.guard harm          enhancers that mute, muffle and swap words
python -m tests.benchmarks.guard development   the model on degraded speech, for setting limits
python -m tests.benchmarks.guard vbdemand wild test data: for a release only
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soundfile

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import fit_full_scale
from catalogs.audio.resample import resample
from catalogs.sources.recognise import open_source
from catalogs.store.reader import open_output
from configs.judges import RecogniserSettings
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.metrics.error_rates import Errors, character_errors
from enhancer.metrics.intervals import paired_interval
from enhancer.simulation import degradations, noises, rooms
from tests.support.shared_data import SHARED

DATA = SHARED / "data"
OTHER_RECOGNISER = "openai/whisper-small"
KINDS = ("clean", "noise", "room", "noise", "clipping", "noise", "dropouts", "wind", "telephone")


def degrade(waveform, rate, kind, rng):
    match kind:
        case "noise":
            files = sorted((DATA / "noise").glob(rng.choice(["ambient/*.ogg", "esc10/*/*"])))
            noise = resample(*read_audio(files[rng.integers(len(files))]), rate)
            noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(waveform))
            return degradations.add_noise(waveform, noise + np.float32(1e-6), rng.uniform(0, 20))
        case "room":
            response = resample(rooms.simulate_room(rng), rooms.ROOM_RATE, rate)
            return rooms.reverberate(waveform, response, rate)[0]
        case "clipping":
            return degradations.clip(waveform, rng.uniform(0, 0.1), rng.uniform(0.9, 1))
        case "dropouts":
            return degradations.lose_packets(waveform, rate, rng.uniform(0.05, 0.25), rng)
        case "wind":
            gusts = noises.wind(rng, len(waveform), rate)
            return degradations.add_wind(waveform, gusts, rng.uniform(-5, 15), rate, 0.5)
        case "telephone":
            narrow = degradations.band_limit(waveform, rate, 4000)
            return degradations.transcode(narrow, rate, "mp3", 0.9)
    return waveform


def degraded_corpus(folder, count, seed):
    """Transcribed clips of the training speech, half of them at 16 kHz."""
    rng = np.random.default_rng(seed)
    clips = [clip for clip in open_source(DATA / "speech").clips() if clip.text]
    with (folder / "manifest.jsonl").open("w") as manifest:
        for number, index in enumerate(rng.permutation(len(clips))[:count]):
            clip, kind = clips[index], KINDS[number % len(KINDS)]
            waveform, rate = read_audio(clip.audio)
            if number % 2:
                waveform, rate = resample(waveform, rate, 16000), 16000
            name = f"{kind}_{number}.flac"
            soundfile.write(folder / name, fit_full_scale(degrade(waveform, rate, kind, rng)), rate)
            row = {"audio_filepath": name, "text": clip.text, "language": clip.language}
            print(json.dumps(row), file=manifest)
    return folder / "manifest.jsonl"


def clean(source, out, model):
    command = [sys.executable, "-m", "flows.cli", "clean", source, out, "--model", model]
    subprocess.run([*command, "--set", "guard.dnsmos_per_hour=0"], check=True, stdout=sys.stderr)
    return list(open_output(str(out)).rows())


def describe(label, rows):
    reasons = Counter(row["reason"].partition(":")[0] for row in rows if row["reason"])
    words = Counter(row["guard"].partition("words=")[2] or "skipped" for row in rows)
    share, heard = reasons.total() / len(rows), words["passed"] + words["failed"]
    listed = ", ".join(f"{reason} {count}" for reason, count in reasons.most_common())
    print(f"| {label} | {len(rows)} | {reasons.total()} ({share:.1%}) | {listed} | {heard} |")


def compare_cer(source, rows):
    recogniser = Recogniser(RecogniserSettings(model=OTHER_RECOGNISER))
    originals = {clip.id: clip.audio for clip in open_source(source).clips()}
    rows = [row for row in rows if recogniser.knows(row["language"])]

    def errors(some, audio):
        languages = [row["language"] for row in some]
        heard = recogniser.read([read_audio(audio(row)) for row in some], languages, exact=True)
        return {
            row["id"]: character_errors(row["text"], transcript.text, row["language"])
            for row, transcript in zip(some, heard, strict=True)
        }

    before = errors(rows, lambda row: originals[row["id"]])
    enhanced = [row for row in rows if row["outcome"] == "enhanced"]
    after = before | errors(enhanced, lambda row: row["audio"]["bytes"])
    old, new = (100 * sum(side.values(), Errors()).rate for side in (before, after))
    paired = paired_interval(*([100 * e.rate for e in side.values()] for side in (after, before)))
    print(f"\nCER by {OTHER_RECOGNISER} on {len(rows)} clips: {old:.2f}% before, {new:.2f}% after.")
    print(f"The mean change for a clip is {paired:+.2f} points.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["harm", "development", "vbdemand", "wild"])
    parser.add_argument("--model", default="compact")
    parser.add_argument("--clips", type=int, default=90)
    parser.add_argument("--keep", type=Path, help="A new folder for the corpora and the outputs.")
    options = parser.parse_args()
    print("| Run | Clips | Reverted | Reasons | Judged by Whisper |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for part in options.parts:
            (work := (options.keep or Path(temporary)) / part / "in").mkdir(parents=True)
            if part == "harm":
                source = degraded_corpus(work, options.clips, seed=101)
                for name in ("mute", "muffle", "swap"):
                    harmful = f"py:tests.support.harmful:{name}"
                    describe(name, clean(source, work.with_name(name), harmful))
            elif part == "development":
                source, kinds = degraded_corpus(work, options.clips, seed=202), defaultdict(list)
                for row in clean(source, work.with_name("out"), options.model):
                    kinds[row["id"].partition("_")[0]].append(row)
                for kind, rows in kinds.items():
                    describe(kind, rows)
            else:
                source = DATA / part / "manifest.jsonl"
                describe(part, rows := clean(source, work.with_name("out"), options.model))
                if part == "wild":
                    compare_cer(source, rows)


if __name__ == "__main__":
    main()
