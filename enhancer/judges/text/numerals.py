"""Finds the numerals and signs of a text, and gives each the ways in which it may be said."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

import regex
from regex import Match

from enhancer.judges.text.lattice import Wording, either, fill
from enhancer.judges.text.numbers import Numbers, split_decimal, whole_number
from enhancer.judges.text.phrases import CURRENCY_SIGNS, phrases_of
from enhancer.judges.text.spelling import MOST_DIGITS

# Every repeat is bounded, so that no numeral has more than a bounded number of wordings.
_NUMBER = (
    r"(?>[1-9]\d{0,2}(?:[ ']\d{3}(?!\d)){1,4}(?:[.,]\d{1,30})?"
    r"|\d{1,30}(?:[.,]\d{1,30}){0,5}|(?<![\w.])\.\d{1,30})"
)
_DAY, _HOUR = r"(?:[12]\d|3[01]|0?[1-9])", r"(?:2[0-4]|[01]?\d)"
_DASH = r"[-\u2010-\u2013\u2212~\u301c]"
# Chinese, Japanese and Korean words follow a numeral without a space.
_LETTER = r"[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"
_START, _END = rf"(?<!{_LETTER})", rf"(?!{_LETTER}|\d)"
# Alone, C, D, L and M are letters, and I is a numeral only after a name.
_ROMAN = (
    r"(?-i:(?=[MDCLXVI]{2}|[VX]|(?<=\p{Lu}\w{1,20} )I)"
    r"M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})(?<=[MDCLXVI])"
    r"|(?=[xvi]{2})x{0,3}(?:i[xv]|v?i{0,3})(?<=[xvi]))"
)
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_PIECE = regex.compile(r".{1,64}(?:\s|$)|.{1,64}", regex.DOTALL)
_NEVER = "(?!)"


@dataclass(frozen=True)
class Numeral:
    written: str
    wording: Wording


def split_numerals(text: str, language: str) -> list[str | Numeral]:
    """The numerals, and short parts between them. It takes what `wordings` does."""
    return list(_reader(language).parts(text))


def wordings(text: str, language: str) -> list[Wording]:
    """The text in short parts. It must be in NFKC with ASCII digits, and `language` a bare code."""
    parts: list[Wording] = []
    for part in split_numerals(text, language):
        said = part if isinstance(part, str) else part.wording
        parts += _PIECE.findall(said) if isinstance(said, str) else [said]
    return parts


class _Reader:
    def __init__(self, language: str) -> None:
        self._say, self._phrases = Numbers(language), phrases_of(language)
        phrases = self._phrases
        self._currency_words = {
            word.lower(): code
            for code, words in phrases.currencies.items()
            for word in words.split("|")
        }
        ending, clock = phrases.ordinal_ending or _NEVER, phrases.clock_word or _NEVER
        sign, month = f"(?-i:{_any(CURRENCY_SIGNS)})", _any(phrases.months)
        day = rf"(?<day>{_DAY})(?:{ending})?"
        # Alone, "5 m" is metres.
        scale = _any(name for name in phrases.scales if len(name) > 1 or name not in "mbt")
        amount = rf"(?:(?<low>{_NUMBER}) ?{_DASH} ?)?(?<number>{_NUMBER})"
        scaled = rf"{amount}(?: ?(?<scale>{scale}){_END}\.?)?"
        sum_ = rf"{amount}(?:[.,]-)?(?: ?(?<scale>{_any(phrases.scales)}){_END}\.?)?"
        # Where two begin at the same place, the earlier rule is taken.
        rules: list[tuple[Callable[[Match[str]], Wording], str]] = [
            (self._code, r"\d{31,}"),
            (self._date, rf"(?<year>\d{{4}})[-/.](?<a>{_DAY})[-/.](?<b>{_DAY})(?!\d)"),
            (self._date, rf"(?<a>{_DAY})[-/.](?<b>{_DAY})[-/.](?<year>\d{{4}}|\d\d)(?![-/.]?\d)"),
            (self._named_date, rf"{day}\.? (?<month>{month}){_END}"),
            (self._named_date, rf"{_START}(?<month>{month})\.? {day}{_END}(?![.,:]\d)"),
            (self._time, rf"(?<h>{_HOUR})[:.](?<m>[0-5]\d) ?(?:{clock}){_END}"),
            (self._time, rf"(?<h>{_HOUR})(?::| ?h ?)(?<m>[0-5]\d)(?!\d)"),
            (self._money, rf"{_START}(?<sign>{sign}) ?{sum_}"),
            (self._money, rf"{sum_} ?(?<sign>{sign}){_END}(?! \d{{1,30}}\.\d)"),
            (self._money, rf"{scaled} ?(?<word>{_any(self._currency_words)}){_END}"),
            (self._ordinal, rf"(?<number>{_NUMBER})(?<ending>{ending}){_END}"),
            (self._decade, rf"(?<year>\d{{1,3}}0)'?s{_END}" if language == "en" else _NEVER),
            (self._measure, rf"{scaled} ?(?<unit>{_any(phrases.unit_templates)}){_END}"),
            (self._measure, rf"(?<!\d ?)(?<unit>%){amount}"),
            (self._fraction, r"(?<top>\d{1,3})[/\u2044](?<bottom>\d{1,3})(?![\d/])"),
            (self._amount, rf"(?<number>{_NUMBER})(?: ?(?<scale>{scale}){_END})?"),
            (self._roman, rf"{_START}(?<roman>{_ROMAN})(?-i:{ending})?{_END}(?<!')"),
            (self._sign, rf"(?<dash>{_DASH})(?= ?\p{{Sc}}?\d)|[+=&\u00d7]|(?<=\d):(?=\d)"),
            (self._sign, rf"(?<times>(?<=\d ?)x(?= ?\d))|(?<hash>#|{_START}n[or]\.?)(?= ?\d)"),
        ]
        self._handlers = {f"rule{index}": handler for index, (handler, _) in enumerate(rules)}
        self._pattern = regex.compile(
            "|".join(f"(?<rule{index}>{pattern})" for index, (_, pattern) in enumerate(rules)),
            regex.IGNORECASE | regex.VERSION1,
        )

    def parts(self, text: str) -> Iterator[str | Numeral]:
        at = 0
        for match in self._pattern.finditer(text):
            yield from _PIECE.findall(text[at : match.start()])
            said = next(handle(match) for rule, handle in self._handlers.items() if match[rule])
            yield Numeral(match[0], said)
            at = match.end()
        yield from _PIECE.findall(text[at:])

    def _code(self, match: Match[str]) -> Wording:
        return self._say.digit_names(match[0])

    def _date(self, match: Match[str]) -> Wording:
        a, b, year = int(match["a"]), int(match["b"]), match["year"]
        orders = [(b, a)] if match[0].startswith(year) and len(year) == 4 else [(a, b), (b, a)]
        dates = [self._say.date(day, month, year) for day, month in orders if month <= 12]
        return either(*dates, self._each_number(match[0]))

    def _named_date(self, match: Match[str]) -> Wording:
        month = self._phrases.months.get(match["month"].lower())
        as_written = self._each_number(match[0])
        return either(self._say.date(int(match["day"]), month), as_written) if month else as_written

    def _time(self, match: Match[str]) -> Wording:
        return either(self._say.time(int(match["h"]), int(match["m"])), self._each_number(match[0]))

    def _money(self, match: Match[str]) -> Wording:
        phrases, say, written = self._phrases, self._say, match["sign"] or match["word"]
        codes = CURRENCY_SIGNS.get(written) or [self._currency_words.get(written.lower(), "")]
        names = [name for code in codes for name in phrases.currency_names(code)]
        if match["word"]:
            names.insert(0, written)
        elif written.isalpha() or not names:
            names.append(written)
        unit = either(*names)
        options = [fill(phrases.money, amount=self._amount(match), unit=unit)]
        decimal = split_decimal(match["number"])
        if decimal and len(decimal[1]) <= 2 and not (match["scale"] or match["low"]):
            whole, cents = decimal[0], int(decimal[1].ljust(2, "0"))
            fields = {
                "cents": say.written(f"{cents:02}"),
                "tenths": say.cardinal(cents // 10),
                "hundredths": say.cardinal(cents % 10),
            }
            if not cents:
                said = fill(phrases.money, amount=say.cardinal(whole), unit=unit)
            elif not whole and "cent" in phrases.currencies:
                said = (say.cardinal(cents), " ", fill(phrases.currencies["cent"]))
            else:
                said = fill(phrases.cents, whole=say.cardinal(whole), unit=unit, **fields)
            options.insert(0, said)
        return either(*options)

    def _ordinal(self, match: Match[str]) -> Wording:
        as_written = (self._say.written(match["number"]), match["ending"])
        if (number := whole_number(match["number"])) is None:
            return as_written
        # A Russian ending may give the case of a cardinal.
        inflected = [self._say.cardinal(number)] if self._phrases.bare_ordinals else []
        return either(self._say.ordinal(number), *inflected, as_written)

    def _decade(self, match: Match[str]) -> Wording:
        year = int(match["year"])
        return either(self._say.decade(year), (self._say.cardinal(year), " seconds"))

    def _measure(self, match: Match[str]) -> Wording:
        amount, unit = self._amount(match), match["unit"]
        templates = self._phrases.unit_templates.get(unit.lower(), [])
        options = [fill(template, **{"0": amount}) for template in templates]
        if unit[0].isalpha() or not options:
            options.append((amount, " ", unit))
        # Southern European keyboards make an ordinal with the degree sign.
        if unit == "°" and (number := whole_number(match["number"])):
            options.append(self._say.ordinal(number))
        return either(*options)

    def _fraction(self, match: Match[str]) -> Wording:
        top, bottom = int(match["top"]), int(match["bottom"])
        orders = [(top, bottom), (bottom, top)]
        dates = [self._say.date(d, m) for d, m in orders if 0 < d <= 31 and 0 < m <= 12]
        return either(self._say.fraction(top, bottom), self._each_number(match[0]), *dates)

    def _amount(self, match: Match[str]) -> Wording:
        """A number or a range of two, with any word such as "million" after it."""
        text, scale = match["number"], match["scale"]
        said = self._say.written(text)
        if scale and (power := self._phrases.scales.get(scale.lower())):
            names = self._phrases.scale_names.get(power, [])
            options: list[Wording] = [(said, " ", either(*names, scale))]
            whole, fraction = split_decimal(text) or (whole_number(text), "0")
            if whole is not None and len(fraction) <= power:
                number = int(Decimal(f"{whole}.{fraction}e{power}"))
                options += [self._say.cardinal(number)] if number < 10**MOST_DIGITS else []
            said = either(*options)
        elif scale:
            said = (said, " ", scale)
        if match["low"]:
            return (self._say.written(match["low"]), self._sign_or_word("-", "-"), said)
        return said

    def _roman(self, match: Match[str]) -> Wording:
        values = [_ROMAN_VALUES[letter] for letter in match["roman"].upper()]
        followed = zip(values, [*values[1:], 0], strict=True)
        number = sum(-value if value < after else value for value, after in followed)
        ordinal = fill(self._phrases.regnal, ordinal=self._say.ordinal(number))
        return either(match[0], self._say.written(str(number)), ordinal)

    def _sign(self, match: Match[str]) -> Wording:
        sign = (
            "-" if match["dash"] else "\u00d7" if match["times"] else "#" if match["hash"] else ""
        )
        return self._sign_or_word(match[0], sign or match[0])

    def _sign_or_word(self, written: str, sign: str) -> Wording:
        words = self._phrases.signs.get(sign)
        if not words:
            return written
        said = fill(f" ({words}) ")
        return either(said, written) if sign in "#&" else either(written, said)

    def _each_number(self, text: str) -> Wording:
        parts = regex.split(r"(\d+)", text)
        return tuple(self._say.written(part) if part.isdigit() else part for part in parts)


_reader = functools.cache(_Reader)


def _any(words: Iterable[str]) -> str:
    return "|".join(map(regex.escape, sorted(words, key=len, reverse=True))) or _NEVER
