"""A small corpus in which there is something to trim, cut, revert and drop, and its enhancer."""

import json

import numpy as np
import soundfile

from catalogs.audio.resample import resample
from tests.support import harmful, speech
from tests.support.direct import clean_here

RATE = 16000
LEAD = 1.0  # Seconds of room tone before each short clip.
MUFFLED, LATE_FAULT = 6 * RATE + 1, 16 * RATE + 1  # The enhancer knows these by their lengths.
FAULT_AT = 13.8
SETTINGS = (
    f"model=py:{__name__}:enhance",
    "device=cpu",
    "guard.mode=signal",
    "guard.dnsmos_per_hour=0",
    "segment.above=17",
    "segment.longest=8",
    "output.trim=true",
    "output.loudness=-23",
    "output.sample_rate=24000",
    "filters.min_duration=1.2",
)


def enhance(waveform, rate):
    samples = round(len(waveform) * RATE / rate)
    if samples == MUFFLED:
        return harmful.muffle(waveform, rate)
    if samples == LATE_FAULT:
        seconds = np.arange(len(waveform)) / rate
        return np.where(abs(seconds - FAULT_AT) < 0.3, 0, waveform)
    spectrum = np.fft.rfft(waveform)
    spectrum[: round(len(waveform) / rate * (20 + samples % 60))] = 0
    return np.fft.irfft(spectrum, len(waveform)).astype(np.float32)


def write_corpus(folder, short_clips=8):
    """Returns the manifest. With fewer than eight `short_clips` there are no long ones."""
    folder.mkdir()
    clips = [(resample(audio, rate, RATE), text) for audio, rate, text in speech.clean_clips()]
    noise, rows = np.random.default_rng(0), []

    def add(name, parts, samples=None, **labels):
        audio = np.concatenate([np.zeros(round(p * RATE)) if np.isscalar(p) else p for p in parts])
        audio = np.pad(audio, (0, max(0, (samples or 0) - len(audio))))[:samples]
        audio = 0.5 * audio + noise.normal(0, 3e-4, len(audio))
        soundfile.write(folder / f"{name}.wav", audio, RATE)
        rows.append({"audio_filepath": f"{name}.wav", "language": "en", **labels})

    for n, (audio, text) in enumerate(clips[:short_clips]):
        add(f"short{n}", [LEAD, audio, 0.5], text=text, speaker=("Ann", "Bob")[n % 2])
    add("muffled", [LEAD, clips[0][0]], MUFFLED, text=clips[0][1], speaker="Anne")
    add("word", [LEAD, clips[1][0][: RATE * 3 // 4], 0.5], text="Please", speaker="Bob")
    if short_clips == len(clips):
        add("late", [2.0, *(audio for audio, _ in clips[2:])], LATE_FAULT, speaker="Ann")
        add("talk", [2.0, clips[0][0], 2.5, clips[2][0], 4.0, clips[4][0], 2.0], speaker="Ann")
    rows.append({"audio_filepath": "missing.wav", "language": "en"})
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "manifest.jsonl"


def clean(manifest, out, *overrides):
    return clean_here(manifest, out, *SETTINGS, *overrides)
