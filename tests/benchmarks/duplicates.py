"""Finding planted copies among real clips, and the cost of matching.

python -m tests.benchmarks.duplicates planted SOURCE ... [--clips 10000] [--copies 500]
python -m tests.benchmarks.duplicates scale [--clips 1000000]

A pair that was not planted is judged by its waveforms: sources hold copies of their own.
"""

import argparse
import itertools
import resource
import time
from collections import Counter

import numpy as np
from scipy.signal import correlate

from catalogs.audio.decode import UnreadableAudio, read_audio
from catalogs.audio.resample import resample
from catalogs.sources.recognise import open_source
from configs.sources import ColumnRoles, SourceSettings
from enhancer.judges.fingerprints import FINGERPRINT, SIZE, fingerprint, first_copies
from tests.support.copies import KINDS, copy_of


def are_one_recording(first, second):
    a, b = (resample(*read_audio(clip.audio), 8000) for clip in (first, second))
    return np.abs(correlate(a, b)).max() > 0.95 * np.linalg.norm(a) * np.linalg.norm(b)


def planted(options):
    settings, rng = SourceSettings(columns=ColumnRoles(text="")), np.random.default_rng(0)
    listed = (clip for source in options.sources for clip in open_source(source, settings).clips())
    listed = list(itertools.islice(listed, options.clips - options.copies))
    chosen = set(rng.choice(len(listed), options.copies, replace=False))
    clips, prints, copies, kinds = [], [], [], itertools.cycle(KINDS)
    missed, seconds, spent = Counter(), 0.0, 0.0
    for number, clip in enumerate(listed):
        try:
            waveform, rate = read_audio(clip.audio)
        except UnreadableAudio:
            continue
        began = time.process_time()
        found = fingerprint(waveform, rate)
        spent, seconds = spent + time.process_time() - began, seconds + len(waveform) / rate
        if number in chosen:
            kind = next(kinds)
            if found and (copy := fingerprint(*copy_of(rng, waveform, rate, kind))):
                copies.append((len(prints), kind, copy))
            else:
                missed["no fingerprint"] += 1
        if found:
            clips.append(clip)
            prints.append(found)
    first = first_copies(np.frombuffer(b"".join(prints + [c for *_, c in copies]), FINGERPRINT))
    pairs = [(n, m) for n, m in enumerate(first[: len(prints)]) if n != m]
    false = [
        (clips[n].id, clips[m].id) for n, m in pairs if not are_one_recording(clips[n], clips[m])
    ]
    for number, (original, kind, _) in enumerate(copies, len(prints)):
        if first[number] == number:
            missed[kind] += 1
        elif first[number] != first[original]:
            false.append((f"copy of {clips[original].id}", first[number]))
    print(f"{len(listed)} clips and {options.copies} copies; {len(prints)} have a fingerprint")
    print(f"Found {1 - missed.total() / options.copies:.1%}; missed {dict(missed)}")
    print(f"{len(pairs)} other pairs; these need a look, since their waveforms differ: {false}")
    print(f"Fingerprints at {seconds / spent:,.0f} times real time")


def scale(options):
    rng, prints = np.random.default_rng(0), np.zeros(options.clips, FINGERPRINT)
    for part in np.array_split(prints, 100):
        part["vector"] = rng.integers(-100, 101, (len(part), SIZE), np.int8)
    tenth = options.clips // 10
    prints[-tenth:] = prints[:tenth]
    prints[-2 * tenth : -tenth] = prints[0]  # A jingle.
    began = time.process_time()
    copies = np.count_nonzero(first_copies(prints) != np.arange(len(prints)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{copies:,} of {2 * tenth:,} in {time.process_time() - began:.1f} s; {peak:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["planted", "scale"])
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--clips", type=int)
    parser.add_argument("--copies", type=int, default=500)
    options = parser.parse_args()
    case, clips = {"planted": (planted, 10_000), "scale": (scale, 1_000_000)}[options.case]
    options.clips = options.clips or clips
    case(options)


if __name__ == "__main__":
    main()
