"""Files with a key and a value on each line, as Kaldi, LibriSpeech and MLS have them."""

from collections.abc import Iterator

from catalogs.sources.listing import LONGEST_LINE, Listing


def keyed_lines(listing: Listing) -> Iterator[tuple[str, str | None]]:
    """The value is None where the line is too long."""
    for line in listing.lines():
        if (cells := line.split(None, 1)) and cells[0] != "#":
            value = cells[1].strip() if cells[1:] else ""
            yield cells[0][:1000], None if len(line) > LONGEST_LINE else value
