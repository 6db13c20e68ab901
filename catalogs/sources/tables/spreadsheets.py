"""Excel and OpenDocument workbooks. Each sheet is then read as any other table."""

import csv
import io
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from catalogs.sources.listing import Listing, SourceError
from catalogs.sources.paths import split_in


def is_spreadsheet(name: str) -> bool:
    # Excel keeps `~$NAME` beside a workbook that is open.
    return name.lower().endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")) and name[:2] != "~$"


if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook


def sheets(listing: Listing) -> list[Listing]:
    """Those that are visible and hold anything. A sheet's name may give its split."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with listing.open() as file, CalamineWorkbook.from_filelike(file) as book:
            texts = {
                sheet.name: text
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and (text := _as_tsv(_rows(book, sheet.name, listing.name)))
            }
    except CalamineError as error:
        raise SourceError(
            f"{listing.label} cannot be opened as a spreadsheet: {error}. Save it again, "
            "without a password, or as CSV."
        ) from None
    settings = listing.settings.model_copy(update={"encoding": "utf-8"})
    return [
        replace(
            listing,
            label=f"{listing.label}:{name}" if len(texts) > 1 else listing.label,
            settings=settings,
            split=split_in(name) or listing.split,
            opener=partial(io.BytesIO, text),
            is_sheet=True,
        )
        for name, text in texts.items()
    ]


def _rows(book: "CalamineWorkbook", name: str, file_name: str) -> list[list]:
    """A cell that is merged downwards, as a speaker's often is, stands in each of its rows."""
    has_merges = not file_name.lower().endswith(".ods")  # The library cannot list those of ODS.
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if first >= top and rows and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _as_tsv(rows: list[list]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in rows:
        cells = list(map(_cell, row))
        if len(cells) == 1:  # A list with bars, pasted into the first column.
            text.write(cells[0] + "\n")
        else:
            writer.writerow(cells)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    """A spreadsheet holds 7 as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
