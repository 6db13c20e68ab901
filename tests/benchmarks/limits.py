"""Each stated limit, from below and from above, in a process whose memory and time are capped.

python -m tests.benchmarks.limits [CASE ...]

Times are CPU seconds outside the kernel.
"""

import itertools
import json
import os
import random
import resource
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from catalogs.audio.decode import read_audio, stream_audio
from catalogs.sources.recognise import open_source
from catalogs.store.shards import MAX_SECONDS
from configs.errors import SpeechwashError
from flows.cleaning.segmentation.captions import read_captions

MEMORY_CAP, SECONDS_CAP = 2 << 30, 120
MB = 1 << 20


def silence(folder, seconds, rate=8000, channels=1):
    """A sparse WAV file, which takes no room on the disk."""
    size = seconds * rate * channels * 2
    shape = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels * 2, channels * 2, 16)
    with (folder / "a.wav").open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", size + 36) + b"WAVEfmt " + shape)
        file.write(b"data" + struct.pack("<I", size))
        file.truncate(size + 44)
    return folder / "a.wav"


def recording(folder, *shape):
    path = silence(folder, *shape)
    return lambda: f"{sum(map(len, stream_audio(path)[1])):,} samples"


def mp3(folder, hours):
    """Copies of one silent frame of 72 ms, with no header to state the length."""
    frame = b"\xff\xe3\x18\xc0".ljust(72, b"\0")
    with (folder / "a.mp3").open("wb") as file:
        file.writelines(itertools.repeat(frame * 100, int(hours * 3600 / 7.2)))
    return lambda: f"begins at {stream_audio(folder / 'a.mp3')[0]} Hz"


def clip(folder, *shape):
    path = silence(folder, *shape)
    return lambda: f"{len(read_audio(path, MAX_SECONDS)[0]):,} samples"


def _listing(source):
    return lambda: dict(Counter(clip.problem or "listed" for clip in open_source(source).clips()))


def line(folder, megabytes, suffix):
    start, end = ('{"path": "a.wav", "text": "', '"}') if suffix == "jsonl" else ("a.wav,", "")
    with (folder / f"a.{suffix}").open("w") as file:
        file.write("path,text\n" * (suffix == "csv") + start)
        file.writelines(itertools.repeat("a word " * 1000, int(megabytes * MB / 7000)))
        file.write(f"{end}\n{start}short{end}\n")
    return _listing(folder / f"a.{suffix}")


def corpus(folder, clips):
    with (folder / "a.jsonl").open("w") as file:
        file.writelines(json.dumps({"path": f"{n}.wav", "text": "Hi"}) + "\n" for n in range(clips))
    return _listing(folder / "a.jsonl")


def transcript(folder, megabytes):
    silence(folder, 1)
    with (folder / "a.txt").open("w") as file:
        file.writelines(itertools.repeat("a word " * 1000, int(megabytes * MB / 7000)))
    return _listing(folder)


def captions(folder, megabytes):
    cue = "1\n00:00:01,000 --> 00:00:02,000\nAs many words as a cue usually has.\n\n"
    with (folder / "a.srt").open("w") as file:
        file.writelines(itertools.repeat(cue * 100, int(megabytes * MB / len(cue) / 100)))
    return lambda: f"{len(read_captions(str(folder / 'a.srt'))):,} cues"


def alignment(folder, megabytes, hours):
    """A text of which a stretch in the middle is heard, at a sentence in 3.5 s."""
    from tests.flows.cleaning.segmentation.test_alignment import follow

    choose = random.Random(0)
    words = ["".join(choose.choices("aeioubdgklmnprst", k=5)) for _ in range(5000)]
    book = [
        " ".join(choose.choices(words, k=8)).capitalize() + "." for _ in range(megabytes * MB // 49)
    ]
    heard = book[len(book) // 3 :][: hours * 1000]
    return lambda: f"{len(follow(' '.join(book), heard)):,} of {len(heard):,} sentences"


CASES = {
    "hours": (recording, [(6 * 3600,), (24 * 3600,), (24 * 3600 + 1,)]),
    "mp3": (mp3, [(23.9,), (24.1,), (96,)]),
    "rates": (recording, [(1, 7999), (1, 192_001), (1, 8000, 33)]),
    "channels": (recording, [(60, 192_000, 32), (240, 192_000, 32)]),
    "clip": (clip, [(150, 192_000), (600, 192_000), (601, 192_000)]),
    "line": (line, [(0.99, "jsonl"), (500, "jsonl"), (0.99, "csv"), (500, "csv")]),
    "corpus": (corpus, [(250_000,), (1_000_000,)]),
    "transcript": (transcript, [(15.9,), (500,)]),
    "captions": (captions, [(4,), (15.9,), (500,)]),
    "alignment": (alignment, [(1, 6), (4, 24), (16, 1)]),
}


def measure(case, index):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    prepare, sizes = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        work, started = prepare(Path(folder), *sizes[index]), os.times().user
        try:
            result = work()
        except SpeechwashError as error:
            result = f"refused: {getattr(error, 'reason', error)}"
        seconds = os.times().user - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{case:11}{sizes[index]!s:20}{seconds:6.2f} s {peak:5.0f} MB  {result}")


def main():
    for case in sys.argv[1:] or CASES:
        for index in range(len(CASES[case][1])):
            one = subprocess.run([sys.executable, "-m", __spec__.name, "--one", case, str(index)])
            if one.returncode:
                print(f"{case} {CASES[case][1][index]} failed with status {one.returncode}")


if __name__ == "__main__":
    measure(sys.argv[2], int(sys.argv[3])) if sys.argv[1:2] == ["--one"] else main()
