"""Whether a transcript that the recogniser read otherwise is wrong, or the recogniser weak.

The recogniser is made to write the transcript twice: with the audio, and with silence. The audio
makes the words that are said far likelier, even where it is too poor to read them from. It does
nothing for other words. What a text owes to its spelling or its rare words cancels out.
"""

from typing import Literal

import numpy as np

from enhancer.judges.asr.recogniser import Recogniser
from enhancer.judges.asr.transcript import Likelihood, Transcript
from enhancer.judges.asr.windows import RATE

Agreement = Literal["fits", "differs", "cannot tell"]

# Gains are in nats. A script of several tokens a letter gains little with each, but much in all.
_GAIN, _FAINT_GAIN, _TOTAL_GAIN = 0.8, 0.4, 12.0
_DEAF_GAIN, _DEAF_TOKENS = 0.3, 20  # Either way. It has the language's name, and not its letters.
_SHORTFALL, _SHORTFALL_A_TOKEN = 7.0, 0.06  # Of any stretch, against half the text's mean gain.
_ENDS = -5.0  # The log-probability of the end, under which the speech goes on after the text.
_SURE, _FLUENT, _LEGIBLE = -0.25, -0.5, -1.0  # Confidence of a reading.
_PLAIN_GAIN = 2.5
_OTHER_SCRIPT = 0.75  # A CER that may come of spelling alone, as in Serbian.
_LONGER, _LONGER_LETTERS = 1.6, 6
_SILENCE = np.zeros(RATE // 10, np.float32)


def agreement(
    recogniser: Recogniser,
    audio: tuple[np.ndarray, int],
    text: str,
    reading: Transcript,
    cer: float,
) -> Agreement:
    if reading.confidence > _SURE and cer < _OTHER_SCRIPT:
        return "differs"
    heard, gains = _gains(recogniser, audio, text, reading.language)
    if len(gains) >= _DEAF_TOKENS and np.abs(gains).mean() < _DEAF_GAIN:
        return "cannot tell"
    gain = gains.mean()
    is_said = gain >= _GAIN or (gain >= _FAINT_GAIN and gains.sum() >= _TOTAL_GAIN)
    all_is_said = _largest_sum(gain / 2 - gains) < _SHORTFALL + _SHORTFALL_A_TOKEN * len(gains)
    goes_on = heard.is_whole and heard.log_probabilities[-1] < _ENDS
    is_longer = len(reading.text) > _LONGER * len(text) + _LONGER_LETTERS
    more_is_said = goes_on or (is_longer and reading.confidence > _LEGIBLE)
    return "fits" if is_said and all_is_said and not more_is_said else "differs"


def is_plainly_said(
    recogniser: Recogniser, audio: tuple[np.ndarray, int], reading: Transcript
) -> bool:
    """What Whisper makes up for speech that it cannot follow is fluent, but owes it little."""
    if reading.confidence <= _FLUENT:
        return False
    return bool(_gains(recogniser, audio, reading.text, reading.language)[1].mean() >= _PLAIN_GAIN)


def _gains(
    recogniser: Recogniser, audio: tuple[np.ndarray, int], text: str, language: str
) -> tuple[Likelihood, np.ndarray]:
    heard = recogniser.score(*audio, text, language)
    unheard = recogniser.score(_SILENCE, RATE, text, language).log_probabilities
    return heard, heard.log_probabilities - unheard[: len(heard.log_probabilities)]


def _largest_sum(values: np.ndarray) -> float:
    """Of any unbroken stretch."""
    sums = np.cumsum([0, *values])
    return float((sums - np.minimum.accumulate(sums)).max())
