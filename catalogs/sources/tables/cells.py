"""Splitting a line into cells, and showing a file's first lines in a message."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from catalogs.sources.listing import LONGEST_LINE
from catalogs.sources.redaction import without_url_secrets

DELIMITERS = "\t|;,"
FESTIVAL = re.compile(r'\s*\(\s*([^\s"]+)\s+"(.*)"\s*\)\s*')

# Keyboards lack the full stop of Devanagari, Bengali, Gurmukhi, Gujarati and Odia: a bar stands in.
_INDIC = "[\u0900-\u0963\u0966-\u0b7f]"
_DANDA = re.compile(rf"({_INDIC} *)(\|\|?(?=[\s\"'\u201d\u2019]|$)|\|(?=\|))")
_LAST_DANDA = re.compile(rf"({_INDIC} *)(\|\|?)(?=\s*$)")
_SENTENCE_END = re.compile("\\w\\W{0,2}[.!?\u2026\u3002\uff01\uff1f\u061f\u0964|]\\W*$")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{6}")
_ROWS_SHOWN = 3
_WIDTH_SHOWN = 160

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # A space is any run of blanks, and `(` stands for Festival's prompts.
    columns: list[str]
    lines_before_data: int
    quoted: bool  # If not, a quote is part of the text, and a row is exactly one line.
    layout: str | None = None  # What a file without a header is known as.
    text_runs_on: bool = False  # The last column takes the rest of the line.


def loose_cells(line: str, delimiter: str) -> list[str]:
    """Good enough to tell what the columns are."""
    if delimiter in ",;" or line.startswith('"'):
        line = line[:LONGEST_LINE]
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = split_cells(line, delimiter)
    return [cell.strip().strip('"') for cell in cells]


def split_cells(line: str, delimiter: str, most: int = 0) -> list[str]:
    """Without regard to quotes. The last of `most` cells takes the rest of the line."""
    if delimiter == "(":
        prompt = FESTIVAL.fullmatch(line)
        return [prompt[1], re.sub(r'\\(["\\])', r"\1", prompt[2])] if prompt else [line]
    if delimiter != "|" or line.isascii():
        return line.split(None if delimiter == " " else delimiter, most - 1)
    is_spaced = line.partition("|")[2].startswith(" ")
    first, bar, rest = line.partition("|")
    rest = (_LAST_DANDA if is_spaced else _DANDA).sub(lambda m: m[1] + "\0" * len(m[2]), rest)
    return [cell.replace("\0", "|") for cell in (first + bar + rest).split("|", most - 1)]


def is_quoted(first_line: str, delimiter: str) -> bool:
    return delimiter in ",;" or first_line.lstrip().startswith('"')


def is_sentence(cell: str) -> bool:
    """Whether it cannot be a name or a label. What is no sentence may still be a text."""
    words = cell.split()
    if not any(map(str.isalpha, cell[:200])):
        return False
    if len(words) > 3 or _SENTENCE_END.search(cell[-40:]) or _UNSPACED.search(cell):
        return True
    return any(word[0].islower() for word in words[1:])


def are_sentences(cells: Iterable[str]) -> bool:
    return mostly(is_sentence(cell) for cell in cells if cell)


def mostly(truths: Iterable[object]) -> bool:
    """At least half, and at least one."""
    found = list(map(bool, truths))
    return any(found) and 2 * sum(found) >= len(found)


def first_rows(lines: Iterable[str]) -> str:
    """Indented, on lines of their own, and safe to print."""
    shown = (one_safe_line(line, _WIDTH_SHOWN) for line in lines if line.strip())
    return "".join(f"\n    {line}" for line in islice(shown, _ROWS_SHOWN)) + "\n"


def one_safe_line(text: str, width: int) -> str:
    """Without what would steer a terminal, or a URL's secrets."""
    text = without_url_secrets(text[: 10 * width])
    text = re.sub("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]", lambda m: ascii(m[0])[1:-1], text)
    return text if len(text) <= width else text[: width - 3] + "..."
