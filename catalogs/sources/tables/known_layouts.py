"""The layouts of lists without a header. One is taken only where the rows rule out the others."""

import re
from collections import Counter
from collections.abc import Sequence

from catalogs.sources.languages import is_language_code, is_named_language
from catalogs.sources.paths import is_audio, without_suffix
from catalogs.sources.tables.cells import are_sentences, is_sentence, mostly

Column = Sequence[str]
Known = tuple[str, list[str]]  # A layout's name, and its columns after the first.

GPT_SOVITS = "GPT-SoVITS"
LJSPEECH_ID = re.compile(r"LJ\d{3}-\d{4}")
COUNTRY_CODES = {"jp": "ja", "kr": "ko", "sp": "es", "zh_mix_en": "zh"}  # As VITS's forks write.
_LJSPEECH = "LJSpeech", ["text", "normalized_text"]
_PIPER = "Piper or VITS", ["speaker", "text"]
_KSS = ["text", "normalized_text", "decomposed_text", "duration", "translation"]
_JSUT_NAME = re.compile(r"transcripts?(_utf8)?\.txt")
_NOT_OF_TEXT = re.compile(
    r"(^|[\W_\d])(spk|speakers?|emotions?|genders?|lang(uages?)?|dur(ations?)?|scores?|"
    r"class(es)?|tags|ratings?)(\.\w+)+$"
)
_OF_OTHER_WORDS = re.compile("translat|descri|comments|notes")
# Emotions, styles, genders and splits stand where a speaker would.
_CATEGORY = re.compile(
    r"neu(tral(ity)?)?|hap(py|piness)?|sad(ness)?|ang(ry|er)?|fear(ful)?|disgust(ed)?|calm|"
    r"surprised?|excited|amused|sleepy|bored|whisper(ing)?|positive|negative|"
    r"中立|中性|生气|愤怒|快乐|开心|高兴|伤心|难过|悲伤|惊喜|惊讶|"
    r"[mf]|(fe)?male|(wo)?man|男性?|女性?|train|dev|test|val(id(ation)?)?|eval|true|false",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"\d+([.,]\d+)?")
_ONE_WORD = re.compile("[\\w.\u00c0-\u058f-]*(?<!\\.)", re.ASCII)  # In a script that has spaces.
_WORD = re.compile("[\u3040-\u30ff\u3400-\u9fff]|[^\\W\\d_]+")
_FULL_STOP = re.compile(
    "([!?\u2026\u3002\uff01\uff1f\u061f\u06d4\u0964|]|(?<!\\b[A-Z])(?<!\\b[JS]r)\\.)\\W*$"
)
_LONGER_THAN_A_NAME = re.compile(
    "[\u3400-\u9fff]{6}|[\u3040-\u30ff\u3400-\u9fff]{8}|[\u0e00-\u109f\u1780-\u17ff]{14}"
)
_PHONE = re.compile(r"[a-z:]{1,2}|[a-z:]+\d|.*[\u02c8\u02cc\u02d0\u026a\u028a\u0283].*", re.I)
_SHORT_LIST = 6
_MOST_DIGITS = 3  # Of a speaker's number. Longer ones may be milliseconds or a sample rate.


def known_layout(name: str, delimiter: str, columns: list[Column]) -> Known | None:
    """`name` is the file's, in lower case."""
    files, *rest = columns
    if delimiter == "(":
        return "Festival", ["text"]
    if delimiter in ": ":
        return ("JSUT", ["text"]) if delimiter == ":" and _JSUT_NAME.fullmatch(name) else None
    if name == "utt_spk_text.tsv" and len(rest) == 2:
        return "OpenSLR", ["speaker", "text"]
    if len(rest) == 1:
        return _two_columns(name, delimiter, rest[0])
    if delimiter in ",;":  # These also stand inside sentences, so that columns prove nothing.
        return None
    if len(rest) == 2:
        return _three_columns(name, files, *rest)
    if len(rest) == 3 and _are_language_codes(rest[1]) and _may_be_speakers(rest[0]):
        is_named_so = name.endswith(".list") and not are_sentences(rest[0])
        if is_named_so or _outweigh(rest[2], rest[0]):
            return GPT_SOVITS, ["speaker", "language", "text"]
    if len(rest) == 3 and are_decimals(rest[2]) and _is_normalised(rest[0], rest[1]):
        return "CSS10", ["text", "normalized_text", "duration"]
    if len(rest) in (4, 5) and are_decimals(rest[3]) and _is_normalised(rest[0], rest[1]):
        return "KSS", _KSS[: len(rest)]
    return None


def _two_columns(name: str, delimiter: str, cells: Column) -> Known | None:
    if name.startswith("line_index"):
        return "OpenSLR", ["text"]
    if _OF_OTHER_WORDS.search(name):
        return None
    is_text = are_surely_texts(cells)
    if not is_text and not _NOT_OF_TEXT.search(name):
        is_other = are_decimals(cells) or are_languages(cells) or are_categories(cells)
        is_repeated = 2 * len(set(cells)) <= len(cells)  # As speakers are.
        is_ljspeechs = delimiter == "|" and name.startswith("metadata")
        is_text = (is_ljspeechs or are_sentences(cells)) and not (
            is_other or is_repeated or is_audio(cells[0])
        )
    return ("LJSpeech or Tacotron", ["text"]) if is_text else None


