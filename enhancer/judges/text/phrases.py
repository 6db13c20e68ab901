"""A language's words for money, units, months and signs: CLDR's, and those of phrases.toml."""

import functools
import tomllib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex
from babel import localedata

CHINESE = ("zh", "yue", "wuu", "nan", "hak")
CURRENCY_SIGNS = {
    "$": ["USD"],
    "US$": ["USD"],
    "R$": ["BRL"],
    "€": ["EUR"],
    "£": ["GBP"],
    "¥": ["JPY", "CNY"],
    "₹": ["INR"],
    "₽": ["RUB"],
    "₩": ["KRW"],
    "₺": ["TRY"],
    "₴": ["UAH"],
    "₪": ["ILS"],
    "₫": ["VND"],
    "฿": ["THB"],
    "zł": ["PLN"],
    "¢": ["cent"],
} | {code: [code] for code in ("USD", "EUR", "GBP", "JPY", "CNY", "INR", "RUB", "KRW", "CHF")}
# Of those that share an abbreviation, the first is the usual one.
_UNITS = {
    "concentr": "percent permille",
    "length": "kilometer meter centimeter millimeter mile foot",
    "area": "square-kilometer square-meter hectare",
    "volume": "liter milliliter cubic-meter",
    "mass": "kilogram gram milligram pound ounce",
    "speed": "kilometer-per-hour meter-per-second mile-per-hour",
    "duration": "hour minute second millisecond year",
    "angle": "degree",
    "temperature": "celsius fahrenheit",
    "digital": "kilobyte megabyte gigabyte terabyte",
    "frequency": "hertz kilohertz megahertz gigahertz",
    "power": "watt kilowatt megawatt",
    "energy": "kilowatt-hour kilocalorie",
    "electric": "volt",
}


@dataclass(frozen=True)
class Phrases:
    """The keys of phrases.toml, which explains them, and what CLDR adds."""

    bare_ordinals: bool
    pairs_from: int
    ordinal_ending: str
    clock_word: str
    hundreds: str
    regnal: str
    decimal: str
    fraction: str
    money: str
    cents: str
    date: str
    year: str
    plain: str
    variants: list[list[str]]
    numbers: dict[str, str]
    digits: dict[str, str]
    repeats: dict[str, str]
    values: dict[str, str]
    signs: dict[str, str]
    units: dict[str, str]
    abbreviations: dict[str, str]
    currencies: dict[str, str]
    time: dict[str, str]
    cldr: localedata.LocaleDataDict

    def currency_names(self, code: str) -> list[str]:
        plurals = self.cldr["currency_names_plural"].get(code, {}).values()
        full = [name for name in (*plurals, self.cldr["currency_names"].get(code)) if name]
        if code in self.currencies:
            return [*self.currencies[code].split("|"), *full]
        # People say "zloty" for "Polish zloty", and CLDR does not tell which word is the noun.
        return [*full, *(word for name in full for word in name.split())]

    @functools.cached_property
    def unit_templates(self) -> dict[str, list[str]]:
        """By the abbreviation, local or English, in lower case and without a final stop."""
        english = localedata.load("en")["unit_patterns"]
        templates: dict[str, list[str]] = defaultdict(list)
        for unit in (f"{kind}-{name}" for kind, names in _UNITS.items() for name in names.split()):
            local = self.cldr["unit_patterns"].get(unit, {})
            said = [self.units[unit]] if unit in self.units else []
            said += [form for form in _forms(local, "long") if not regex.search(r"[()%°]", form)]
            if unit == "angle-degree":
                templates["°"] += said
            elif unit.startswith("temperature"):
                said += templates["°"]
            for form in {*_forms(local, "short"), *_forms(english[unit], "short")}:
                if form.startswith("{0}") and (short := _key(form[3:])):
                    templates[short] += said
        return dict(templates)

    @functools.cached_property
    def months(self) -> dict[str, int]:
        """By name or abbreviation, in lower case. Months that are named by number are left out."""
        return {
            _key(name): month
            for width in ("wide", "abbreviated")
            for month, name in self.cldr["months"]["format"][width].items()
            if not regex.search(r"\d|\p{Han}", name)
        }

    def month_name(self, month: int) -> str:
        return self.cldr["months"]["format"]["wide"][month]

    @functools.cached_property
    def scale_names(self) -> dict[int, list[str]]:
        """The words for a thousand, a million and so on, by the power of ten."""
        return self._scales("long")

    @functools.cached_property
    def scales(self) -> dict[str, int]:
        """The power of ten of each such word and abbreviation, in lower case."""
        named = (*self._scales("short").items(), *self.scale_names.items())
        powers = {_key(name): power for power, names in named for name in names}
        return {"k": 3, "m": 6, "bn": 9} | powers

    def _scales(self, width: str) -> dict[int, list[str]]:
        names = defaultdict(list)
        for patterns in self.cldr["compact_decimal_formats"].get(width, {}).values():
            for size, pattern in patterns.items():
                if match := regex.fullmatch(r"0\s*([^0;]+)", pattern.pattern.replace("'", "")):
                    names[len(size) - 1].append(match[1])
        return dict(names)


@functools.cache
def phrases_of(language: str) -> Phrases:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    language = "zh" if language in CHINESE else language
    locale = language if localedata.exists(language) else "root"
    data: Any = localedata.load(locale)
    cldr = localedata.LocaleDataDict(data)  # It follows CLDR's aliases.
    return Phrases(**tables["default"] | tables.get(language, {}), cldr=cldr)


def _forms(unit: Any, width: str) -> list[str]:
    """The general plural comes first."""
    forms = sorted(unit.get(width, {}).items(), key=lambda item: item[0] != "other")
    return [form for plural, form in forms if plural != "per"]


def _key(written: str) -> str:
    return unicodedata.normalize("NFKC", written).strip().rstrip(".").lower()
