"""How well missing speakers are filled in, on the reference clips with their labels hidden.

python -m tests.benchmarks.voices [SPEAKER_MODEL]
"""

import json
import sys
import time
from collections import Counter

import numpy as np

from catalogs.audio.decode import read_audio
from enhancer.judges.speakers.clustering import Voices
from enhancer.judges.speakers.encoder import load_speaker_encoder
from enhancer.judges.speakers.verification import NamedSpeakers
from flows.cleaning.voices import ANOTHER_PERSON, STRAY
from tests.support.shared_data import SHARED


def on_real_voices():
    folder, encoder = SHARED / "data/speech", load_speaker_encoder(*sys.argv[1:])
    entries = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
    truth = {entry["audio_filepath"]: entry["speaker"] for entry in entries if entry["text"]}
    embeddings = {name: encoder.embed_for_naming(*read_audio(folder / name)) for name in truth}
    voices = Voices.load(None)
    voices.learn([embeddings], encoder.threshold, encoder.scale.between(STRAY))
    names = voices.name(embeddings)
    print(f"{len(truth)} clips of {len(set(truth.values()))} people became {len(voices)} voices")
    both = Counter((names[clip], truth[clip]) for clip in truth)
    for side, (measure, labels) in enumerate([("precision", names), ("recall", truth)]):
        sizes = Counter(labels.values())
        share = sum(count**2 / sizes[pair[side]] for pair, count in both.items()) / len(truth)
        print(f"B-cubed {measure}: {share:.3f}")
    with_wrong_labels(embeddings, truth, encoder.scale.between(ANOTHER_PERSON))


def with_wrong_labels(embeddings, truth, least):
    """One clip in twenty is given to someone else."""
    chance, people, given = np.random.default_rng(0), set(truth.values()), dict(truth)
    for clip in chance.choice(list(truth), len(truth) // 20, replace=False):
        given[clip] = chance.choice(sorted(people - {truth[clip]}))
    speakers = NamedSpeakers.load(None)
    speakers.learn(embeddings, given)
    found = Counter()
    for clip, vector in embeddings.items():
        value = speakers.similarity(vector, given[clip])
        verdict = "not judged" if value is None else "flagged" if value < least else "passed"
        found[f"{'right' if given[clip] == truth[clip] else 'wrong'} label, {verdict}"] += 1
    print(dict(found))


def at_scale(clips, people=1000):
    chance = np.random.default_rng(0)
    centres = chance.normal(size=(people, 256))

    def shards():
        for _ in range(clips // 100):
            vectors = centres[chance.integers(people, size=100)] + chance.normal(0, 0.4, (100, 256))
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            yield {str(index): vector for index, vector in enumerate(vectors)}

    started, voices = time.process_time(), Voices.load(None)
    voices.learn(shards(), 0.75)
    took = time.process_time() - started
    print(
        f"{clips:,} random vectors of {people:,} people: {len(voices):,} voices, {took:.1f} core-s"
    )


if __name__ == "__main__":
    on_real_voices()
    at_scale(20_000)
    at_scale(200_000)
