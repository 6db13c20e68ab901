"""Whether a transcript spells sounds, which a recogniser's words cannot be compared with."""

import unicodedata

import regex

# Letters and marks that only the IPA has, and those that it shares with alphabets such as Twi's.
_IPA_ONLY = regex.compile(
    r"[\u02c8\u02cc\u02d0\u02d1\u02e5-\u02e9\u0361\u0250-\u0252\u0255\u025a\u025c\u025d\u0261"
    r"\u0265\u026a\u026b\u026f\u0279\u027e\u0280-\u0283\u028a\u028c\u028e-\u0292\u02a3-\u02a8]"
)
_IPA = regex.compile(r"[\u0250-\u02b8\u02c8\u02cc\u02d0\u02d1\u02e5-\u02e9\u0361ðθŋæ]")
_LEAST_IPA = 0.08  # Of the letters. A sentence may quote how one word is said.
_ARPABET_VOWEL = regex.compile(r"(?i)(?:A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]?")
_ARPABET_OTHER = regex.compile(r"(?i)[BDFGKLMNPRSTVWYZ]|[CDHJSTZ]H|NG|DX|[BDGKPT]CL|SIL|SPN?|PAU")
_BRACED = regex.compile(r"\{([^{}]*)\}")
# Pinyin and Jyutping, whole or as initials and finals, once tone marks are taken off.
_SYLLABLES = regex.compile(
    r"(?i)(?:(?:[zcs]h|ng|[gk]w|[b-df-hj-np-tw-z])?[aeiouv]{1,3}(?:ng|[nrmptk])?[0-6]?){1,4}"
    r"|[zcs]h|[b-df-hj-np-tw-z]|sp\d?|sil"
)
_TONE = regex.compile(r"(?i)[a-z][1-6]|[\u0300\u0301\u0304\u030c]")
_JAPANESE_PHONE = regex.compile(r"(?i)[a-z]y?|[sc]h|ts|cl|pau|sil")
_FEWEST_KANA = 20  # Ordinary Japanese seldom goes so long without a kanji.
_MOST = 0.8  # Of the words.


def is_phonetic(text: str, language: str) -> bool:
    """IPA, ARPAbet, Pinyin or Jyutping with tones, Zhuyin, and Japanese in phones or kana alone."""
    letters = "".join(regex.findall(r"\p{L}", text))
    if _IPA_ONLY.search(text) and len(_IPA.findall(text)) >= _LEAST_IPA * len(letters):
        return True
    if any(_is_arpabet(_words(part), 2) for part in _BRACED.findall(text)):
        return True
    words = _words(text)
    if _is_arpabet(words, 3) or len(regex.findall(r"\p{Bopomofo}", text)) > len(letters) / 2:
        return True
    if language == "ja":
        is_kana = regex.fullmatch(r"[\p{Hiragana}\p{Katakana}\u30fc]+", letters)
        is_phones = len(words) > 3 and _share(_JAPANESE_PHONE, words) == 1
        return is_phones or bool(is_kana and len(letters) >= _FEWEST_KANA)
    if language in ("zh", "cmn", "yue"):
        marked = unicodedata.normalize("NFD", text)
        plain = _words(regex.sub(r"\p{M}", "", marked))
        return len(_TONE.findall(marked)) >= len(plain) / 3 and _share(_SYLLABLES, plain) >= _MOST
    return False


def _words(text: str) -> list[str]:
    return regex.findall(r"[\p{L}\p{M}\d]+", text)


def _share(pattern: regex.Pattern[str], words: list[str]) -> float:
    return sum(bool(pattern.fullmatch(word)) for word in words) / max(len(words), 1)


def _is_arpabet(words: list[str], fewest: int) -> bool:
    """Spelled letters have no such vowels, and "uh, ah" has no consonants."""
    vowels, others = _share(_ARPABET_VOWEL, words), _share(_ARPABET_OTHER, words)
    return len(words) >= fewest and min(vowels, others) > 0 and vowels + others > _MOST