def _three_columns(name: str, files: Column, second: Column, third: Column) -> Known | None:
    if mostly(_words(one) == _words(other) != [] for one, other in zip(second, third, strict=True)):
        return _LJSPEECH
    if not any(second):
        return _PIPER if _two_columns(name, "|", third) and are_sentences(third) else None
    if _is_speaker_before_text(files, second, third):
        return _PIPER
    if not are_sentences(second):
        return None
    if _is_normalised(second, third):
        return _LJSPEECH
    if all(map(str.isdecimal, third)):
        is_numbered = max(map(len, third)) <= _MOST_DIGITS and ("0" in third or len({*third}) == 1)
        is_styletts = name.endswith("_list.txt") or (is_numbered and are_surely_texts(second))
        return ("StyleTTS2", ["text", "speaker"]) if is_styletts else None
    if are_decimals(third) and set(third) != {"0.0"} and _two_columns(name, "|", second):
        return "LJSpeech with durations", ["text", "duration"]
    return None


def _is_speaker_before_text(files: Column, labels: Column, texts: Column) -> bool:
    """A text has one normalised form, but a speaker says many things."""
    if not _may_be_speakers(labels) or not _outweigh(texts, labels):
        return False
    said = Counter(label for label, _ in set(zip(labels, texts, strict=True)))
    stems = [without_suffix(file).rpartition("/")[2] for file in files]
    is_in_names = all(label in file for label, file in zip(labels, files, strict=True))
    if all(map(str.isdecimal, labels)) and max(map(len, labels)) > _MOST_DIGITS:
        if 2 * len(said) > len(labels) and not is_in_names:
            return False
    elif mostly(said[label] > 1 for label in labels):
        return True
    if max(said.values()) > 1 and (is_in_names or 2 * len(said) <= len(labels)):
        return True
    # In a long list, labels that seldom come back are ids or words, unless they are numbered.
    may_be_few = len(labels) <= _SHORT_LIST or (len(said) < len(labels) and _are_numbered(labels))
    rows = list(zip(labels, stems, texts, strict=True))
    return (
        may_be_few
        and mostly(" " in text and _FULL_STOP.search(text) for text in texts)
        and all(_ONE_WORD.fullmatch(label) for label in labels)
        and not mostly(label == stem or label.lower() in _words(text) for label, stem, text in rows)
    )


def _may_be_speakers(cells: Column) -> bool:
    is_other = are_decimals(cells) or are_languages(cells) or are_categories(cells)
    return not is_other and not any(_is_surely_text(c) or is_audio(c) for c in set(cells))


def _outweigh(texts: Column, labels: Column) -> bool:
    """Whether `texts` are the words, and not the readers or the sounds of prompts in `labels`."""
    if _are_numbered(labels):
        return are_sentences(texts)  # Nobody is prompted to say `p225`.
    if not are_surely_texts(texts) or _are_phones(texts):
        return False
    may_be_romanised = mostly(map(str.isascii, texts)) and not all(map(_is_spaced_script, labels))
    if may_be_romanised or any(map(is_sentence, labels)):
        return mostly(_FULL_STOP.search(text) for text in texts if text)
    return True


def _are_numbered(labels: Column) -> bool:
    return all(re.fullmatch(r"[A-Za-z_-]*\d[\w-]*", label, re.ASCII) for label in labels)


def _is_spaced_script(label: str) -> bool:
    return all(map(_ONE_WORD.fullmatch, label.replace(".", " ").split()))


def _are_phones(cells: Column) -> bool:
    tokens = [token for cell in cells for token in cell.split()[:20] if _WORD.search(token)]
    return 4 * sum(bool(_PHONE.fullmatch(token)) for token in tokens) > 3 * len(tokens)


def _is_surely_text(cell: str) -> bool:
    """Unlike `speaker one`, `Maria de la Cruz` or `John Q.`, it cannot be a name."""
    words = cell.split(None, 6)
    if not _WORD.search(cell[:200]):
        return False
    is_name = len(words) < 6 and words[0].istitle() and words[-1].istitle()
    is_long = (len(words) > 3 and not is_name) or _LONGER_THAN_A_NAME.search(cell)
    return bool(is_long or _FULL_STOP.search(cell[-40:]))


def are_surely_texts(cells: Column) -> bool:
    return mostly(_is_surely_text(cell) for cell in cells if cell)


def _is_normalised(texts: Column, normalised: Column) -> bool:
    """Normalising spells out numbers and abbreviations, and leaves the other words."""
    pairs = set(zip(texts, normalised, strict=True))
    if 2 * len(set(texts)) <= len(pairs):  # A name's letters also turn up in what its bearer says.
        return False
    words = ((_words(one), set(_words(other))) for one, other in pairs)
    return mostly(mostly(word in kept for word in written) for written, kept in words)


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:1000].casefold())


def are_decimals(cells: Column) -> bool:
    return all(map(_DECIMAL.fullmatch, cells)) and not all(map(str.isdecimal, cells))


def are_categories(cells: Column) -> bool:
    return mostly(map(_CATEGORY.fullmatch, set(cells)))


def _are_language_codes(cells: Column) -> bool:
    return all(cell.lower() in COUNTRY_CODES or is_language_code(cell) for cell in set(cells))


def are_languages(cells: Column) -> bool:
    """By code or by name. Three Latin letters are more often a person."""
    if not all(cell.isalpha() and (len(cell) > 3 or not cell.isascii()) for cell in cells):
        return _are_language_codes(cells)
    return all(map(is_named_language, set(cells)))
