"""A transcript and a reading of its audio, each in the wording that is nearest to the other."""

import functools
import unicodedata

import regex
from opencc import OpenCC

from enhancer.judges.text.lattice import Wording, nearest, usual
from enhancer.judges.text.normalise import ANNOTATION, normalise, primary_language
from enhancer.judges.text.numerals import wordings
from enhancer.judges.text.phrases import CHINESE

# The codes of the spellers and of CLDR, where a corpus or Whisper has another.
_ALIASES = {"cmn": "zh", "nb": "no", "tl": "fil", "iw": "he", "arb": "ar", "pes": "fa", "jw": "jv"}
# NFKC would make 1½ into 11/2.
_BEFORE_FRACTION = regex.compile(r"(?<=\d)(?=[\u00bc-\u00be\u2150-\u215e])")
_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_ARABIC_SIGNS = str.maketrans("\u066a\u066b\u066c", "%.,")
# Characters that sound alike and that OpenCC keeps apart, and katakana as hiragana.
_SAME_SOUND = str.maketrans("\u3007著妳", "零着你") | {c: c - 0x60 for c in range(0x30A1, 0x30F7)}


def nearest_letters(text: str, reading: str, language: str) -> tuple[str, str]:
    """The letters of each, without case, spaces or punctuation, and with numerals said alike."""
    code = speller_code(language)
    letters = functools.partial(letters_of, language=code)
    sides = [_wordings(side, code) for side in (text, reading)]
    said = ["".join(map(letters, usual(tuple(side)))) for side in sides]
    has_choice = [not all(isinstance(part, str) for part in side) for side in sides]
    # Where both have numerals, each in turn moves towards the other.
    for turn in (0, 1, 0) if all(has_choice) else (0, 1):
        if has_choice[turn] and said[0] != said[1]:
            said[turn] = "".join(map(letters, nearest(sides[turn], said[1 - turn], letters)))
    return said[0], said[1]


def speller_code(language: str) -> str:
    code = primary_language(language)
    return _ALIASES.get(code, code)


def plain_digits(text: str) -> str:
    """In NFKC, with ASCII digits."""
    text = unicodedata.normalize("NFKC", _BEFORE_FRACTION.sub(" ", text))
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)
    return text.translate(_ARABIC_SIGNS).replace("\u2019", "'")


def _wordings(text: str, language: str) -> list[Wording]:
    return wordings(simplified(ANNOTATION.sub(" ", plain_digits(text)), language), language)


@functools.lru_cache(maxsize=16384)
def letters_of(piece: str, language: str) -> str:
    """Of one wording. `language` is a speller's code."""
    piece = normalise(simplified(piece, language), language)
    return piece.replace(" ", "").translate(_SAME_SOUND)


def simplified(text: str, language: str) -> str:
    if language not in (*CHINESE, "und"):
        return text
    return regex.sub(r"\p{Han}+", lambda run: _converter().convert(run[0]), text)


@functools.cache
def _converter() -> OpenCC:
    return OpenCC("t2s")
