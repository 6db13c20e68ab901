"""How `filters.max_mismatch` treats right and swapped transcripts: `python -m` this module.

Give it NeMo manifests, or the folder in which Debian's asterisk-core-sounds packages are unpacked.
"""

import argparse
import copy
import gzip
import json
import random
import time
from collections import defaultdict
from pathlib import Path

import torch

from catalogs.audio.decode import read_audio
from catalogs.clip import AudioRef
from configs.cleaning import CleanSettings
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.metrics.error_rates import spoken_errors
from flows.cleaning.models import RECOGNISER
from flows.cleaning.step import AudioClip
from flows.cleaning.steps.filter import drop_reason
from flows.cleaning.steps.hear import Hear

LIMIT = 0.3


class ReadingOnce(Recogniser):
    def read(self, clips, languages):
        known = [self.reading_of(waveform) for waveform, _ in clips]
        return known if all(known) else super().read(clips, languages)


def prompts(root):
    """Those whose text is words that are said, not a description of a sound."""
    for voice in sorted(root.glob("usr/share/asterisk/sounds/??_*")):
        language = voice.name[:2]
        (listing,) = root.glob(f"usr/share/doc/asterisk-core-sounds-{language}/*.txt.gz")
        for line in gzip.decompress(listing.read_bytes()).decode("utf-8-sig").splitlines():
            name, _, text = (part.strip() for part in line.partition(":"))
            if text and not set(text) & set("[(<") and (voice / f"{name}.g722").is_file():
                yield language, voice / f"{name}.g722", text


def listed(manifest):
    for row in map(json.loads, manifest.read_text().splitlines()):
        if row.get("text"):
            yield row["language"], manifest.parent / row["audio_filepath"], row["text"]


def dropped(recogniser, clips):
    settings = CleanSettings(filters={"max_mismatch": LIMIT})
    Hear(settings).run(clips, {RECOGNISER: recogniser})
    return [clip.problem or drop_reason(settings.filters, clip) for clip in clips]


def measure(recogniser, language, rows, count, chance):
    right, swapped = [], []
    for path, text in chance.sample(rows, min(count, len(rows))):
        waveform, rate = read_audio(AudioRef(str(path)))
        clip = AudioClip(path.stem, AudioRef(str(path)), "", text, language=language)
        clip.waveform, clip.sample_rate = waveform, rate
        other = copy.copy(clip)
        others = [
            one
            for _, one in chance.sample(rows, min(9, len(rows)))
            if spoken_errors(one, text, language).rate > LIMIT
        ]
        other.text, other.columns = chance.choice(others), {}
        right.append(clip)
        swapped.append(other)
    lost, caught = dropped(recogniser, right), dropped(recogniser, swapped)
    by_cer = sum((clip.columns["cer"] or 0) <= LIMIT for clip in right)
    print(
        f"| {language} | {len(right)} | {lost.count(None)} | {by_cer} | {sum(map(bool, caught))} |"
    )
    for clip, reason in zip(right, lost, strict=True):
        if reason:
            print(f"    dropped {clip.text!r}: {reason}")
    for clip, reason in zip(swapped, caught, strict=True):
        if not reason:
            print(f"    kept {clip.text!r} for {clip.heard!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--clips", type=int, default=50, help="of each language of each source")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    recogniser = ReadingOnce(device="cpu")
    for source in arguments.sources:
        languages, start = defaultdict(list), time.process_time()
        for language, *row in prompts(source) if source.is_dir() else listed(source):
            languages[language].append(row)
        print("| Language | Clips | Right: kept | Right: CER in the limit | Swapped: dropped |")
        for language, rows in languages.items():
            measure(recogniser, language, rows, arguments.clips, random.Random(0))
        print(f"{source.name}: {time.process_time() - start:.0f} core-seconds", flush=True)


if __name__ == "__main__":
    main()
