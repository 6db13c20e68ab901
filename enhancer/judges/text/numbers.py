"""The usual ways to say a number, a string of digits, a decimal, a time and a date."""

import itertools

import regex
from num2words import num2words

from enhancer.judges.text.lattice import Wording, either, fill
from enhancer.judges.text.phrases import phrases_of
from enhancer.judges.text.spelling import MOST_DIGITS, spellings

_GROUPED = regex.compile(r"[1-9]\d{0,2}([., '])(?:\d{2,3}\1)*\d{3}")
_DECIMAL = regex.compile(r"(.*)([.,])(\d+)")
_LAST_YEAR = 2100


class Numbers:
    """Digits are ASCII. A number that cannot be spelled in the language stays in digits."""

    def __init__(self, language: str) -> None:
        self._language, self._phrases = language, phrases_of(language)

    def cardinal(self, number: int) -> Wording:
        options = self._spelled(number, ordinal=False) or [str(number)]
        if more := self._phrases.numbers.get(str(number)):
            options.append(fill(more))
        hundreds, rest = divmod(number, 100)
        if self._phrases.hundreds and 10 < hundreds < 100 and hundreds % 10:
            parts = {"hundreds": self.cardinal(hundreds), "rest": self._plain(rest) if rest else ""}
            options.append(fill(self._phrases.hundreds, **parts))
        return either(*options)

    def ordinal(self, number: int) -> Wording:
        return either(*self._spelled(number, ordinal=True) or [self.cardinal(number)])

    def digit_names(self, digits: str) -> str:
        return " ".join(self._plain(int(digit)) for digit in digits)

    def written(self, text: str) -> Wording:
        """Digits with any separators: 1500, 1,500.25, 1 500, 3,5 or 10.0.1."""
        if text.isdigit():
            return self._whole(text)
        options = []
        if (number := whole_number(text)) is not None:
            options.append(self._count(number))
        if decimal := split_decimal(text):
            options.append(self._decimal(*decimal))
        if not options or " " in text or text.count(",") > 1:  # It may be a list.
            stop = fill(f" (|{self._phrases.signs.get('.', '')}) ")
            parts = regex.split(r"(\D)", text)
            options.append(
                tuple(self._whole(p) if p.isdigit() else stop if p == "." else " " for p in parts)
            )
        return either(*options)

    def decade(self, year: int) -> Wording:
        """In English: the nineteen eighties."""
        century, rest = divmod(year, 100)
        names = [self._plain(year)]
        if century > 9 and year % 1000:
            names.insert(0, f"{self._plain(century)} {self._plain(rest) if rest else 'hundred'}")
        return either(*(regex.sub("y$", "ie", name) + "s" for name in names))

    def fraction(self, top: int, bottom: int) -> Wording:
        parts = {"top": self.cardinal(top), "bottom": self.cardinal(bottom)}
        general = fill(self._phrases.fraction, ordinal=self.ordinal(bottom), **parts)
        named = self._phrases.values.get(f"{top}/{bottom}")
        return either(fill(named), general) if named else general

    def time(self, hour: int, minute: int) -> Wording:
        def on_the_clock(hour: int) -> Wording:
            return either(self._count(hour), self._count(hour % 12 or 12))

        minutes = self.cardinal(minute)
        fields = {
            "h": on_the_clock(hour),
            "m": either(minutes, self._one_by_one(f"{minute:02}")) if minute < 10 else minutes,
            "next": on_the_clock(hour + 1),
            "left": self.cardinal(60 - minute),
            "off": self.cardinal(abs(30 - minute)),
        }
        keys = ["any", str(minute)] if minute else ["0", "any"]
        keys += ["past" if minute < 30 else "to"] if minute % 30 else []
        templates = self._phrases.time
        return either(*(fill(templates[key], **fields) for key in keys if key in templates))

    def date(self, day: int, month: int, year: str | None = None) -> Wording:
        phrases = self._phrases
        said = fill(
            phrases.date,
            day=either(self.ordinal(day), self.cardinal(day)),
            month=phrases.month_name(month),
            month_number=self.cardinal(month),
        )
        if year is None:
            return said
        years = fill(phrases.year, year=self._whole(year))
        return (years, said) if phrases.year.startswith("{") else (said, years)

    def _spelled(self, number: int, ordinal: bool) -> list[Wording]:
        forms = list(spellings(number, self._language, ordinal))
        for pattern, replacement in self._phrases.variants:
            forms += [regex.sub(pattern, replacement, form) for form in forms]
        return [*dict.fromkeys(forms)]

    def _plain(self, number: int) -> str:
        return (*spellings(number, self._language), str(number))[0]

    def _count(self, number: int) -> Wording:
        options = [self.cardinal(number)]
        if self._phrases.bare_ordinals and 0 < number < _LAST_YEAR:
            options.append(self.ordinal(number))
        for power, names in self._phrases.scale_names.items():  # 1,500,000 as 1.5 million.
            whole, rest = divmod(number, 10**power)
            fraction = f"{rest:0{power}}".rstrip("0")
            if power > 3 and 0 < whole < 1000 and 0 < len(fraction) < 3:
                options.append((self._decimal(whole, fraction), " ", either(*names)))
        return either(*options)

    def _whole(self, digits: str) -> Wording:
        options: list[Wording] = []
        if self._language == "en" and len(digits) == 4 and 1100 <= int(digits) < _LAST_YEAR:
            options.append(num2words(int(digits), to="year"))
        if len(digits) <= MOST_DIGITS and (digits[0] != "0" or len(digits) <= 2):
            options.append(self._count(int(digits)))
        if len(digits) > 1:
            options.append(self._one_by_one(digits))
        if 0 < self._phrases.pairs_from <= len(digits):
            options.append(self._in_groups(digits, 2))
            if len(digits) > 5:
                options.append(self._in_groups(digits, 3))
        return either(*options)

    def _one_by_one(self, digits: str) -> Wording:
        parts: list[Wording] = []
        for digit, run in itertools.groupby(digits):
            count, name = len(list(run)), either(self._plain(int(digit)))
            if more := self._phrases.digits.get(digit):
                name = either(name, fill(more))
            said: Wording = (name, " ") * count
            if repeated := self._phrases.repeats.get(str(count)):
                said = either(said, (fill(repeated, digit=name), " "))
            parts.append(said)
        return tuple(parts)

    def _in_groups(self, digits: str, size: int) -> Wording:
        """As years and telephone numbers are read. A short group comes first."""
        parts: list[Wording] = []
        for end in range(len(digits) % size or size, len(digits) + 1, size):
            group = digits[max(end - size, 0) : end]
            as_number = [self.cardinal(int(group))] if group[0] != "0" else []
            parts += [either(*as_number, self._one_by_one(group)), " "]
        return tuple(parts)

    def _decimal(self, whole: int, fraction: str) -> Wording:
        phrases, before, after = self._phrases, self.cardinal(whole), [self._one_by_one(fraction)]
        if len(fraction) <= 3 and (phrases.pairs_from or len(fraction) == 1):
            zeros = self._one_by_one(fraction[: len(fraction) - len(fraction.lstrip("0"))])
            after.append((zeros, self.cardinal(int(fraction))))
            # Russian says "five hundredths", with no zero.
            after += [self.cardinal(int(fraction))] if self._language == "ru" else []
        fields = {"fraction": either(*after), "point": self._point()}
        options = [fill(phrases.decimal, whole=before if whole else either(before, ""), **fields)]
        if not (digits := fraction.rstrip("0")):
            options.append(before)
        named = (phrases.values.get(key) for key in (f".{digits}", f"{whole}.{digits}"))
        options += [fill(template, whole=before) for template in named if template]
        if len(fraction) == 2 and whole:  # A price or a time.
            options.append((before, " ", either(*after)))
            if whole <= 24 and int(fraction) < 60:
                options.append(self.time(whole, int(fraction)))
        return either(*options)

    def _point(self) -> Wording:
        """What the spellers put between the digits of a decimal."""
        seven = self._plain(7)
        words = (form.replace(seven, "").strip() for form in spellings(7.7, self._language))
        return either(*words, "")


def whole_number(text: str) -> int | None:
    """Of digits that are plain or grouped in thousands, unless they are too many to be a count."""
    digits = regex.sub(r"\D", "", text)
    is_whole = text.isdigit() or _GROUPED.fullmatch(text)
    return int(digits) if is_whole and len(digits) <= MOST_DIGITS else None


def split_decimal(text: str) -> tuple[int, str] | None:
    """The whole number and the digits after the point or comma."""
    match = _DECIMAL.fullmatch(text)
    if not match or match[2] in match[1] or (whole := whole_number(match[1] or "0")) is None:
        return None
    return whole, match[3]
