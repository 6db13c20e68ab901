"""What is said in a clip, by Whisper."""

import math
import unicodedata
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from catalogs.audio.resample import resample
from configs.judges import RecogniserSettings
from enhancer.judges import vad
from enhancer.judges.asr.transcript import Likelihood, Transcript, Word
from enhancer.judges.asr.windows import (
    LONGEST,
    RATE,
    Piece,
    at_one_level,
    cut_to_fit,
    fit_to_speech,
    halve,
)
from enhancer.judges.pretrained import fetch_pretrained
from enhancer.judges.text.normalise import ANNOTATION, primary_language, split_words

if TYPE_CHECKING:
    from enhancer.judges.asr.whisper import Decoded

SURELY_FITS = 4 * RATE  # Whatever the script, no speaker fills Whisper's 448 tokens in this time.
SURELY_WITHIN = 0.7  # Of the share of a long clip's text that an even pace puts in a window.
# Whisper's own test for silence: it expected no speech, and is unsure of what it wrote.
SILENT, UNSURE = 0.6, -1.0
# Its names for languages, where they are not those of BCP 47.
ALIASES = {"jv": "jw", "nb": "no", "fil": "tl", "cmn": "zh", "iw": "he", "arb": "ar", "pes": "fa"}


def fetch_recogniser(settings: RecogniserSettings) -> Path:
    return fetch_pretrained(settings.model, settings.revision)


class Recogniser:
    def __init__(self, settings: RecogniserSettings | None = None, device: str = "auto") -> None:
        from enhancer.inference.devices import resolve_device
        from enhancer.judges.asr.whisper import Whisper

        self.settings = settings or RecogniserSettings()
        self.name = self.settings.model
        self._whisper = Whisper(fetch_recogniser(self.settings), resolve_device(device))
        self._readings: dict[int, Transcript] = {}

    def knows(self, language: str) -> bool:
        return self._code(language) is not None

    def read(
        self,
        clips: Sequence[tuple[np.ndarray, int]],
        languages: str | Sequence[str | None] | None = None,
        exact: bool = False,
        timed: bool = False,
        vocabulary: Sequence[str] | None = None,
        speech: Sequence[np.ndarray] | None = None,
        in_words: bool = False,
    ) -> list[Transcript]:
        """Each clip's language is forced where Whisper knows it, and detected elsewhere.

        A clip's reading owes nothing to the others. `exact` pads it to 30 s as Whisper's own code
        does, at several times the cost. `vocabulary` allows only those words, and `in_words` no
        digits. `speech` is the VAD's output for each clip, if the caller has it already.
        """
        if languages is None or isinstance(languages, str):
            languages = [languages] * len(clips)
        speech = speech or [vad.speech_probabilities(*clip) for clip in clips]
        cut = [
            list(cut_to_fit(resample(*clip, RATE), probabilities, self._code(language)))
            for clip, probabilities, language in zip(clips, speech, languages, strict=True)
        ]
        pieces = [piece for clip in cut for piece in clip if not piece.rejected]
        while pieces:
            windows = ((self._whisper.encode(p.audio, exact), p.language) for p in pieces)
            decoded = self._whisper.decode(windows, self.settings.batch_size, vocabulary, in_words)
            for piece, result in zip(pieces, decoded, strict=True):
                self._take_in(piece, result, is_held=bool(vocabulary))
            pieces = [half for clip in cut for half in _halve_overflowing(clip)]
        readings = [
            _join(clip, language if self._code(language) else None, timed)
            for clip, language in zip(cut, languages, strict=True)
        ]
        for (waveform, _), reading in zip(clips, readings, strict=True):
            self._readings[id(waveform)] = reading
            weakref.finalize(waveform, self._readings.pop, id(waveform), None)
        return readings

    def reading_of(self, waveform: np.ndarray) -> Transcript | None:
        """The last that was made of this very array. It is kept as long as the array is."""
        return self._readings.get(id(waveform))

    def detect_language(self, waveform: np.ndarray, rate: int) -> str:
        """Of the first 30 s."""
        window = resample(waveform, rate, RATE)[:LONGEST]
        return _bcp47(self._whisper.detect_language(self._whisper.encode(at_one_level(window)))[0])

    def score(self, waveform: np.ndarray, rate: int, text: str, language: str) -> Likelihood:
        """By teacher forcing. Of what is too long for one window, only the start is scored."""
        whisper, audio = self._whisper, resample(waveform, rate, RATE)
        heard = whisper.encode(at_one_level(audio[:LONGEST]))
        code = self._code(language) or whisper.detect_language(heard)[0]
        tokens = [*whisper.tokens_of(_as_whisper_writes(text)), whisper.end]
        share = 1.0 if len(audio) <= LONGEST else SURELY_WITHIN * LONGEST / len(audio)
        count = min(math.ceil(share * len(tokens)), whisper.most_tokens)
        return Likelihood(whisper.force(heard, code, tokens[:count]), count == len(tokens))

    def _code(self, language: str | None) -> str | None:
        code = primary_language(language or "und")
        code = ALIASES.get(code, code)
        return code if code in self._whisper.languages else None

    def _take_in(self, piece: Piece, result: "Decoded", is_held: bool) -> None:
        piece.words = [(fit_to_speech(w, piece.speech), odds) for w, odds in self._words(result)]
        piece.language = result.language
        piece.detected = _bcp47(result.detected), result.detected_probability
        piece.overflows = result.out_of_room and len(piece.audio) > SURELY_FITS
        unsure = result.no_speech > SILENT and np.mean(result.log_probabilities) < UNSURE
        if not result.finished:
            piece.rejected = "the recogniser repeated itself"
        elif unsure and not is_held:
            piece.rejected = "no words could be made out"

    def _words(self, decoded: "Decoded") -> Iterator[tuple[Word, list[float]]]:
        """Each keeps the space before it. Its punctuation, which takes no time, is left untimed."""
        word, begun, first = None, 0, 0
        for last in range(1, len(decoded.tokens) + 1):
            text = self._whisper.tokenizer.backend_tokenizer.decode(decoded.tokens[first:last])
            if text.endswith("\ufffd") and last - first < 8:
                continue  # The token ends inside a character.
            spoken = any(letter.isalnum() for letter in text)
            apart = word and spoken and len(split_words(word.text[-1:] + text[:1])) > 1
            if word and (apart or text.startswith(" ") or word.text.endswith("\u2014")):
                yield word, decoded.log_probabilities[begun:first]
                word = None
            if word is None:
                word, begun = Word(text, decoded.times[first], decoded.times[last]), first
            else:
                word = Word(
                    word.text + text, word.start, decoded.times[last] if spoken else word.end
                )
            first = last
        if word:
            yield word, decoded.log_probabilities[begun:]


