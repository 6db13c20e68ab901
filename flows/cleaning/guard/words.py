"""Whether Whisper hears the words as well after enhancement as before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from configs.guard import GuardSettings
from enhancer.judges import vad
from enhancer.judges.asr.recogniser import Recogniser
from enhancer.judges.asr.transcript import Transcript
from enhancer.judges.text.normalise import primary_language
from enhancer.metrics.error_rates import mismatch, spoken_errors
from flows.cleaning.guard.pair import ABSTAINED, Finding, Pair

UNREADABLE = 0.5  # A CER above this says more of Whisper, or of the transcript, than of the audio.
CONFIDENT = -0.6  # The mean log-probability of a reading that can stand in for a transcript.
SHORTEST = 0.8  # Seconds of speech. Whisper gets one lone word in three wrong.
FEWEST_EDITS = 3  # Fewer are a matter of spelling.
LEAST_FALL = 5.0  # Nats, of the words' likelihood. Less tips only what was a close call already.


@dataclass
class _Case:
    pair: Pair
    speech: np.ndarray
    language: str
    before: Transcript | None = None
    after: Transcript | None = None
    finding: Finding = ABSTAINED


def check_words(
    recogniser: Recogniser,
    pairs: Sequence[Pair],
    speech: Sequence[np.ndarray],
    settings: GuardSettings,
) -> list[Finding]:
    cases = [_Case(pair, heard, pair.language) for pair, heard in zip(pairs, speech, strict=True)]

    def read(some: list[_Case], side: str) -> list[tuple[_Case, Transcript]]:
        clips = [(getattr(case.pair, side), case.pair.rate) for case in some]
        languages = [case.language for case in some]
        readings = recogniser.read(clips, languages, speech=[case.speech for case in some])
        return list(zip(some, readings, strict=True))

    known = [case for case in cases if _can_be_read(case, recogniser)]
    # An enhanced clip that says its transcript has lost nothing, however the original reads.
    unheard = [case for case in known if case.pair.text and case.pair.heard is None]
    for case, after in read(unheard, "enhanced"):
        if _says(case.pair.text or "", after, settings.max_cer_rise):
            case.finding = Finding("passed")
        elif after.language == case.language:  # Else it is read again, in the original's.
            case.after = after
    doubted = [case for case in known if case.finding is ABSTAINED]
    for case in doubted:
        if case.pair.heard is not None:
            given = Transcript(case.pair.heard, case.language, 0.0)
            case.before = recogniser.reading_of(case.pair.original) or given
    for case, before in read([case for case in doubted if not case.before], "original"):
        case.before = before
    readable = [case for case in doubted if _reference(case)]
    for case in readable:
        assert case.before
        case.language = case.before.language
    for case, after in read([case for case in readable if not case.after], "enhanced"):
        case.after = after
    for case in readable:
        case.finding = _compare(case, recogniser, settings)
    return [case.finding for case in cases]


def _says(text: str, reading: Transcript, limit: float) -> bool:
    if mismatch(text, reading.text, reading.language) is None:
        return False
    errors = spoken_errors(text, reading.text, reading.language)
    return errors.rate <= (UNREADABLE if errors.edits < FEWEST_EDITS else limit)


def _reference(case: _Case) -> str:
    """The transcript, or else the reading of the original, or nothing."""
    text, before = case.pair.text, case.before
    assert before
    rate = mismatch(text, before.text, before.language) if text else None
    if text and rate is not None and rate <= UNREADABLE:
        return text
    return before.text if before.confidence >= CONFIDENT else ""


def _compare(case: _Case, recogniser: Recogniser, settings: GuardSettings) -> Finding:
    pair, before, after, reference = case.pair, case.before, case.after, _reference(case)
    assert before and after
    old, new = (spoken_errors(reference, t.text, case.language) for t in (before, after))
    if reference == pair.text:
        against, limit = "the transcript", settings.max_cer_rise
    else:
        # The original's reading has its own mistakes, which a clearer clip may put right.
        clearer = after.confidence > before.confidence
        against, limit = "the original", UNREADABLE if clearer else settings.max_cer_change
    is_worse = new.edits - old.edits >= FEWEST_EDITS and new.rate - old.rate > limit
    return Finding.of(
        is_worse and _became_unlikely(reference, case, recogniser),
        f"words_changed: CER against {against} rose from {old.rate:.0%} to {new.rate:.0%}",
    )


def _became_unlikely(reference: str, case: _Case, recogniser: Recogniser) -> bool:
    """What is too long to be scored whole is judged by its readings alone."""
    before, after = (
        recogniser.score(waveform, case.pair.rate, reference, case.language)
        for waveform in (case.pair.original, case.pair.enhanced)
    )
    fall = before.log_probabilities.sum() - after.log_probabilities.sum()
    return not before.is_whole or bool(fall > LEAST_FALL)


def _can_be_read(case: _Case, recogniser: Recogniser) -> bool:
    seconds = vad.seconds_of_speech(case.speech)
    unnamed = primary_language(case.language) == "und"
    return seconds >= SHORTEST and (unnamed or recogniser.knows(case.language))
