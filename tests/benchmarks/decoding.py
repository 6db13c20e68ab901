"""Decoding, in times real time on one core, beside lhotse's `Recording.load_audio`.

python -m tests.benchmarks.decoding [--minutes 20]
"""

import argparse
import tempfile
import time
from functools import partial

import numpy as np
from lhotse import Recording

from catalogs.audio.decode import read_audio
from catalogs.audio.encode import write_audio
from catalogs.clip import AudioRef
from tests.support.speech import noisy_clips

CLIP_SECONDS = 5
CLIPS = 40


def speed(reads):
    started = time.process_time()
    for read in reads:
        read()
    return f"{CLIPS * CLIP_SECONDS / (time.process_time() - started):7.0f}x"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--minutes", type=int, default=20)
    seconds = 60 * parser.parse_args().minutes
    waveform, rate, _ = noisy_clips()[0]
    offsets = [seconds - CLIP_SECONDS * index for index in range(CLIPS, 0, -1)]
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("wav", "flac", "mp3"):
            short, long = f"{folder}/short.{suffix}", f"{folder}/long.{suffix}"
            write_audio(short, np.resize(waveform, CLIP_SECONDS * rate), rate)
            write_audio(long, np.resize(waveform, seconds * rate), rate)
            ours = speed([partial(read_audio, short)] * CLIPS)
            theirs = speed([Recording.from_file(short).load_audio] * CLIPS)
            print(f"{suffix:4} clips                 speechwash {ours}  lhotse {theirs}")
            ours = speed(partial(read_audio, AudioRef(long, t, CLIP_SECONDS)) for t in offsets)
            load = Recording.from_file(long).load_audio
            theirs = speed(partial(load, None, t, CLIP_SECONDS) for t in offsets)
            print(f"{suffix:4} spans of a long file  speechwash {ours}  lhotse {theirs}")


if __name__ == "__main__":
    main()
