"""Whole numbers in words, in every gender and case that CLDR's rules and num2words know."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress

from num2words import CONVERTER_CLASSES, num2words
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

MOST_DIGITS = 15  # Longer numbers are codes. The rules, which use floats, would round them.
_NUM2WORDS_BELOW = 10**12
# Each language's speller gives up in its own way.
_NO_SPELLING = (
    RbnfError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
_REGIONS = {"en": ["en_IN"], "fr": ["fr_BE", "fr_CH"], "pt": ["pt_BR"]}
# Years are put together from pairs of digits: the rules lose the zero of a Chinese 2024.
_UNWANTED_RULES = ("year", "days")


@functools.lru_cache(maxsize=4096)
def spellings(number: float, language: str, ordinal: bool = False) -> tuple[str, ...]:
    """The plainest comes first. Empty where neither library can spell the number."""
    found = []
    for spell in _spellers(number, language, ordinal):
        with suppress(*_NO_SPELLING):
            found.append(spell().replace("\N{SOFT HYPHEN}", "").strip())
    return tuple(dict.fromkeys(word for word in found if word and not word[0].isdecimal()))


def _spellers(number: float, language: str, ordinal: bool) -> Iterator[Callable[[], str]]:
    def by_rule(engine: RbnfEngine, name: str) -> str:
        return "".join(engine.iter_format_number(number, name))

    if engine := _engine(language):
        for name, rules in engine.rulesets.items():
            is_wanted = name.startswith("spellout") and ("ordinal" in name) == ordinal
            if is_wanted and not rules.is_private and not any(w in name for w in _UNWANTED_RULES):
                yield functools.partial(by_rule, engine, name)
    # The Amharic speller of num2words may loop for ever.
    if language in CONVERTER_CLASSES and language != "am" and number < _NUM2WORDS_BELOW:
        for variety in (language, *_REGIONS.get(language, ())):
            yield functools.partial(num2words, number, ordinal=ordinal, lang=variety)
        if language == "ja" and not ordinal:
            yield functools.partial(num2words, number, lang="ja", reading=True)


@functools.cache
def _engine(language: str) -> RbnfEngine | None:
    with suppress(ValueError):  # It lacks the language, or cannot parse its rules.
        return RbnfEngine.for_language(language)
    return None
