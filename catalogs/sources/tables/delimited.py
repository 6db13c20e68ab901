"""The rows of a CSV, TSV or pipe-separated file, as people and spreadsheets really save them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from catalogs.sources.listing import LINE_TOO_LONG, LONGEST_LINE, Listing, SourceError
from catalogs.sources.paths import SAMPLED_PATHS, is_audio
from catalogs.sources.tables.cells import DELIMITERS, Dialect, is_quoted, loose_cells, split_cells
from catalogs.sources.tables.headerless import headerless_dialect
from catalogs.sources.tables.json_rows import BadRow, Numbered
from catalogs.sources.tables.roles import Roles, find_roles, plain

_HEADER_WITHIN = 50
_MOST_LINES_IN_A_CELL = 200
_LEFT_OUT = ("_", "-")  # In `source.fields`.


def find_dialect(listing: Listing) -> Dialect:
    lines = list(islice(listing.lines(), SAMPLED_PATHS))
    if _is_pipes_saved_as_commas(lines):
        raise SourceError(
            f"{listing.label} has | between its columns, but a spreadsheet has saved it with "
            "commas and quotes added. Edit the original in a text editor instead."
        )
    header = find_header(listing, lines)
    if header and listing.settings.fields:  # They may name the columns of a foreign header too.
        roles = find_roles(header.columns, listing.settings.columns)
        if "text" not in roles and len(listing.settings.fields) == len(header.columns):
            return replace(header, columns=list(listing.settings.fields))
    return header or headerless_dialect(listing, lines)


def find_header(listing: Listing, lines: list[str]) -> Dialect | None:
    """The line, below any titles, in which most columns have a known role."""
    chosen = listing.settings.columns
    chosen = chosen.model_copy(update={"text": chosen.text or None})
    lines = lines[:_HEADER_WITHIN]
    best, most = None, (False, 0, 0)
    is_piped = 2 * sum("|" in line for line in lines) > sum(bool(line.strip()) for line in lines)
    for number, line in enumerate(lines, 1):
        if any(is_audio(cell) for d in DELIMITERS for cell in loose_cells(line, d)):
            break
        # Between pipes, commas are punctuation.
        for delimiter in "|" if is_piped and "|" in line else reversed(DELIMITERS):
            cells = loose_cells(line, delimiter)
            roles = find_roles(filter(None, cells), chosen)
            if delimiter == "|" and _is_id_and_word(cells, roles):
                continue
            score = ("audio" in roles, len(roles), len(cells))
            if score > most and ("audio" in roles or len(roles) > 1):
                best, most = Dialect(delimiter, cells, number, is_quoted(line, delimiter)), score
    if best is None:
        return None
    named = [plain(column) for column in best.columns]
    for column in find_roles(best.columns, listing.settings.columns).values():
        if named.count(plain(column)) > 1:
            raise SourceError(f"{listing.label} has two columns '{column}'. Rename one of them.")
    return best


def _is_id_and_word(cells: list[str], roles: Roles) -> bool:
    """`7|Audio.` is a clip in which one word is said."""
    return len(roles) == 1 and cells[0] not in roles.values() and any(map(str.isdigit, cells[0]))


def _is_pipes_saved_as_commas(lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip(",; ")]
    if not rows or not all(re.match(r'"?[^",;\t]+"?\|', line) for line in rows):
        return False
    return any(re.match(r'"[^"|]+\|', line) or line.endswith((",,", ";;")) for line in rows)


def delimited_rows(listing: Listing, dialect: Dialect, unescape: bool = True) -> Numbered:
    """Each row with its line number. `unescape` undoes a spreadsheet's quoting of single cells."""
    columns = _distinct(dialect.columns)
    width = len(columns)
    unnamed = [name for name, given in zip(columns, dialect.columns, strict=True) if not given]
    left_out = [n for n, given in zip(columns, dialect.columns, strict=True) if given in _LEFT_OUT]
    # Without a header, a row that lacks its speaker would have its text taken for one.
    least = width if dialect.layout and columns[-1] == "text" and width > 2 else 0
    delimiter, has_marks = dialect.delimiter, dialect.delimiter not in "( "
    lines = _Lines(islice(enumerate(listing.lines(), 1), dialect.lines_before_data, None))
    for number, line in lines:
        if len(line) > LONGEST_LINE:
            yield number, BadRow(LINE_TOO_LONG, line)
            continue
        cells = line.split(delimiter)
        if len(cells) > width or not has_marks:
            cells = split_cells(line, delimiter)
        cells = [cell.strip() for cell in cells]
        if '"' in line and dialect.quoted:
            cells = _quoted_cells(line, lines, dialect) or cells
        elif '"' in line and unescape and has_marks:
            cells = _with_quoted_breaks(line, lines, dialect) or list(map(_unescaped, cells))
        if dialect.text_runs_on and any(cells[width:]):
            cells = [cell.strip() for cell in split_cells(line, delimiter, width)]
        if not any(cells) or cells == dialect.columns or _is_comment(line, cells):
            continue
        if any(cells[width:]):
            yield number, BadRow("row has more cells than the table has columns", line)
            continue
        if len(cells) < least:
            yield number, BadRow("row has fewer cells than the table has columns", line)
            continue
        row = dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))
        for name in unnamed:
            if not row[name]:
                del row[name]
        for name in left_out:
            del row[name]
        yield number, row


