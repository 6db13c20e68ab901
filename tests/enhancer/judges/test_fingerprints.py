import numpy as np
import pytest
import soundfile

from enhancer.judges.fingerprints import FINGERPRINT, SIZE, fingerprint, first_copies
from tests.support.copies import KINDS, copy_of
from tests.support.shared_data import shared
from tests.support.speech import clean_clips

RATE = 16_000


def matched(clips):
    prints = b"".join(fingerprint(*clip) for clip in clips)
    return first_copies(np.frombuffer(prints, FINGERPRINT)).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_names_its_original(kind):
    rng, clips = np.random.default_rng(0), [clip[:2] for clip in clean_clips()[:4]]
    assert matched(clips + [copy_of(rng, *clip, kind) for clip in clips]) == [0, 1, 2, 3] * 2


def test_a_clip_that_shares_only_its_start_is_no_copy():
    (first, rate, _), (second, *_) = clean_clips()[:2]
    cut = len(first) * 3 // 4
    spliced = np.append(first[:cut], second[rate // 2 :][: len(first) - cut])
    assert matched([(first, rate), (spliced, rate), (first[:cut], rate)]) == [0, 1, 2]


def test_takes_of_one_word_by_one_person_are_no_copies():
    takes = sorted(shared("data/digits").glob("jackson/1_*.flac"))
    assert matched(soundfile.read(path, dtype="float32") for path in takes) == list(range(50))


def test_what_is_like_any_other_clip_has_no_fingerprint():
    time = np.arange(2 * RATE, dtype=np.float32) / RATE
    speech, rate, _ = clean_clips()[0]
    silence, offset, click = 0 * time, 0 * time + 0.1, np.float32(time == 1)
    for waveform in (silence, offset, click, np.sin(2 * np.pi * 400 * time), time[:0]):
        assert fingerprint(waveform, RATE) is None
    assert fingerprint(speech[rate : rate + rate // 10], rate) is None


def test_every_copy_names_the_first_and_later_clips_change_nothing():
    rng, prints = np.random.default_rng(0), np.zeros(3000, FINGERPRINT)
    truth = np.where(rng.random(3000) < 0.5, np.arange(3000), rng.integers(5, size=3000))
    truth[:5] = range(5)
    prints["vector"] = rng.normal(0, 30, (3000, SIZE)).clip(-120, 120)[truth]
    prints["vector"] += rng.integers(-3, 4, (3000, SIZE), np.int8)
    assert (first_copies(prints) == truth).all()
    assert (first_copies(prints[:1000]) == truth[:1000]).all()
    assert len(first_copies(prints[:0])) == 0