def _halve_overflowing(clip: list[Piece]) -> list[Piece]:
    """Put halves in the place of each piece whose text did not fit, and return those to read."""
    unread: list[Piece] = []
    for index in reversed(range(len(clip))):
        if clip[index].overflows:
            clip[index : index + 1] = halves = list(halve(clip[index]))
            unread += [half for half in halves if not half.rejected]
    return unread


def _join(pieces: list[Piece], language: str | None, timed: bool) -> Transcript:
    heard = [piece for piece in pieces if not piece.rejected]
    first = next((piece for piece in (*heard, *pieces) if piece.words), pieces[0])
    language = language or _bcp47(first.language or "und")
    words = [
        replace(word, start=word.start + piece.offset, end=word.end + piece.offset)
        for piece in heard
        for word, _ in piece.words
    ]
    text = "".join(word.text for word in words).strip()
    if not any(letter.isalnum() for letter in text):
        return Transcript("", language, -np.inf, (), first.rejected or "no words", *first.detected)
    scores = [score for piece in heard for _, scores in piece.words for score in scores]
    timings = tuple(replace(word, text=word.text.strip()) for word in words if word.text.strip())
    confidence = float(np.mean(scores))
    return Transcript(text, language, confidence, timings if timed else (), None, *first.detected)


def _bcp47(code: str) -> str:
    return "jv" if code == "jw" else code


def _as_whisper_writes(text: str) -> str:
    text = " ".join(ANNOTATION.sub(" ", unicodedata.normalize("NFC", text)).split())
    text = text.lower() if text.isupper() else text
    return f" {text[:1].upper()}{text[1:]}"
