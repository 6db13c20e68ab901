"""DNSMOS and Whisper beside their usual implementations, on one core: `python -m` this module."""

import json
import time

import torch

from catalogs.audio.decode import read_audio
from catalogs.audio.resample import resample
from enhancer.judges import vad
from enhancer.judges.asr.recogniser import Recogniser, fetch_recogniser
from enhancer.metrics.dnsmos import dnsmos
from enhancer.metrics.error_rates import Errors, character_errors
from tests.support.shared_data import SHARED

SPEECH, RATE = SHARED / "data" / "speech", 16000


def report(label, function, clips, rows=None):
    start = time.process_time()
    results = function(clips)
    speed = sum(map(len, clips)) / RATE / (time.process_time() - start)
    error_rate = ""
    if rows:
        pairs = zip(rows, results, strict=True)
        errors = sum((character_errors(r["text"], t, r["language"]) for r, t in pairs), Errors())
        error_rate = f"{errors.rate:.1%}"
    print(f"| {label} | {len(clips)} | {speed:.1f} | {error_rate} |", flush=True)


def main():
    import transformers
    from speechmos import dnsmos as microsoft

    torch.set_num_threads(1)
    rows = [json.loads(line) for line in (SPEECH / "manifest.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["text"]][5::14]
    clips = [resample(*read_audio(SPEECH / row["audio_filepath"]), RATE) for row in rows]
    languages = [row["language"] for row in rows]
    print("| Judge | Clips | Seconds of audio a core-second | CER |\n|---|---|---|---|")
    report("Silero VAD", lambda some: [vad.speech_probabilities(c, RATE) for c in some], clips)
    for label, measure in (("DNSMOS, ours", dnsmos), ("DNSMOS, speechmos", microsoft.run)):
        measure(clips[0], RATE)
        report(label, lambda some, f=measure: [f(clip, RATE) for clip in some], clips[::4])

    ours = Recogniser(device="cpu")
    peer = transformers.pipeline(
        "automatic-speech-recognition", str(fetch_recogniser(ours.settings)), device="cpu"
    )

    def read(some, exact=False):
        audio = [(clip, RATE) for clip in some]
        return [heard.text for heard in ours.read(audio, languages, exact)]

    def read_by_peer(some):
        return [
            peer(clip, generate_kwargs={"language": language, "num_beams": 1})["text"]
            for clip, language in zip(some, languages, strict=True)
        ]

    report("Whisper base, ours", read, clips, rows)
    report("Whisper base, ours, padded to 30 s", lambda some: read(some, True), clips, rows)
    report("Whisper base, transformers' pipeline, greedy", read_by_peer, clips, rows)


if __name__ == "__main__":
    main()
