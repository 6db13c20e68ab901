"""One BCP 47 code for each language, however a corpus spells it."""

import hashlib
import pickle
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

UNKNOWN = "und"

_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-[a-z0-9]{1,8})*)")
_NO_LANGUAGE = {"", "und", "unknown", "none", "null", "n-a"}
_RETIRED = {"iw": "he", "in": "id", "ji": "yi", "jw": "jv", "cmn": "zh"}
_OTHER_NAMES = {"mandarin": "zh", "mandarin-chinese": "zh", "farsi": "fa", "bengali": "bn"}
_EVERYDAY_NAMES = {
    name: code
    for code, names in {
        "zh": "汉语 漢語 普通话 普通話 國語 华语",
        "en": "英文",
        "ja": "日文",
        "ko": "韩文 韓文 한국말",
        "hi": "हिंदी",
        "id": "BahasaIndonesia",
        "ms": "BahasaMelayu",
        "es": "Castellano",
    }.items()
    for name in names.split()
}
_WIDELY_WRITTEN = {
    "zh",
    "zh_Hant",
    "ja",
    "ko",
    "ru",
    "de",
    "fr",
    "es",
    "pt",
    "it",
    "nl",
    "ar",
    "tr",
}
_COMMON_THREE_LETTERS = {
    "yue",
    "cmn",
    "eng",
    "deu",
    "ger",
    "fra",
    "spa",
    "zho",
    "jpn",
    "kor",
    "rus",
}


@lru_cache(maxsize=4096)
def to_bcp47(spelling: str | None) -> str:
    """`nl`, `nl_nl`, `nld`, `Dutch` and `Nederlands` give `nl`; `nl_be` gives `nl-BE`.

    A script or region is kept only where it is not the language's usual one. A spelling that is
    no language becomes a private tag, `und-x-...`, which is safe as a folder name.
    """
    spelling = spelling or ""
    code = _from_english_or_tag(_slug(spelling))
    is_foreign = any(
        ord(c) > 0x24F and c.isalpha() for c in unicodedata.normalize("NFKD", spelling)
    )
    if not is_foreign and not code.startswith(f"{UNKNOWN}-"):
        return code
    names = _codes_by_foreign_name()
    for name in (_letters(spelling), _letters(re.split("[(\uff08]", spelling)[0])):
        if name in names:
            return _from_english_or_tag(_slug(names[name]))
    if code == UNKNOWN:  # It is still a label, which `--language` must not replace.
        digest = hashlib.blake2b(_letters(spelling).encode(), digest_size=4)
        return f"{UNKNOWN}-x-{digest.hexdigest()}"
    return code


def _from_english_or_tag(slug: str) -> str:
    if slug in _NO_LANGUAGE:
        return UNKNOWN
    if len(slug) == 2 and slug.isalpha():
        return _RETIRED.get(slug, slug)
    tag = _TAG.fullmatch(_codes_by_name().get(slug, slug))
    if tag is None:
        return "-".join([UNKNOWN, "x", *re.findall(r"[a-z0-9]{1,8}", slug)[:4]]).removesuffix("-x")
    language, script, region, rest = tag.groups("")
    return _shortest(_two_letters(language), script.title(), region.upper()) + rest


@lru_cache(maxsize=4096)
def is_language_code(spelling: str) -> bool:
    """`en`, `pt_BR` or `yue`. Other runs of three letters are more often a name."""
    from babel import localedata

    language, *rest = re.split("[-_]", spelling.lower())
    is_tag = all(re.fullmatch(r"[a-z]{2}|[a-z]{4}|\d{3}", part) for part in rest)
    is_common = len(language) == 2 or language in _COMMON_THREE_LETTERS
    return is_tag and is_common and language.isalpha() and localedata.exists(to_bcp47(language))


def is_named_language(spelling: str) -> bool:
    """Whether it is the code or the name of a language that has a name in English."""
    return bool(spelling) and to_bcp47(spelling).partition("-")[0] in _named_codes()


@cache
def _named_codes() -> set[str]:
    return set(_codes_by_name().values()) - {UNKNOWN} | {"tl"}


def is_known(code: str) -> bool:
    return not code.startswith(UNKNOWN)


def covers(wanted: str, code: str) -> bool:
    """Whether asking for `wanted`, in any spelling, takes in `code`: `nl` takes in `nl-BE`."""
    short = to_bcp47(wanted)
    names_a_variety = _slug(wanted).startswith(f"{short}-")
    return code == short or (code.startswith(f"{short}-") and not names_a_variety)


def _slug(text: str) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return re.sub(r"[^a-z0-9]+", "-", unaccented.lower()).strip("-")


def _letters(name: str) -> str:
    decomposed = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    return "".join(c for c in decomposed if unicodedata.category(c)[0] in "LM")


@cache
def _codes_by_foreign_name() -> dict[str, str]:
    """Each language's own name, and its names in the most widely written languages."""
    from babel import localedata

    own: dict[str, str] = {}
    others: dict[str, str] = {}
    for code in localedata.locale_identifiers():
        if "_" in code and code != "zh_Hant":
            continue
        # Through `Locale`, Babel would keep all the data of some 300 locales.
        with Path(localedata.resolve_locale_filename(code)).open("rb") as file:
            names = pickle.load(file).get("languages", {})
        own |= {_letters(names[code]): code} if code in names else {}
        if code in _WIDELY_WRITTEN:
            others |= {_letters(name): named for named, name in names.items()}
    return others | own | {_letters(name): code for name, code in _EVERYDAY_NAMES.items()}


@cache
def _codes_by_name() -> dict[str, str]:
    from babel import Locale

    names = Locale("en").languages.items()
    return {_slug(name): _slug(code) for code, name in names} | _OTHER_NAMES


def _two_letters(language: str) -> str:
    from babel.core import get_global

    alias = get_global("language_aliases").get(language, "") if len(language) == 3 else ""
    return alias if len(alias) == 2 else _RETIRED.get(language, language)


def _shortest(language: str, script: str, region: str) -> str:
    from babel.core import get_global

    likely = get_global("likely_subtags")
    usual = likely.get(language, "").split("_")
    if script in likely.get(f"{language}_{region}", "_".join(usual)).split("_"):
        script = ""
    if region in usual and not script:
        region = ""
    return "-".join(filter(None, (language, script, region)))
