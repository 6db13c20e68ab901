"""Lists without a header. Their columns are those of `source.fields`, or of a known layout.

A layout is taken only where the rows rule out the others. Anything else is a `SourceError`.
"""

import re
from collections import Counter
from collections.abc import Sequence

from catalogs.sources.languages import is_language_code
from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import is_audio
from catalogs.sources.tables.cells import (
    DELIMITERS,
    FESTIVAL,
    Dialect,
    are_sentences,
    first_rows,
    is_quoted,
    is_sentence,
    loose_cells,
    mostly,
)
from catalogs.sources.tables.roles import find_roles, setting
from configs.sources import ColumnRoles

Column = Sequence[str]
Known = tuple[str, list[str]]  # A layout's name, and its columns after the first.

FIELDS = "source.fields"
GPT_SOVITS = "GPT-SoVITS"
JSUT_NAME = re.compile(r"transcripts?(_utf8)?\.txt", re.IGNORECASE)
LJSPEECH_ID = re.compile(r"LJ\d{3}-\d{4}")
COUNTRY_CODES = {"jp": "ja", "kr": "ko", "sp": "es", "zh_mix_en": "zh"}  # As VITS's forks write.
_KSS = ["text", "normalized_text", "decomposed_text", "duration", "translation"]
_NOT_OF_TEXT = re.compile(
    r"(^|[\W_\d])(spk|speakers?|emotions?|genders?|lang(uages?)?|dur(ations?)?|scores?|"
    r"class(es)?|tags|ratings?)(\.\w+)+$",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"\d+([.,]\d+)?")
_ONE_WORD = re.compile("[\\w.\u00c0-\u058f-]*", re.ASCII)  # In a script that has spaces.
_WORD = re.compile("[\u3040-\u30ff\u3400-\u9fff]|[^\\W\\d_]+")


def headerless_dialect(listing: Listing, lines: list[str]) -> Dialect:
    if not any(map(str.strip, lines)):
        raise SourceError(f"{listing.label} is empty.")
    fields = list(listing.settings.fields)
    at = _file_column(fields) if fields else 0
    filled = [line for line in lines if line.strip(DELIMITERS + " ") and not _is_remark(line)]
    delimiter = _delimiter(filled, at)
    numbered = _listed_rows(lines, delimiter, at)
    if not numbered:
        raise SourceError(
            f"{listing.label} has no header that names the audio column, and is in no known "
            f"layout. It starts:{first_rows(lines)}Add a header, such as file,text, or name the "
            "column: --set source.columns.audio=NAME."
        )
    start = numbered[0][0]
    rows = [cells for _, cells in numbered]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width = max(sorted(widths), key=widths.__getitem__, default=2)
    quoted = is_quoted(lines[start], delimiter)
    if fields:
        runs_on = fields[-1].lower() == "text"
        is_ragged = delimiter in ": ,;" or len(widths) > 1
        if width != len(fields) and not (runs_on and is_ragged and max(widths) >= len(fields)):
            raise SourceError(
                f"{FIELDS} names {len(fields)} columns, but {listing.label} has {width}. It starts:"
                f"{first_rows(lines[start:])}Name each of them, with _ for one to leave out."
            )
        return Dialect(delimiter, fields, start, quoted, FIELDS, runs_on)
    if delimiter in ": ":  # Both also stand inside a text.
        width, rows = 2, [[cells[0], delimiter.join(cells[1:])] for cells in rows]
    full = [cells for cells in rows if len(cells) == width]
    full = [cells for cells in full if cells[-1]] or full
    columns: list[Column] = list(zip(*full, strict=True))
    _refuse_unknown_header(listing, lines[:start], delimiter, columns)
    # In `a.wav|7|` the text may be what is missing.
    is_cut = width == 2 and lines[start].rstrip().endswith("|") and not are_sentences(columns[1])
    if not is_cut and (known := _known_layout(listing, delimiter, columns)):
        runs_on = delimiter == ":"
        return Dialect(delimiter, ["audio", *known[1]], start, quoted, known[0], runs_on)
    if listing.settings.columns.text == "":
        return Dialect(delimiter, ["audio", *[""] * (width - 1)], start, quoted, "files only")
    raise SourceError(
        f"{listing.label} has no header, and its rows do not settle what its columns are. "
        f"It starts:{first_rows(lines[start:])}Name them in order, with _ for one to leave out. "
        f"If this is right, add: --set {FIELDS}={','.join(_proposal(columns))}"
    )