class _Lines:
    """Numbered lines that can be looked at before they are taken."""

    def __init__(self, lines: Iterator[tuple[int, str]]) -> None:
        self._lines = lines
        self._ahead: deque[tuple[int, str]] = deque()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        while line := self._ahead.popleft() if self._ahead else next(self._lines, None):
            yield line

    def peek(self) -> Iterator[str]:
        for index in range(_MOST_LINES_IN_A_CELL):
            if index == len(self._ahead):
                self._ahead.extend(islice(self._lines, 1))
            if index == len(self._ahead):
                return
            yield self._ahead[index][1]

    def skip(self, count: int) -> None:
        for _ in range(count):
            self._ahead.popleft()


def _quoted_cells(line: str, lines: _Lines, dialect: Dialect) -> list[str] | None:
    """A row by CSV's rules. None where its quotes break them, and so are part of the text."""

    def up_to_the_next_row() -> Iterator[str]:
        yield line + "\n"
        for later in lines.peek():
            if _is_a_row(later, line, dialect):
                return
            yield later + "\n"

    reader = csv.reader(
        up_to_the_next_row(), delimiter=dialect.delimiter, skipinitialspace=True, strict=True
    )
    try:
        cells = next(reader)
    except csv.Error:
        return None
    lines.skip(reader.line_num - 1)
    return [cell.strip() for cell in cells]


def _with_quoted_breaks(line: str, lines: _Lines, dialect: Dialect) -> list[str] | None:
    """A spreadsheet quotes a cell that holds a tab or a line break, even in a TSV file."""
    cells = line.split(dialect.delimiter)
    left_open = [i for i, cell in enumerate(cells) if cell[:1] == '"' and cell.count('"') % 2]
    if not left_open or not (dialect.layout or _names_audio(line, dialect)):
        return None
    if left_open[0] == len(cells) - 1 or len(cells) != len(dialect.columns):
        return _quoted_cells(line, lines, dialect)
    return None


def _is_a_row(later: str, line: str, dialect: Dialect) -> bool:
    """As opposed to the rest of a quoted cell of `line`."""
    if _names_audio(line, dialect):
        return _names_audio(later, dialect)
    is_bare = bool(dialect.layout) and not dialect.quoted
    return is_bare and dialect.delimiter in later.partition('"')[0]


def _names_audio(line: str, dialect: Dialect) -> bool:
    return any(is_audio(cell.strip(' "')) for cell in line.split(dialect.delimiter))


def _unescaped(cell: str) -> str:
    inner = cell[1:-1]
    is_escaped = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inner.replace('""', "")
    return inner.replace('""', '"') if is_escaped and ('"' in inner or not inner) else cell


def _is_comment(line: str, cells: list[str]) -> bool:
    return line.startswith("#") and not any(cells[1:]) and not is_audio(cells[0])


def _distinct(columns: list[str]) -> list[str]:
    return [
        name if name and name not in columns[:index] else f"{name or 'column'}_{index + 1}"
        for index, name in enumerate(columns)
    ]
