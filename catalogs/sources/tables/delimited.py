"""The rows of a CSV, TSV or pipe-separated file, as people and spreadsheets really save them."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

from catalogs.sources.listing import LINE_TOO_LONG, LONGEST_LINE, Listing, SourceError
from catalogs.sources.paths import is_audio
from catalogs.sources.tables.json_rows import BadRow, Numbered
from catalogs.sources.tables.roles import Roles, find_roles, plain

_DELIMITERS = "\t|;,"
_LINES_EXAMINED = 50
_MOST_LINES_IN_A_CELL = 200

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    columns: list[str]
    lines_before_data: int
    quoted: bool  # If not, a quote is part of the text, and a row is exactly one line.
    has_header: bool = True


def find_dialect(listing: Listing) -> Dialect:
    """The header is the line, below any titles, in which most columns have a known role."""
    lines = list(islice(listing.lines(), _LINES_EXAMINED))
    if _is_pipes_saved_as_commas(lines):
        raise SourceError(
            f"{listing.label} has | between its columns, but a spreadsheet has saved it with "
            "commas and quotes added. Edit the original in a text editor instead."
        )
    best, most = None, (False, 0, 0)
    is_piped = 2 * sum("|" in line for line in lines) > sum(bool(line.strip()) for line in lines)
    for number, line in enumerate(lines, 1):
        if any(is_audio(cell) for d in _DELIMITERS for cell in _loose_cells(line, d)):
            break
        # Between pipes, commas are punctuation.
        for delimiter in "|" if is_piped and "|" in line else reversed(_DELIMITERS):
            cells = _loose_cells(line, delimiter)
            roles = find_roles(filter(None, cells), listing.settings.columns)
            if delimiter == "|" and _is_id_and_word(cells, roles):
                continue
            score = ("audio" in roles, len(roles), len(cells))
            if score > most and ("audio" in roles or len(roles) > 1):
                best, most = Dialect(delimiter, cells, number, _is_quoted(line, delimiter)), score
    if best is None:
        return _headerless(listing, lines)
    named = [plain(column) for column in best.columns]
    for column in find_roles(best.columns, listing.settings.columns).values():
        if named.count(plain(column)) > 1:
            raise SourceError(f"{listing.label} has two columns '{column}'. Rename one of them.")
    return best


def _is_id_and_word(cells: list[str], roles: Roles) -> bool:
    """`7|Audio.` is a clip in which one word is said."""
    return len(roles) == 1 and cells[0] not in roles.values() and any(map(str.isdigit, cells[0]))


def _is_quoted(first_line: str, delimiter: str) -> bool:
    return delimiter in ",;" or first_line.lstrip().startswith('"')


def _is_pipes_saved_as_commas(lines: list[str]) -> bool:
    rows = [line for line in lines if line.strip(",; ")]
    if not rows or not all(re.match(r'"?[^",;\t]+"?\|', line) for line in rows):
        return False
    return any(re.match(r'"[^"|]+\|', line) or line.endswith((",,", ";;")) for line in rows)


def _headerless(listing: Listing, lines: list[str]) -> Dialect:
    """LJSpeech's `id|text|normalised text`, Piper's `id|speaker|text`, or a file and its text."""
    for delimiter in _DELIMITERS:
        clips = [
            (number, cells)
            for number, line in enumerate(lines)
            if (cells := _trimmed(_loose_cells(line, delimiter)))
            and (is_audio(cells[0]) or (delimiter == "|" and "|" in line))
        ]
        rows = [(number, cells) for number, cells in clips if len(cells) > 1]  # Those with a text.
        if not rows or 2 * len(clips) < sum(bool(line.strip(_DELIMITERS + " ")) for line in lines):
            continue
        widths = [len(cells) for _, cells in rows]
        width = max(sorted(set(widths)), key=widths.count)
        if width == 2 or (width == 3 and delimiter == "|"):
            last = (
                _two_columns([cells for _, cells in rows if len(cells) == 3])
                if width == 3
                else ["text"]
            )
            return Dialect(
                delimiter,
                ["audio", *last],
                clips[0][0],
                _is_quoted(lines[rows[0][0]], delimiter),
                False,
            )
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise SourceError(f"{listing.label} is empty.")
    raise SourceError(
        f"{listing.label} has no header that names the audio column; it starts '{first[:80]}'. "
        "Add one, such as file_name,text, or name the column: --set source.columns.audio=NAME."
    )


def _two_columns(rows: list[list[str]]) -> list[str]:
    alike = sum(
        SequenceMatcher(None, second[:200].lower(), third[:200].lower(), False).ratio() > 0.6
        for _, second, third in rows
    )
    if 2 * alike >= len(rows):
        return ["text", "normalized_text"]
    _, second, third = zip(*rows, strict=True)
    if _are_names(second) and not (_are_names(third) and len(set(third)) < len(set(second))):
        return ["speaker", "text"]
    return ["text", "speaker" if _are_names(third) else "normalized_text"]


def _are_names(cells: Sequence[str]) -> bool:
    """Speakers are single words, or a few words that come back."""
    if len(set(cells)) < len(cells) and all(len(cell.split()) <= 3 for cell in cells):
        return True
    return all(re.fullmatch(r"[\w.-]*", cell, re.ASCII) for cell in cells)


def delimited_rows(listing: Listing, dialect: Dialect, unescape: bool = True) -> Numbered:
    """Each row with its line number. `unescape` undoes a spreadsheet's quoting of single cells."""
    columns = _distinct(dialect.columns)
    width = len(columns)
    unnamed = [name for name, given in zip(columns, dialect.columns, strict=True) if not given]
    lines = _Lines(islice(enumerate(listing.lines(), 1), dialect.lines_before_data, None))
    for number, line in lines:
        if len(line) > LONGEST_LINE:
            yield number, BadRow(LINE_TOO_LONG, line)
            continue
        cells = [cell.strip() for cell in line.split(dialect.delimiter)]
        if '"' in line and dialect.quoted:
            cells = _quoted_cells(line, lines, dialect) or cells
        elif '"' in line and unescape:
            cells = _with_quoted_breaks(line, lines, dialect) or list(map(_unescaped, cells))
        if not any(cells) or cells == dialect.columns or _is_comment(line, cells):
            continue
        if any(cells[width:]):
            yield number, BadRow("row has more cells than the table has columns", line)
            continue
        row = dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))
        for name in unnamed:
            if not row[name]:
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
            if not _names_audio(line, dialect) or not _names_audio(later, dialect):
                yield later + "\n"
            else:
                return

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
    if not left_open or not _names_audio(line, dialect):
        return None
    if left_open[0] == len(cells) - 1 or len(cells) != len(dialect.columns):
        return _quoted_cells(line, lines, dialect)
    return None


def _names_audio(line: str, dialect: Dialect) -> bool:
    return any(is_audio(cell.strip(' "')) for cell in line.split(dialect.delimiter))


def _loose_cells(line: str, delimiter: str) -> list[str]:
    if delimiter in ",;":
        line = line[:LONGEST_LINE]
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = line.split(delimiter)
    return [cell.strip().strip('"') for cell in cells]


def _unescaped(cell: str) -> str:
    inner = cell[1:-1]
    is_escaped = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in inner.replace('""', "")
    return inner.replace('""', '"') if is_escaped and ('"' in inner or not inner) else cell


def _is_comment(line: str, cells: list[str]) -> bool:
    return line.startswith("#") and not any(cells[1:]) and not is_audio(cells[0])


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _distinct(columns: list[str]) -> list[str]:
    return [
        name if name and name not in columns[:index] else f"{name or 'column'}_{index + 1}"
        for index, name in enumerate(columns)
    ]
