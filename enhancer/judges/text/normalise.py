"""Text as it sounds, so that a transcript and a recogniser differ only where the words do."""

import unicodedata

import regex

# Scripts that are written without spaces between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[^\s{_UNSPACED}]+")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
# Sounds, not words: [music], <unk>. Round brackets stay, as books are read with theirs.
ANNOTATION = regex.compile(r"\[[^\[\]]*\]|<[^<>]*>")
# Apostrophes, invisible characters, and the marks that writers may leave out: Arabic and Hebrew
# vowels, tatweel, Cyrillic stress. Other marks are letters, as in Devanagari and Thai.
_SILENT = regex.compile(
    r"['\u2019\u02bc\p{Cf}\u064b-\u0652\u0640\u0591-\u05bd\u05c1\u05c2]|(?<=\p{Cyrillic})\u0301"
)
_NOT_SPOKEN = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_THOUSANDS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[.,]\d{3})+(?!\d)")
_NUMBER = regex.compile(r"(\d+)((?:st|nd|rd|th)\b)?")
_ENGLISH = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay"}
_LONGEST_NUMBER = 12  # digits; longer ones are codes, and are read digit by digit


def normalise(text: str, language: str = "und") -> str:
    """Lower case, no punctuation, and numbers in words where num2words knows the language."""
    code = primary_language(language)
    text = ANNOTATION.sub(" ", unicodedata.normalize("NFKC", text))
    if code in ("tr", "az"):
        text = text.replace("I", "\u0131").replace("\u0130", "i")
    if code == "en":
        text = text.replace("%", " percent ").replace("&", " and ")
    text = _THOUSANDS.sub(lambda match: regex.sub("[.,]", "", match[0]), text.casefold())
    text = _NUMBER.sub(lambda match: f" {_spell(match[1], match[2] or '', code)} ", text)
    words = _NOT_SPOKEN.sub(" ", _SILENT.sub("", text.casefold())).split()
    if code == "en":
        words = [_ENGLISH.get(word, word) for word in words]
    return _SPACE_IN_UNSPACED.sub("", " ".join(words)).replace("\u0451", "\u0435")  # Russian yo


def split_words(text: str) -> list[str]:
    """Splits at spaces, and after each character of a script that has none."""
    return _WORD.findall(text)


def primary_language(language: str) -> str:
    """`nl` from `nl-BE`."""
    return language.replace("_", "-").partition("-")[0].lower()


def _spell(digits: str, suffix: str, code: str) -> str:
    from num2words import CONVERTER_CLASSES, num2words

    if len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and int(digits[0]) == 0):
        return " ".join(_spell(digit, "", code) for digit in digits)
    number = int(digits)
    # From a thousand up, its Amharic speller may loop for ever.
    if code not in CONVERTER_CLASSES or (code == "am" and number >= 1000):
        return f"{number}{suffix}"
    if code == "en" and suffix:
        return num2words(number, to="ordinal")
    if code == "en" and 1100 <= number < 2100:
        return num2words(number, to="year")
    try:
        return f"{num2words(number, lang=code)} {suffix}"
    except (ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError):
        return f"{number}{suffix}"  # Each language's speller gives up in its own way.
