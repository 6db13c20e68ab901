"""Scripts that need several tokens a letter, and fine-tunes as people save them."""

import json

import numpy as np
import pytest
import torch

from configs.judges import RecogniserSettings
from enhancer.judges import vad
from enhancer.judges.asr import whisper
from enhancer.judges.asr.recogniser import Recogniser, fetch_recogniser
from enhancer.judges.pretrained import ModelUnavailable
from enhancer.metrics.error_rates import cer

RATE = 16000
LETTERS_PER_SECOND = 16
# The first letter of each script's block. No small Whisper knows these languages.
SCRIPTS = {"te": 0x0C15, "bn": 0x0995, "ml": 0x0D15, "ka": 0x10D0, "gu": 0x0A95, "my": 0x1000}
MORE_SCRIPTS = {"am": 0x1200, "km": 0x1780, "bo": 0x0F49}


def words(first_letter, seconds):
    letters = np.random.default_rng(0).integers(18, size=int(LETTERS_PER_SECOND * seconds))
    text = "".join(chr(first_letter + int(letter)) for letter in letters)
    return "".join(f" {text[start : start + 6]}" for start in range(0, len(text), 6))


@pytest.fixture
def dictate(recogniser, monkeypatch):
    """The real loop and tokenizer, with a decoder that writes `text_for(seconds)` of a window."""
    model = recogniser._whisper

    def dictate(text_for):
        def encode(audio, exact):
            return whisper.Encoded(torch.zeros(1, 1, 1), None, len(audio))

        class Dictation:
            def __init__(self, _, heard, length):
                self.position, self.length = 0, min(length, 448)
                self.budget = whisper._budget(heard.samples)
                self.frames = heard.samples // whisper.STATE
                self.tokens = model.tokens_of(text_for(heard.samples / RATE))

            def timing_attention(self, heads, start):
                return torch.rand(1, self.position - start, self.frames)

        def step(streams, tokens):
            logits = torch.zeros(len(streams), 1, 51865)
            for row, stream in zip(logits, streams, strict=True):
                stream.position += 1
                assert stream.position <= stream.length
                at = max(0, stream.position - 4)
                row[0, stream.tokens[at] if at < len(stream.tokens) else model.end] = 50
            return logits

        monkeypatch.setattr(whisper, "_Stream", Dictation)
        monkeypatch.setattr(model, "_step", step)
        monkeypatch.setattr(model, "encode", encode)

    return dictate


def read(recogniser, seconds, language):
    audio = np.full(seconds * RATE, 0.1, np.float32)
    speech = np.ones(len(audio) // vad.FRAME, np.float32)
    speech[len(speech) // 2 - 4 : len(speech) // 2 + 5] = 0
    return recogniser.read([(audio, RATE)], language, speech=[speech])[0]


@pytest.mark.parametrize(("language", "letter"), (SCRIPTS | MORE_SCRIPTS).items())
def test_a_script_of_several_tokens_a_letter_is_read_whole(recogniser, dictate, language, letter):
    text = words(letter, 6)
    assert len(recogniser._whisper.tokenizer(text).input_ids) > 16 + 25 * 6
    dictate(lambda _: text)
    assert read(recogniser, 6, language).text == text.strip()


def test_text_that_overflows_the_decoder_is_read_in_halves(recogniser, dictate):
    dictate(lambda seconds: words(SCRIPTS["te"], seconds))
    heard = read(recogniser, 28, "te")
    assert heard.rejected is None
    assert len(heard.text.replace(" ", "")) == pytest.approx(28 * LETTERS_PER_SECOND, abs=6)


@pytest.mark.parametrize("seconds", [2, 12])
def test_more_text_than_anyone_could_say_is_still_rejected(recogniser, dictate, seconds):
    dictate(lambda _: words(SCRIPTS["te"], 60))
    assert read(recogniser, seconds, "te").rejected == "the recogniser repeated itself"


def test_the_tails_of_letters_are_those_of_transformers(recogniser):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    spelt = {letter: byte for byte, letter in bytes_to_unicode().items()}
    assert whisper._letter_tails(spelt) == set(range(0x80, 0xC0))


def fine_tune(recogniser, folder, without=(), generation=None):
    for path in fetch_recogniser(recogniser.settings).iterdir():
        if not any(path.match(pattern) for pattern in (*without, "generation_config.json")):
            (folder / path.name).symlink_to(path.resolve())
    if generation is not None:
        (folder / "generation_config.json").write_text(json.dumps(generation))
    return Recogniser(RecogniserSettings(model=str(folder)), "cpu")


@pytest.mark.parametrize(
    "generation",
    [None, {"max_length": 448, "suppress_tokens": []}, {"alignment_heads": [[25, 6], [2, 2]]}],
    ids=["none", "from before it named languages", "a larger teacher's"],
)
def test_a_fine_tune_keeps_its_languages(recogniser, sentences, tmp_path, generation):
    tuned = fine_tune(recogniser, tmp_path, generation=generation)
    stated = fetch_recogniser(recogniser.settings) / "generation_config.json"
    expected = json.loads(stated.read_text())["lang_to_id"]
    assert {f"<|{code}|>": n for code, n in tuned._whisper.language_tokens.items()} == expected
    (heard,) = tuned.read([(sentences[0][0], RATE)])
    assert heard.language == "en" and cer(sentences[0][1], heard.text, "en") < 0.1


def test_a_trainers_checkpoint_without_its_tokenizer_is_named(recogniser, tmp_path):
    with pytest.raises(ModelUnavailable, match="tokenizer"):
        fine_tune(recogniser, tmp_path, without=["*token*", "vocab.json", "merges.txt"])
