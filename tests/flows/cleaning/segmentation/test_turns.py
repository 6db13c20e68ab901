"""Cutting at changes of speaker: with made-up turns, and with the real models."""

import numpy as np
import pytest
import soundfile

from catalogs.clip import AudioRef, Clip
from configs.shaping import SegmentSettings
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.judges.speakers.activity import TurnModel
from enhancer.judges.speakers.diarisation import Diariser, Turn
from enhancer.judges.speakers.encoder import load_speaker_encoder
from flows.cleaning.segmentation.grouping import Mark, Span, group
from flows.cleaning.segmentation.phrases import Phrase
from flows.cleaning.segmentation.segmenter import Segmenter
from flows.cleaning.segmentation.sentences import mark_phrases
from flows.cleaning.segmentation.turns import NO_CUT, OVERLAP, Turns
from tests.flows.cleaning.segmentation.test_segmenter import RATE, SPEECH, TEXTS, never


def phrase(start, end, dips=()):
    audio = np.random.default_rng(0).normal(size=round((end - start + 0.3) * RATE))
    for dip in dips:
        at = round((dip - start + 0.15) * RATE)
        audio[at - 400 : at + 400] = 0
    return Phrase(start, end, 0.15), audio


def marked(turns, phrases):
    turns = Turns([Turn(*turn) for turn in turns])
    parts = list(turns.split(phrases))
    assert sum(len(audio) for _, audio in parts) == sum(len(audio) for _, audio in phrases)
    spans = turns.mark(Span(part.start, part.end) for part, _ in parts)
    return [(round(s.start, 1), round(s.end, 1), s.problem or s.mark) for s in spans]


def test_a_change_without_a_pause_is_cut_at_the_nearest_dip():
    found = marked([(1, 3, 0), (3, 6, 1)], [phrase(1, 6, dips=[2.0, 3.1])])
    assert found == [(1, 3.1, Mark.BREAK), (3.1, 6, None)]


def test_an_overlap_is_cut_out_between_words_and_leaves_no_scrap():
    turns = [(1, 3, 0), (3, 4, None), (4, 6, 0), (6, 6.5, None), (6.5, 6.9, 0)]
    found = marked(turns, [phrase(1, 6.9, dips=[2.7, 4.3, 5.8])])
    assert found == [
        (1, 2.7, Mark.BREAK),
        (2.7, 4.3, OVERLAP),
        (4.3, 5.8, Mark.BREAK),
        (5.8, 6.9, OVERLAP),
    ]


def test_a_laugh_that_the_vad_passes_over_parts_the_phrases_around_it():
    found = marked([(1, 3, 0), (3.1, 3.4, 1), (3.5, 6, 0)], [phrase(1, 3), phrase(3.5, 6)])
    assert found == [(1, 3, Mark.BREAK), (3.1, 3.4, OVERLAP), (3.5, 6, None)]


def test_words_that_cannot_be_parted_between_two_voices_are_dropped():
    turns = Turns([Turn(1, 3, 0), Turn(3.2, 6, 1)])
    list(turns.split([phrase(1, 3), phrase(3.2, 6)]))
    assert [span.problem for span in turns.mark([Span(1, 6, words=range(9))])] == [NO_CUT]


def test_punctuation_and_not_the_length_of_a_pause_ends_a_clip():
    phrases = [Phrase(0, 2), Phrase(2.9, 5), Phrase(5.2, 8), Phrase(8.2, 10), Phrase(11, 14)]
    texts = ["We went to see Dr.", "Jones at home.", "She was out,", "so we left", ""]
    clips = group(mark_phrases(phrases, texts, "en"), SegmentSettings())
    assert [(run[0].start, run[-1].end) for run in clips] == [(0, 5), (5.2, 10), (11, 14)]


@pytest.fixture(scope="module")
def diariser(campplus_file):
    return Diariser(TurnModel(), load_speaker_encoder(str(campplus_file)))


def talk(path, gaps):
    """The two voices take turns. Returns each sentence's start and end."""
    audio, spans, at = np.zeros(40 * RATE, np.float32), [], 0
    for sentence, gap in zip(SPEECH, gaps, strict=False):
        at += round(gap * RATE)
        audio[at : at + len(sentence)] += sentence * 0.05 / sentence.std()
        spans.append((at / RATE, (at := at + len(sentence)) / RATE))
    soundfile.write(path, audio[: at + RATE], RATE)
    return np.array(spans)


def shares(path, spans, segmenter, **labels):
    """The clips that are kept, and the seconds of each sentence in each."""
    clips = [
        c for c in segmenter.cut(Clip("a", AudioRef(str(path)), "a", **labels)) if not c.problem
    ]
    starts, lengths = np.array([(c.audio.offset, c.audio.duration) for c in clips]).T[:, :, None]
    return clips, (
        np.minimum(starts + lengths, spans[:, 1]) - np.maximum(starts, spans[:, 0])
    ).clip(0)


def test_no_clip_holds_two_voices_however_short_the_gap(tmp_path, diariser):
    spans = talk(tmp_path / "a.wav", [0.3, 0.02, 0.1, -1.0, 0.05, 0.3])
    segmenter = Segmenter(SegmentSettings(above=10), never, diariser=lambda: diariser)
    _, seconds = shares(tmp_path / "a.wav", spans, segmenter)
    assert np.sort(seconds)[:, -2].max() < 0.2
    assert seconds.sum() > 0.8 * (np.ptp(spans, axis=1).sum() - 2)


def test_the_text_follows_the_cut(tmp_path, diariser, recogniser):
    spans = talk(tmp_path / "a.wav", [0.3, 0.05, 0.05, 0.05])
    segmenter = Segmenter(SegmentSettings(above=5), lambda: recogniser, diariser=lambda: diariser)
    texts = [text.lower().rstrip(".?!") for text in TEXTS[:4]]
    clips, _ = shares(tmp_path / "a.wav", spans, segmenter, text=" ".join(texts), language="en")
    assert [clip.text for clip in clips] == texts


def test_a_turn_model_that_is_missing_or_of_another_kind_is_named(tmp_path, campplus_file):
    with pytest.raises(ModelUnavailable, match="neither pyannote nor a file"):
        TurnModel(str(tmp_path / "absent.onnx"))
    with pytest.raises(ModelUnavailable, match="not an export of pyannote"):
        TurnModel(str(campplus_file))
