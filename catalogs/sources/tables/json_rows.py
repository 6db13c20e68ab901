"""The objects of a JSON Lines file, or of a JSON array."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from pydantic_core import from_json

from catalogs.sources.listing import LINE_TOO_LONG, LONGEST_LINE, Listing, SourceError


@dataclass(frozen=True)
class BadRow:
    reason: str
    content: str


Numbered = Iterator[tuple[int, dict[str, Any] | BadRow]]


def json_rows(listing: Listing) -> Numbered:
    """Each object with its line number; in an array, with its position."""
    lines = (
        (number, line)
        for number, line in enumerate(listing.lines(), 1)
        if (start := line.lstrip()) and not start.startswith(("#", "//"))
    )
    first = next(lines, None)
    if first is None:
        return
    if first[1].lstrip().startswith("["):
        yield from _array(listing)
        return
    for number, line in chain([first], lines):
        if len(line) > LONGEST_LINE:
            yield number, BadRow(LINE_TOO_LONG, line)
            continue
        try:
            row = from_json(line.rstrip(", \t"), cache_strings="keys")
        except ValueError:
            row = None
        yield number, row if isinstance(row, dict) else BadRow("line is no JSON object", line)


def _array(listing: Listing) -> Numbered:
    with listing.text() as text:
        content = text.read()
    try:
        rows = from_json(content.removeprefix("\ufeff"))
    except ValueError as error:
        raise SourceError(f"{listing.label} is not valid JSON: {error}.") from None
    for number, row in enumerate(rows, 1):
        yield number, row if isinstance(row, dict) else BadRow("entry is no JSON object", str(row))
