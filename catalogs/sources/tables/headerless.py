"""Lists without a header. Their columns are those of `source.fields`, or of a known layout."""

import re
from collections import Counter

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
from catalogs.sources.tables.known_layouts import (
    Column,
    are_categories,
    are_decimals,
    are_languages,
    are_surely_texts,
    known_layout,
)
from catalogs.sources.tables.roles import find_roles, setting
from configs.sources import ColumnRoles

FIELDS = "source.fields"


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
    if not is_cut and (known := known_layout(listing.name.lower(), delimiter, columns)):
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


def _proposal(columns: list[Column]) -> list[str]:
    """Only for the message: the user confirms it."""
    names = ["_"] * len(columns)
    at = next((i for i, cells in enumerate(columns) if mostly(map(is_audio, cells))), 0)
    names[at] = "file"
    others = [i for i in range(len(columns)) if i != at]
    texts = [i for i in others if are_sentences(columns[i])]
    texts.sort(key=lambda index: not are_surely_texts(columns[index]))
    for index in (*texts[:1], *(i for i in reversed(others) if i not in texts)):
        cells = columns[index]
        if are_decimals(cells):
            role = "duration"
        elif are_languages(cells):
            role = "language"
        elif are_categories(cells):
            role = "label"
        else:
            role = "speaker" if "text" in names else "text"
        names[index] = "_" if role in names else role
    return names
