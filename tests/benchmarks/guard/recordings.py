"""How often the full guard reverts real recordings, through `clean`. They are for a release only.

python -m tests.benchmarks.guard.recordings vbdemand wild
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from catalogs.audio.decode import read_audio
from catalogs.sources.recognise import open_source
from catalogs.store.reader import open_output
from configs.judges import RecogniserSettings
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.metrics.error_rates import Errors, character_errors
from enhancer.metrics.intervals import paired_interval
from tests.support.shared_data import SHARED

OTHER_RECOGNISER = "openai/whisper-small"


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
    parser.add_argument("sets", nargs="+", choices=["vbdemand", "wild"])
    parser.add_argument("--model", default="compact")
    options = parser.parse_args()
    print("| Set | Clips | Reverted | Reasons | Judged by Whisper |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.sets:
            source = SHARED / "data" / name / "manifest.jsonl"
            describe(name, rows := clean(source, Path(temporary) / name, options.model))
            if name == "wild":
                compare_cer(source, rows)


if __name__ == "__main__":
    main()
