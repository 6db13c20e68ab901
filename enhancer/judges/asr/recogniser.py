"""What is said in a clip, by Whisper."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from catalogs.audio.resample import resample
from configs.judges import RecogniserSettings
from enhancer.judges import vad
from enhancer.judges.asr.transcript import Transcript, Word
from enhancer.judges.asr.windows import (
    GAP,
    RATE,
    Piece,
    cut_to_fit,
    halve,
    in_doubt,
    pack_windows,
    share_out,
)
from enhancer.judges.pretrained import fetch_pretrained
from enhancer.judges.text.normalise import primary_language, split_words

if TYPE_CHECKING:
    from enhancer.judges.asr.whisper import Decoded

LANGUAGE_SAMPLE = 8 * RATE
SURELY_FITS = 4 * RATE  # Whatever the script, no speaker fills Whisper's 448 tokens in this time.
# Whisper's own test for silence: it expected no speech, and is unsure of what it wrote.
NO_SPEECH, UNSURE = 0.6, -1.0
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

    def knows(self, language: str) -> bool:
        return self._code(language) is not None

    def read(
        self,
        clips: Sequence[tuple[np.ndarray, int]],
        languages: str | Sequence[str | None] | None = None,
        pack: bool = True,
        timed: bool = False,
        vocabulary: Sequence[str] | None = None,
        speech: Sequence[np.ndarray] | None = None,
    ) -> list[Transcript]:
        """Each clip's language is forced where Whisper knows it, and detected elsewhere.

        Without `pack`, a clip's text owes nothing to its neighbours. `vocabulary` allows only
        those words. `speech` is the VAD's output for each clip, if the caller has it already.
        """
        if languages is None or isinstance(languages, str):
            languages = [languages] * len(clips)
        speech = speech or [vad.speech_probabilities(*clip) for clip in clips]
        cut = [
            list(cut_to_fit(resample(*clip, RATE), probabilities, self._code(language)))
            for clip, probabilities, language in zip(clips, speech, languages, strict=True)
        ]
        pieces = [piece for clip in cut for piece in clip if not piece.rejected]
        if pack:
            self._detect_languages([piece for piece in pieces if not piece.language])
            windows = pack_windows(pieces)
            self._read_windows([window for window in windows if len(window) > 1], vocabulary)
            pieces = [piece for window in windows for piece in in_doubt(window)]
        while pieces:
            self._read_windows([[piece] for piece in pieces], vocabulary)
            pieces = [half for clip in cut for half in _halve_overflowing(clip)]
        return [
            _join(clip, language if self._code(language) else None, timed)
            for clip, language in zip(cut, languages, strict=True)
        ]

    def _code(self, language: str | None) -> str | None:
        code = primary_language(language or "und")
        code = ALIASES.get(code, code)
        return code if code in self._whisper.languages else None

    def _detect_languages(self, pieces: list[Piece]) -> None:
        """A few words of Dutch can pass for Afrikaans, so the other clips settle a close call."""
        if not pieces:
            return
        whisper, heads = self._whisper, [piece.audio[:LANGUAGE_SAMPLE] for piece in pieces]
        states = (whisper.encode(head, LANGUAGE_SAMPLE + 2 * RATE) for head in heads)
        odds = np.stack([whisper.language_probabilities(heard) for heard in states])
        for piece, index in zip(pieces, (odds * odds.mean(0)).argmax(1), strict=True):
            piece.language = whisper.languages[index]

    def _read_windows(self, windows: list[list[Piece]], vocabulary: Sequence[str] | None) -> None:
        import torch

        for first in range(0, len(windows), self.settings.batch_size):
            batch = windows[first : first + self.settings.batch_size]
            audio = [
                np.concatenate([np.pad(piece.audio, (GAP, 0)) for piece in window])[GAP:]
                for window in batch
            ]
            states = [self._whisper.encode(waveform) for waveform in audio]
            languages = [
                window[0].language
                or self._whisper.languages[self._whisper.language_probabilities(heard).argmax()]
                for window, heard in zip(batch, states, strict=True)
            ]
            lengths = [len(waveform) for waveform in audio]
            decoded = self._whisper.decode(torch.cat(states), lengths, languages, vocabulary)
            for window, language, result in zip(batch, languages, decoded, strict=True):
                share_out(list(self._words(result)), window)
                unsure = result.no_speech > NO_SPEECH and np.mean(result.log_probabilities) < UNSURE
                for piece in window:
                    piece.language, piece.rejected = language, None
                    piece.overflows = result.out_of_room and len(piece.audio) > SURELY_FITS
                    if not result.finished:
                        piece.rejected = "the recogniser repeated itself"
                    elif unsure and not vocabulary:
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
    code = next((piece.language for piece in heard if piece.language), "und")
    language = language or {"jw": "jv"}.get(code, code)
    words = [
        replace(word, start=word.start + piece.offset, end=word.end + piece.offset)
        for piece in heard
        for word, _ in piece.words
    ]
    text = "".join(word.text for word in words).strip()
    if not any(letter.isalnum() for letter in text):
        return Transcript("", language, -np.inf, rejected=pieces[0].rejected or "no words")
    scores = [score for piece in heard for _, scores in piece.words for score in scores]
    timings = tuple(replace(word, text=word.text.strip()) for word in words if word.text.strip())
    return Transcript(text, language, float(np.mean(scores)), timings if timed else ())
