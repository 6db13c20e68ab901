"""Time and memory of cutting at pauses and of following a text, as the recording grows.

python -m tests.benchmarks.long_recordings [--hours 2]
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from catalogs.clip import AudioRef, Clip
from configs.shaping import SegmentSettings
from flows.cleaning.segmentation.segmenter import Segmenter
from tests.flows.cleaning.segmentation.test_alignment import follow, misheard, sentences
from tests.support.speech import clean_clips

SENTENCES_AN_HOUR = 1030  # As `follow` times them.


def write_recording(path, hours):
    clips = clean_clips()
    with soundfile.SoundFile(path, "w", clips[0][1], 1) as file:
        while file.frames < hours * 3600 * file.samplerate:
            file.write(np.pad(random.choice(clips)[0], (0, random.randrange(file.samplerate // 2))))


def cut(path):
    started = time.process_time()
    clips = Segmenter(SegmentSettings(), None).cut(Clip("a", AudioRef(str(path)), "a"))
    return measured(sum(1 for _ in clips), started)


def align(hours):
    book = sentences(int(hours * SENTENCES_AN_HOUR))
    heard = [misheard(sentence) for sentence in book]
    started = time.process_time()
    return measured(len(follow(" ".join(book), heard)), started)


def measured(clips, started):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{clips:,} clips, {time.process_time() - started:.1f} core-s, peak {peak:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=2)
    longest = parser.parse_args().hours
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with fresh, tempfile.TemporaryDirectory() as scratch:
        for hours in (longest / 10, longest):
            write_recording(path := Path(scratch, "long.wav"), hours)
            print(f"Cutting {hours:g} h at pauses: {fresh.apply(cut, [path])}")
        for hours in (2.4, 24):
            print(f"Following {hours:g} h of text, recogniser aside: {fresh.apply(align, [hours])}")


if __name__ == "__main__":
    main()