def _file_column(fields: list[str]) -> int:
    roles = find_roles(fields, ColumnRoles())
    if not (name := roles.get("audio") or roles.get("id")):
        raise SourceError(f"One of {FIELDS} must be 'file', as in {FIELDS}=file,speaker,text.")
    return fields.index(name)


def _is_remark(line: str) -> bool:
    is_comment = line.startswith("#") and not any(mark in line for mark in "\t|")
    return is_comment or (len(line) == 5 and line.startswith("sep="))  # Which Excel reads.


def _delimiter(lines: list[str], at: int) -> str:
    if mostly(map(FESTIVAL.fullmatch, lines)):
        return "("
    for delimiter in DELIMITERS + ": ":
        rows = [loose_cells(line, delimiter) for line in lines]
        if mostly(_has_file(cells, at) and cells[1:] for cells in rows):
            return delimiter
    for delimiter in "\t|":
        if mostly(delimiter in line for line in lines):
            return delimiter
    return next((d for d in ";,:" if mostly(re.match(rf"[^\s;,:]+{d}", x) for x in lines)), " ")


def _has_file(cells: list[str], at: int) -> bool:
    return len(cells) > at and is_audio(cells[at])


def _listed_rows(lines: list[str], delimiter: str, at: int) -> list[tuple[int, list[str]]]:
    """Each row that lists a clip, with its place: no title, header or remark."""
    split = [(n, loose_cells(x, delimiter)) for n, x in enumerate(lines) if not _is_remark(x)]
    rows = [(number, cells) for number, cells in split if any(cells)]
    if mostly(_has_file(cells, at) for _, cells in rows):
        rows = [row for row in rows if _has_file(row[1], at)]
    else:
        rows = [row for row in rows if len(row[1]) > 1]
        if rows[1:] and _is_header_above_ids(rows[0][1]):
            del rows[0]
    # Spreadsheets pad rows. But one empty cell does not make a row of another layout.
    filled = max((len(_trimmed(cells[:])) for _, cells in rows), default=0)
    return [(number, cells[:filled]) for number, cells in rows] if filled > 1 else []


def _is_header_above_ids(first: list[str]) -> bool:
    names = [cell for cell in first[1:] if not is_sentence(cell)]
    is_numbered = any(map(str.isdigit, first[0]))
    return not is_numbered and len(first[0]) > 1 and bool(find_roles(names, ColumnRoles()))


def _trimmed(cells: list[str]) -> list[str]:
    while not cells[-1]:
        cells.pop()
    return cells


def _refuse_unknown_header(
    listing: Listing, above: list[str], delimiter: str, columns: list[Column]
) -> None:
    """`clip,speaker` is no list of texts, although it has two columns."""
    line = next((line for line in reversed(above) if line.strip(DELIMITERS + " ")), "")
    header = _trimmed(loose_cells(line, delimiter)) if line and not _is_remark(line) else []
    if len(header) != len(columns) or delimiter in ": (":
        return
    roles = find_roles(header[1:], listing.settings.columns)
    if len(header) == 2 and (set(roles) == {"text"} or (not roles and are_sentences(columns[1]))):
        return
    rows = [delimiter.join(cells) for cells in zip(*columns, strict=True)]
    raise SourceError(
        f"No column of {listing.label} is known to hold the audio. It starts:"
        f"{first_rows([line, *rows])}Name it: --set {setting('audio', header[0])}"
    )


