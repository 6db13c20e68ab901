"""Conversations built from single sentences, and how well clips keep their talkers apart."""

from collections import Counter, defaultdict

import numpy as np
from scipy.signal import fftconvolve

from catalogs.audio.decode import read_audio
from catalogs.audio.levels import frame_levels
from catalogs.audio.resample import resample
from enhancer.judges.vad import runs

RATE = 16000
FRAME = 160
MAIN_SHARE = 0.1  # Of the speech. Who has more is a main talker.


def read(path):
    return resample(*read_audio(path), RATE)


def at_level(audio, decibels):
    return audio * np.float32(0.05 * 10 ** (decibels / 20) / audio.std())


def spoken(audio):
    """The spans of a clean sentence, in samples, that are not pauses of 0.3 s or more."""
    levels = frame_levels(audio, FRAME)
    loud = levels > max(levels.max() - 35, np.percentile(levels, 5) + 12)
    spans = []
    for first, last in runs(loud):
        spans.append([spans.pop()[0] if spans and first - spans[-1][1] < 30 else first, last])
    return np.array([span for span in spans if span[1] - span[0] > 12]).reshape(-1, 2) * FRAME


def build(talkers, seconds, chance, room=None, noise=None, snr=25):
    """The audio, and who speaks when. `talkers` has each one's files, the host's first.

    A fifth of the turns begin before the last has ended, and a third within 0.15 s after it.
    A listener puts in a syllable or two during one sentence in eight, and after as many.
    """
    names, truth = list(talkers), []
    tracks = {name: np.zeros((seconds + 60) * RATE, np.float32) for name in names}
    gains = {name: chance.uniform(-4, 4) for name in names}
    unsaid = {name: list(chance.permutation(files)) for name, files in talkers.items()}

    def sentence(name):
        while True:
            unsaid[name].insert(0, unsaid[name].pop())
            audio = read(unsaid[name][0])
            if len(spans := spoken(audio)) and spans[-1, 1] - spans[0, 0] < 10 * RATE:
                return at_level(audio[spans[0, 0] : spans[-1, 1]], gains[name]), spans - spans[0, 0]

    def say(name, time, audio, spans):
        at = int(time * RATE)
        tracks[name][at : at + len(audio)] += audio
        truth.extend({"who": name, "s": (at + a) / RATE, "e": (at + b) / RATE} for a, b in spans)
        return time + len(audio) / RATE

    def put_in(name, time):
        audio = sentence(name)[0][: int(chance.uniform(0.3, 0.7) * RATE)]
        fade = np.minimum(np.arange(len(audio), 0, -1) / 800, 1)
        return say(name, time, at_level(audio * fade, gains[name] - 3), [(0, len(audio))])

    time, name = 0.5, names[0]
    while time < seconds:
        others = [other for other in names if other != name]
        for _ in range(chance.integers(1, 4)):
            start, end = time, say(name, time, *sentence(name))
            if (draw := chance.random()) < 1 / 8:
                put_in(chance.choice(others), chance.uniform(start, end))
            elif draw < 2 / 8:
                end = put_in(chance.choice(others), end + 0.1)
            time = end + chance.uniform(0.15, 0.7)
        gaps = [(-1, -0.2), (0, 0.15), (0.15, 0.9)][chance.choice(3, p=[0.2, 0.33, 0.47])]
        time = end + chance.uniform(*gaps)
        name = names[0] if name != names[0] and chance.random() < 0.6 else chance.choice(others)
    audio = sum(tracks.values())[: int((end + 1) * RATE)]
    if room is not None:
        audio = fftconvolve(audio, room[np.abs(room).argmax() :])[: len(audio)]
    audio = at_level(audio, 0)
    if noise is not None:
        audio += at_level(np.resize(noise, len(audio)), -snr)
    return audio.astype(np.float32), truth


def score(clips, truth):
    """`clips` are (start, end, name). In the truth, `laugh` is a voice but no talker."""
    length = int(100 * max(turn["e"] for turn in truth)) + 500
    active = defaultdict(lambda: np.zeros(length, bool))
    for turn in truth:
        if turn["who"] != "music":
            active[turn["who"]][round(100 * turn["s"]) : round(100 * turn["e"])] = True
    count = sum(active.values())
    alone = {who: frames & (count == 1) for who, frames in active.items() if who != "laugh"}
    kept, mixed, under = 0.0, 0.0, defaultdict(Counter)
    for start, end, name in clips:
        span = slice(round(100 * start), round(100 * end))
        shares = sorted(frames[span].sum() for frames in active.values())
        kept, mixed = kept + end - start, mixed + (end - start) * (sum(shares[:-1]) > 20)
        for who, frames in alone.items():
            under[name][who] += frames[span].sum()
    # A name belongs to the talker who has most of it, so two people under one name lose.
    best = Counter()
    for name, talkers in under.items():
        who, frames = talkers.most_common(1)[0]
        best[who] = max(best[who], frames if name else 0)
    total = sum(frames.sum() for frames in alone.values())
    main = [who for who, frames in alone.items() if frames.sum() > MAIN_SHARE * total]
    return {
        "kept": kept,
        "mixed": mixed,
        "under_one_name": {str(who): best[who] / alone[who].sum() for who in main},
        "extra_voices": len(under.keys() - {None}) - len(alone),
    }
