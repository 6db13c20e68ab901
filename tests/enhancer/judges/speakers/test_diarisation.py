import numpy as np

from enhancer.judges.speakers import diarisation, stretches
from enhancer.judges.speakers.activity import FRAME, HOP_FRAMES, TurnModel
from enhancer.judges.speakers.diarisation import join_into_turns
from enhancer.judges.speakers.encoder import Scale, SpeakerEncoder
from enhancer.judges.speakers.stretches import Stretch, find_stretches

RATE = 16000
SCALE = Scale(0.5, 0.1, 1.7, 0.555)


def said_by(people):
    """A second each, with no sign of a change from the turn model. None is an overlap."""
    chance = np.random.default_rng(0)
    voices = chance.normal(size=(9, 192))
    for second, person in enumerate(people):
        if person is None:
            yield Stretch(second, second + 1)
        else:
            vector = voices[person] + chance.normal(size=192) * SCALE.blur**0.5
            yield Stretch(second, second + 1, vector / np.linalg.norm(vector), 0.0, 1.0)


def test_embeddings_find_the_changes_that_the_turn_model_missed_and_a_stranger_is_nobody():
    people = [*[0] * 9, 1, *[0] * 4, None, *[1] * 8, 2, *[1] * 3]
    turns = join_into_turns(said_by(people), SCALE)
    assert [turn.end for turn in turns] == [9, 10, 14, 15, 23, 24, 27]
    host, guest = turns[0].voice, turns[1].voice
    assert len({host, guest, None}) == 3
    assert [turn.voice for turn in turns] == [host, guest, host, None, guest, None, guest]


def test_a_long_recording_is_labelled_in_parts_and_loses_no_change(monkeypatch):
    monkeypatch.setattr(diarisation, "_AT_ONCE", 80)
    turns = join_into_turns(said_by([n // 7 % 3 for n in range(280)]), SCALE)
    assert {turn.end for turn in turns} >= set(range(7, 281, 7))
    assert len(turns) < 48
    assert None not in {turn.voice for turn in turns}


def test_nothing_and_one_word_are_diarised_too():
    assert join_into_turns([], SCALE) == []
    assert [(turn.start, turn.end) for turn in join_into_turns(said_by([0]), SCALE)] == [(0, 1)]


def test_stretches_keep_their_times_across_chunks(sentences, monkeypatch):
    monkeypatch.setattr(stretches, "_CHUNK", 2 * HOP_FRAMES)
    speech, lead = sentences[0][0], 4 * HOP_FRAMES * FRAME - RATE
    first, last = (lead + np.flatnonzero(np.abs(speech) > 0.03 * speech.max())[[0, -1]]) / RATE
    audio = np.pad(speech, (lead, RATE))
    encoder = SpeakerEncoder("ones", SCALE, lambda _: np.ones(4))
    found = list(find_stretches(np.array_split(audio, 7), TurnModel(), encoder))
    assert np.allclose([found[0].start, found[-1].end], [first, last], atol=0.15)
    assert 0.9 < sum(one.end - one.start for one in found) / (last - first) < 1.1
