"""The word check and its columns, with a real Whisper."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr

from catalogs.clip import AudioRef
from configs.cleaning import CleanSettings
from configs.guard import GuardSettings
from enhancer.judges import vad
from flows.cleaning.guard.words import check_words
from flows.cleaning.models import RECOGNISER
from flows.cleaning.step import AudioClip
from flows.cleaning.steps.filter import drop_reason
from flows.cleaning.steps.guard import pair_of
from flows.cleaning.steps.hear import Hear
from flows.cleaning.steps.note_reading import NoteReading
from flows.cleaning.steps.verbalise import Verbalise

RATE = 16000
SETTINGS = CleanSettings(filters={"max_mismatch": 0.3})


def clip_of(waveform, text, language="en", audio=None):
    sound = {"waveform": waveform, "original": waveform, "sample_rate": RATE, "original_rate": RATE}
    return AudioClip("a", audio or AudioRef("a"), "", text, language=language, **sound)


def reasons(recogniser, clips):
    Hear(SETTINGS).run(clips, {RECOGNISER: recogniser})
    return [clip.problem or drop_reason(SETTINGS.filters, clip) for clip in clips]


def test_a_voice_that_whisper_reads_badly_is_kept_with_its_own_text_only(recogniser, sentences):
    (speech, text), (_, other) = sentences[2], sentences[3]
    high = soxr.resample(speech, RATE, RATE / 1.55)
    high += np.random.default_rng(0).normal(0, high.std() / 2, len(high)).astype(np.float32)
    words = text.split()
    texts = [text, other, " ".join(words[: len(words) // 2]), f"{text} {other}"]
    clips = [clip_of(high, one) for one in texts]
    kept, *dropped = reasons(recogniser, clips)
    assert kept is None and clips[0].columns["cer"] > 0.3
    for reason in dropped:
        assert reason.startswith("text_mismatch") and clips[0].columns["heard"] in reason


def test_gross_faults_are_found_in_a_language_that_whisper_lacks(recogniser, sentences):
    speech, twi = sentences[0][0], "Ahoɔden bɛn na wonya fi aduaba yi di mu?"
    foreign = speech[::-1].copy()
    hiss = np.random.default_rng(0).normal(0, 0.05, 3 * RATE).astype(np.float32)
    cases = [(foreign, twi), (hiss, twi), (speech, twi), (foreign, twi * 9), (foreign, "Da.")]
    clips = [clip_of(*case, "tw") for case in cases]
    kept, silent, english, too_long, too_short = reasons(recogniser, clips)
    assert kept is None and clips[0].columns["cer"] is None
    assert silent == "text_mismatch: no speech was found"
    assert "in the language en" in english and clips[2].columns["heard_language"] == "en"
    assert "letters for" in too_long and "letters for" in too_short


def test_a_dialect_that_reads_as_its_neighbour_is_kept(recogniser, sentences):
    speech, text = sentences[0]
    assert reasons(recogniser, [clip_of(speech, text.replace("o", "ae"), "sco")]) == [None]


@pytest.mark.parametrize("at", [0, 3])
def test_a_few_words_take_the_language_of_their_recording(recogniser, sentences, tmp_path, at):
    parts = [speech for speech, _ in sentences[:4]]
    soundfile.write(tmp_path / "a.wav", np.concatenate(parts), RATE)
    span = AudioRef(
        str(tmp_path / "a.wav"), sum(map(len, parts[:at])) / RATE, len(parts[at]) / RATE
    )

    class Doubtful:
        detect_language = recogniser.detect_language

        def read(self, clips, languages):
            (reading,) = recogniser.read(clips, languages)
            stray = replace(reading, language="cy", detected="cy", detected_probability=0.4)
            return [stray if languages == ["und"] else reading]

    clip = clip_of(parts[at], None, "und", span)
    Hear(CleanSettings(transcribe=True)).run([clip], {RECOGNISER: Doubtful()})
    assert clip.language == "en"


def test_the_guards_reading_is_stored_and_no_other_is_made(recogniser, sentences):
    read, unread = clips = [clip_of(speech.copy(), text) for speech, text in sentences[:2]]
    read.enhanced = read.original / 2
    speech = vad.speech_probabilities(read.original, RATE)
    check_words(recogniser, [pair_of(read)], [speech], GuardSettings())
    NoteReading(SETTINGS).run(clips, {RECOGNISER: recogniser})
    assert read.columns["heard_language"] == "en" and read.columns["cer"] < 0.1
    assert read.columns["heard"] and not unread.columns


def test_numerals_are_written_as_they_were_said(recogniser, sentences):
    speech, text = next(sentence for sentence in sentences if "nine" in sentence[1])
    heard, unheard = (clip_of(speech, text.replace("nine", "9:00")) for _ in range(2))
    heard.columns["text_origin"] = unheard.columns["text_origin"] = "machine"
    Verbalise(SETTINGS).run([heard], {RECOGNISER: recogniser})
    Verbalise(CleanSettings(guard={"mode": "signal"})).run([unheard], {})
    assert (heard.columns["text_spoken"], unheard.columns["text_spoken"]) == (text, None)


def test_a_corpus_keeps_its_own_normalised_text():
    own, cut = (clip_of(np.zeros(1), "Call 555-1234.") for _ in range(2))
    own.columns["normalized_text"] = said = "Call five five five, twelve thirty-four."
    cut.columns["normalized_text"] = f"This is the whole recording's text. {said}"
    Verbalise(CleanSettings(guard={"mode": "signal"})).run([own, cut], {})
    assert (own.columns["text_spoken"], cut.columns["text_spoken"]) == (said, None)
