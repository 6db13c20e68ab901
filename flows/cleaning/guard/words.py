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


@dataclass
class _Case:
    pair: Pair
    speech: np.ndarray
    language: str
    reference: str = ""  # The transcript, or else the reading of the original.
    finding: Finding = ABSTAINED


def check_words(
    recogniser: Recogniser,
    pairs: Sequence[Pair],
    speech: Sequence[np.ndarray],
    settings: GuardSettings,
) -> list[Finding]:
    cases = [_Case(pair, heard, pair.language) for pair, heard in zip(pairs, speech, strict=True)]

    def read(some: list[_Case], side: str) -> list[Transcript]:
        clips = [(getattr(case.pair, side), case.pair.rate) for case in some]
        languages = [case.language for case in some]
        return recogniser.read(clips, languages, speech=[case.speech for case in some])

    known = [case for case in cases if _can_be_read(case, recogniser)]
    unheard = [case for case in known if case.pair.heard is None]
    fresh = dict(zip(map(id, unheard), read(unheard, "original"), strict=True))
    readable = []
    for case in known:
        before = fresh.get(id(case)) or Transcript(case.pair.heard or "", case.language, 0.0)
        case.language = before.language
        if case.pair.text and _agrees(case.pair.text, before):
            case.reference = case.pair.text
        elif before.confidence >= CONFIDENT:
            case.reference = before.text
        if case.reference:
            readable.append((case, before))
    afters = read([case for case, _ in readable], "enhanced")
    for (case, before), after in zip(readable, afters, strict=True):
        case.finding = _compare(case, before, after, settings)
    # Whisper's slips vary with a clip's neighbours in the window. Harm is heard both times.
    suspects = [case for case in cases if case.finding.status == "failed"]
    for case, *readings in zip(
        suspects, read(suspects, "original"), read(suspects, "enhanced"), strict=True
    ):
        case.finding = _compare(case, readings[0], readings[1], settings)
    return [case.finding for case in cases]


def _compare(
    case: _Case, before: Transcript, after: Transcript, settings: GuardSettings
) -> Finding:
    old, new = (spoken_errors(case.reference, t.text, case.language) for t in (before, after))
    if case.reference == case.pair.text:
        against, limit = "the transcript", settings.max_cer_rise
    else:
        # The original's reading has its own mistakes, which a clearer clip may put right.
        clearer = after.confidence > before.confidence
        against, limit = "the original", UNREADABLE if clearer else settings.max_cer_change
    return Finding.of(
        new.edits - old.edits >= FEWEST_EDITS and new.rate - old.rate > limit,
        f"words_changed: CER against {against} rose from {old.rate:.0%} to {new.rate:.0%}",
    )


def _agrees(text: str, reading: Transcript) -> bool:
    rate = mismatch(text, reading.text, reading.language)
    return rate is not None and rate <= UNREADABLE


def _can_be_read(case: _Case, recogniser: Recogniser) -> bool:
    seconds = vad.seconds_of_speech(case.speech)
    unnamed = primary_language(case.language) == "und"
    return seconds >= SHORTEST and (unnamed or recogniser.knows(case.language))
