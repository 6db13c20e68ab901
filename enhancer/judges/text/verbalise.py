"""A text as it is said, with numerals and abbreviations in words. None, rather than a guess."""

import functools
from collections.abc import Iterator

import regex
from opencc import OpenCC
from rapidfuzz import fuzz

from enhancer.judges.text.lattice import Wording, nearest, usual
from enhancer.judges.text.numerals import Numeral, split_numerals
from enhancer.judges.text.phonetic import is_phonetic
from enhancer.judges.text.phrases import phrases_of
from enhancer.judges.text.spelling import spellings
from enhancer.judges.text.spoken import letters_of, plain_digits, simplified, speller_code

_EDGE = "\N{INVISIBLE SEPARATOR}"  # On each side of a numeral's words.
_SAID = regex.compile(f"{_EDGE}([^{_EDGE}]*){_EDGE}")
_SPACED_LETTER = r"[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]"
_JOINED = regex.compile(f"(?<={_SPACED_LETTER}){_EDGE}+(?={_SPACED_LETTER})", regex.VERSION1)
_UNSPOKEN = regex.compile(r"[\p{N}\p{Sc}%°--\u3007]", regex.VERSION1)
_LETTERS_OR_ROMAN = regex.compile(r"(?![IVX]{2,}$)\p{L}+")  # Such as I and CD: they may stay.
_ONE_OF_MANY = regex.compile(
    r"(?<![-\w]|(?:hundred|thousand|illion|point),? (?:and )?)(one \w+)s\b"
)
_HEARD, _TEXT_HEARD = 80, 70  # Percent alike: a numeral's words, and the whole text.


def has_numerals(text: str, language: str) -> bool:
    """Whether a reading could tell how some of it is said."""
    code = speller_code(language)
    parts = split_numerals(plain_digits(text), code)
    found = any(isinstance(part, Numeral) and _needs_words(part) for part in parts)
    return found and not is_phonetic(text, code)


def verbalise(text: str, language: str) -> str | None:
    """Where each numeral has one usual wording."""
    code = speller_code(language)
    if is_phonetic(text, code):
        return None
    text = _expand(text, code)
    if not has_numerals(text, code):
        return None if _UNSPOKEN.search(text) else text
    pieces, parts = [], split_numerals(plain_digits(text), code)
    for part, after in zip(parts, [*parts[1:], ""], strict=True):
        if isinstance(part, str) or not _needs_words(part):
            pieces.append(part if isinstance(part, str) else part.written)
        elif _is_plain(part, after, code):
            said = " ".join("".join(usual(part.wording)).split())
            pieces += [_EDGE, _ONE_OF_MANY.sub(r"\1", said) if code == "en" else said, _EDGE]
        else:
            return None
    return _tidy("".join(pieces), text, code)


def verbalise_by_ear(text: str, language: str, reading: str) -> str | None:
    """With each numeral in the wording of a `reading` without digits, if that has one for it."""
    code = speller_code(language)
    letters = functools.partial(letters_of, language=code)
    heard, text = letters(_expand(reading, code)), _expand(text, code)
    said = "".join(nearest(list(_marked(text, code)), heard, letters))
    if fuzz.ratio(letters(said), heard) < _TEXT_HEARD:
        return None
    numerals = filter(None, map(letters, _SAID.findall(said)))
    is_heard = all(fuzz.partial_ratio(numeral, heard) >= _HEARD for numeral in numerals)
    return _tidy(said, text, code) if is_heard else None


def _marked(text: str, language: str) -> Iterator[Wording]:
    for part in split_numerals(plain_digits(text), language):
        yield part if isinstance(part, str) else (_EDGE, part.wording, _EDGE)


def _needs_words(numeral: Numeral) -> bool:
    return not _LETTERS_OR_ROMAN.fullmatch(numeral.written)


def _is_plain(numeral: Numeral, after: str | Numeral, language: str) -> bool:
    phrases = phrases_of(language)
    if not phrases.plain or not regex.fullmatch(phrases.plain, numeral.written):
        return False
    if phrases.bare_ordinals and isinstance(after, str) and after.startswith("."):
        return False
    digits = regex.findall(r"\d+", numeral.written.replace(".", ""))
    forms = ({letters_of(s, language) for s in spellings(int(n), language)} for n in digits)
    return language == "en" or all(len(spelt) == 1 for spelt in forms)  # No gender or case.


def _expand(text: str, language: str) -> str:
    for written, said in phrases_of(language).abbreviations.items():
        # A title stands before a name. Another's stop may also end the sentence.
        after = r"\.?(?= \p{Lu})" if written[0].isupper() else r"(?:(?=\.$)|\.)"
        pattern = regex.escape(written, literal_spaces=True).replace(" ", " ?")
        text = regex.sub(rf"(?<![\w.]){pattern}{after}", said, text)
    return text


def _tidy(said: str, written: str, language: str) -> str | None:
    is_traditional = simplified(written, language) != written

    def finish(match: regex.Match[str]) -> str:
        words = match[1].strip()
        words = _to_traditional().convert(words) if is_traditional else words
        is_first = match.start() == 0 and (written.endswith(".") or not written.islower())
        words = words[:1].upper() + words[1:] if is_first else words
        return _EDGE + (words.upper() if written.isupper() and " " in written else words) + _EDGE

    said = said.replace(f"{_EDGE * 2}-{_EDGE * 2}", f"{_EDGE} {_EDGE}")  # Between two numbers.
    said = _JOINED.sub(" ", _SAID.sub(finish, said)).replace(_EDGE, "")
    return None if _UNSPOKEN.search(said) else " ".join(said.split())


@functools.cache
def _to_traditional() -> OpenCC:
    return OpenCC("s2t")
