"""How many clips of a long recording come back from `clean` with exactly their own words.

Known clips are joined into one MP3, with their texts as one paragraph beside it. A clip is right if
its text is all the words that lie in its audio, and no word is cut through. English words are timed
by wav2vec 2.0, which `clean` does not use. In another language a known clip counts as one word.

    python -m tests.benchmarks.alignment [--language en] [--minutes 20] [--lines]
"""

import argparse
import functools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import write_audio
from catalogs.audio.resample import resample
from catalogs.store.reader import open_output
from enhancer.judges import vad
from enhancer.judges.text.normalise import normalise
from tests.support.shared_data import SHARED

RATE = 22050
SLACK = 0.1  # Seconds of a word that may lie on the wrong side of a cut.
TIMER = "facebook/wav2vec2-base-960h"
TIMER_FRAME = 0.02


@dataclass(frozen=True)
class Known:
    start: float
    end: float
    text: str


def join(entries, minutes, folder=SHARED / "data/speech"):
    """The recording, and each known clip's words. Up to half a second is put between clips."""
    chance, parts, known, at = random.Random(0), [], [], 0.0
    for entry in entries:
        if at >= minutes * 60:
            break
        waveform = resample(*read_audio(folder / entry["audio_filepath"]), RATE)
        words = (timed_words if entry["language"] == "en" else timed_whole)(waveform, entry["text"])
        known.append([Known(at + start, at + end, text) for start, end, text in words])
        parts += [waveform, np.zeros(int(chance.uniform(0, 0.5) * RATE), np.float32)]
        at += (len(parts[-2]) + len(parts[-1])) / RATE
    return np.concatenate(parts), known


def timed_whole(waveform, text):
    speech = vad.speech_spans(vad.speech_probabilities(waveform, RATE))
    return [(speech[0][0], speech[-1][1], text)]


@functools.cache
def timer():
    from transformers import AutoTokenizer, Wav2Vec2ForCTC

    return Wav2Vec2ForCTC.from_pretrained(TIMER), AutoTokenizer.from_pretrained(TIMER).get_vocab()


def letter_scores(waveform):
    import torch

    audio = resample(waveform, RATE, 16000)
    with torch.inference_mode():
        return timer()[0](torch.from_numpy(audio / audio.std())[None]).logits[0].numpy()


def timed_words(waveform, text):
    """The best CTC path through the text's letters, with a blank before and after each."""
    scores, vocabulary = letter_scores(waveform), timer()[1]
    words = re.findall(r"\S*\w\S*(?:\s+[^\w\s]+(?!\S))*", text)  # With any lone dash after it.
    tokens, owners = [0], [None]
    for index, word in enumerate(words):
        for letter in normalise(word, "en").upper().replace(" ", "|") + "|":
            tokens += [vocabulary.get(letter, 0), 0]
            owners += [None if letter == "|" else index, None]
    may_skip = np.r_[False, False, np.not_equal(tokens[2:], tokens[:-2])]
    best, steps = np.r_[0.0, np.full(len(tokens) - 1, -np.inf)], []
    for frame in scores[:, tokens]:
        padded = np.r_[-np.inf, -np.inf, best]
        ways = np.stack([best, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        best = ways.max(axis=0) + frame
        steps.append(ways.argmax(axis=0))
    state, frames = len(tokens) - 4 + int(best[-4:].argmax()), defaultdict(list)
    for frame in reversed(range(len(steps))):
        frames[owners[state]].append(frame)
        state -= steps[frame][state]
    return [
        (min(frames[index]) * TIMER_FRAME, (max(frames[index]) + 1) * TIMER_FRAME, word)
        for index, word in enumerate(words)
    ]


def judge(start, end, text, words):
    inside = [word for word in words if start <= (word.start + word.end) / 2 <= end]
    if any(word.start + SLACK < cut < word.end - SLACK for word in words for cut in (start, end)):
        return "cut through a word"
    said = "".join(word.text for word in inside)
    return "right" if "".join(text.split()) == "".join(said.split()) else "other words"


def entries_in(language):
    lines = (SHARED / "data/speech/manifest.jsonl").read_text().splitlines()
    return [e for e in map(json.loads, lines) if e["text"] and e["language"] == language]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", default="en")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--lines", action="store_true", help="Give each known clip a line of text.")
    options = parser.parse_args()
    waveform, known = join(entries_in(options.language), options.minutes)
    texts = [" ".join(word.text for word in clip) for clip in known]
    words = [word for clip in known for word in clip]
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "source"), Path(scratch, "out")
        write_audio(source / "book.mp3", waveform, RATE)
        (source / "book.txt").write_text(" \n"[options.lines].join(texts))
        command = [sys.executable, "-m", "flows.cli", "clean", source, out]
        started = time.monotonic()
        subprocess.run([*command, "--model", "none", "--guard", "off"], check=True)
        took, corpus = time.monotonic() - started, open_output(out)
        rows, dropped = list(corpus.rows(["source", "text", "duration"])), list(corpus.dropped())

    verdicts = Counter(
        judge(*map(float, row["source"].partition("#t=")[2].split(",")), row["text"], words)
        for row in rows
    )
    kept = sum(len(row["text"].split()) for row in rows) / len(" ".join(texts).split())
    print(f"{len(waveform) / RATE / 60:.1f} min from {len(known)} known clips, in {took:.0f} s")
    print(f"{len(rows)} clips, holding {kept:.1%} of the words: {dict(verdicts)}")
    print(f"Exactly their own words: {verdicts['right'] / len(rows):.1%}")
    print(f"Dropped: {dict(Counter(row['reason'] for row in dropped))}")


if __name__ == "__main__":
    main()
