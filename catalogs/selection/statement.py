"""A selection in words: in full for its maker, and for a card with only what may be public."""

from collections.abc import Collection

from catalogs.pages.markdown import table
from catalogs.selection.clips import Selection, select, table_for
from catalogs.selection.pool import Size
from catalogs.store.reader import open_output
from configs.selection import SelectionSettings

_HEADER = ["Rule", "Hours", "Clips", "Speakers"]
_START = "all clips"
_PRIVATE = "a choice that is not stated here"


def dry_run_text(selection: Selection) -> str:
    """What each rule leaves, and what each split gets."""
    sizes = [(_START, selection.start), *((rule.name, size) for rule, size in selection.steps)]
    how = f", by {selection.drawn.method}" if selection.drawn else ""
    sizes += [(f"= {name}{how}", size) for name, size in selection.splits.items()]
    lines = [_HEADER, *([name, *_cells(size)] for name, size in sizes)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    shown = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in lines)
    return "\n".join([*shown, *selection.notes])


def preview(output: str, settings: SelectionSettings) -> str:
    with table_for(open_output(output), settings) as clips:
        return dry_run_text(select(clips, settings))


def summary_lines(selection: Selection) -> list[str]:
    left_out = [f"Left out: {selection.describe_left_out()}."] * bool(selection.left_out)
    return left_out + selection.notes


def card_section(selection: Selection, published: Collection[str]) -> str:
    """Empty for a whole output. `published` are the columns that go with the card."""
    rows, before = [], selection.start
    for rule, size in selection.steps:
        if rule.is_asked_for or size != before:
            is_public = rule.discloses is not None and rule.discloses <= {*published, "split"}
            rows.append([rule.name if is_public else _PRIVATE, *_cells(size)])
        before = size
    parts = []
    if rows:
        parts.append("Each rule narrows down what the one above it leaves.")
        parts.append(table(_HEADER, [[_START, *_cells(selection.start)], *rows]))
    if drawn := selection.drawn:
        shares = "/".join(f"{share:g}" for share in selection.settings.split_shares)
        parts.append(f"The splits were drawn at {shares}, and share no {drawn.method}.")
        splits = [[name, *_cells(size)] for name, size in selection.splits.items()]
        parts.append(table(["Split", *_HEADER[1:]], splits))
    if edited := sum(len(piece.edits) for piece in selection.pieces):
        parts.append(
            f"A reviewer chose the audio or corrected the text of {edited:,} of the clips."
        )
    return "\n\n".join(["## Selection", *parts]) if parts else ""


def _cells(size: Size) -> list[str]:
    hours = size.seconds / 3600
    return [f"{hours:,.{2 if hours >= 1 else 4}f}", f"{size.clips:,}", f"{size.speakers:,}"]