def _known_layout(listing: Listing, delimiter: str, columns: list[Column]) -> Known | None:
    files, *rest = columns
    name = listing.name.lower()
    if delimiter == "(":
        return "Festival", ["text"]
    if delimiter in ": ":
        return ("JSUT", ["text"]) if delimiter == ":" and JSUT_NAME.fullmatch(name) else None
    if name == "utt_spk_text.tsv" and len(rest) == 2:
        return "OpenSLR", ["speaker", "text"]
    if len(rest) == 1:
        if name.startswith("line_index"):
            return "OpenSLR", ["text"]
        is_list = delimiter == "|" or mostly(map(is_audio, files))
        is_other = _NOT_OF_TEXT.search(name) or _are_decimals(rest[0]) or is_audio(rest[0][0])
        if are_sentences(rest[0]) or (is_list and not is_other):
            return "LJSpeech or Tacotron", ["text"]
        return None
    if delimiter in ",;":  # These also stand inside sentences, so that columns prove nothing.
        return None
    if len(rest) == 2:
        return _three_columns(name, files, *rest)
    if len(rest) == 3 and _are_languages(rest[1]) and not any(map(is_sentence, rest[0])):
        return GPT_SOVITS, ["speaker", "language", "text"]
    if len(rest) == 3 and _are_decimals(rest[2]) and _repeats_the_words(rest[0], rest[1]):
        return "CSS10", ["text", "normalized_text", "duration"]
    if len(rest) in (4, 5) and _are_decimals(rest[3]) and _repeats_the_words(rest[0], rest[1]):
        return "KSS", _KSS[: len(rest)]
    return None


def _three_columns(name: str, files: Column, second: Column, third: Column) -> Known | None:
    ljspeech, piper = (
        ("LJSpeech", ["text", "normalized_text"]),
        ("Piper or VITS", ["speaker", "text"]),
    )
    if mostly(_words(one) == _words(other) != [] for one, other in zip(second, third, strict=True)):
        return ljspeech
    if not any(second):
        return None if all(map(_DECIMAL.fullmatch, third)) else piper
    if _is_speaker_before_text(files, second, third):
        return piper
    if not are_sentences(second):
        return None
    if _are_decimals(third) and set(third) != {"0.0"}:
        return "LJSpeech with durations", ["text", "duration"]
    is_numbered = all(map(str.isdecimal, third)) and ("0" in third or len(set(third)) == 1)
    is_named_so = name.endswith("_list.txt") and not any(map(is_sentence, third))
    if is_numbered or is_named_so:
        return "StyleTTS2", ["text", "speaker"]
    if _repeats_the_words(second, third) or all(map(LJSPEECH_ID.search, files)):
        return ljspeech if are_sentences(third) else None
    return None


def _is_speaker_before_text(files: Column, second: Column, third: Column) -> bool:
    """A text has one normalised form, but a speaker says many things."""
    if any(map(is_sentence, second)) or not are_sentences(third):
        return False
    if _are_decimals(second) or _are_languages(second):
        return False
    distinct = len(set(second))
    if all(map(str.isdecimal, second)):  # Many long numbers may be lengths in milliseconds.
        is_in_names = all(speaker in file for speaker, file in zip(second, files, strict=True))
        if 2 * distinct > len(second) and max(map(len, second)) > 3 and not is_in_names:
            return False
    if distinct < len(set(zip(second, third, strict=True))):
        return True
    # No label comes back, as in a very short list. One word cannot be normalised to a sentence.
    are_punctuated = mostly(re.search(r"\s.*[.!?]\W*$", text) for text in third)
    return are_punctuated and all(_ONE_WORD.fullmatch(label) for label in second)


def _repeats_the_words(texts: Column, normalised: Column) -> bool:
    """Normalising spells out numbers and abbreviations, and leaves the other words."""
    pairs = (
        (_words(one), set(_words(other))) for one, other in zip(texts, normalised, strict=True)
    )
    return mostly(mostly(word in kept for word in words) for words, kept in pairs)


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:1000].casefold())


def _are_decimals(cells: Column) -> bool:
    return all(map(_DECIMAL.fullmatch, cells)) and not all(map(str.isdecimal, cells))


def _are_languages(cells: Column) -> bool:
    return all(cell.lower() in COUNTRY_CODES or is_language_code(cell) for cell in set(cells))


def _proposal(columns: list[Column]) -> list[str]:
    """Only for the message: the user confirms it."""
    names = ["_"] * len(columns)
    at = next((i for i, cells in enumerate(columns) if mostly(map(is_audio, cells))), 0)
    names[at] = "file"
    others = [i for i in range(len(columns)) if i != at]
    texts = [i for i in others if are_sentences(columns[i])]
    for index in (*texts[:1], *(i for i in reversed(others) if i not in texts)):
        cells = columns[index]
        if _are_decimals(cells):
            role = "duration"
        elif _are_languages(cells):
            role = "language"
        else:
            role = "speaker" if "text" in names else "text"
        names[index] = "_" if role in names else role
    return names
