"""A reader for manifests as spreadsheets save them: CSV files and workbooks."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from .headings import find_column

MAX_BYTE_COUNT = 256 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_TITLE_LINE_COUNT = 50
_SEPARATORS = "\t,;|"  # a single-column table gets the first, so that its cells may contain commas
_NO_HEADER_MESSAGE = "the table has no `image` column; add a header line that names one"

_NumberedRows = Iterator[tuple[int, list[str]]]


def read_table(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells by heading. Title lines, empty rows and repeated headers are skipped."""
    if not path.is_file():
        raise UserError("no such file; a manifest is a CSV or .xlsx file with an `image` column")
    if path.stat().st_size > MAX_BYTE_COUNT:
        raise UserError(f"the file is larger than {MAX_BYTE_COUNT >> 20} MB; split it")
    rows = _read_workbook(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else _read_csv(path)
    header = [heading.strip() for heading in next(rows)[1]]
    if duplicates := [heading for heading, count in Counter(header).items() if heading and count > 1]:
        raise UserError(f"the column {duplicates[0]!r} appears twice; remove or rename one")
    for line, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells) and len(cells) > len(header):
            raise UserError(f"line {line} has more cells than the header; quote text that contains the separator")
        if any(cells) and cells != header:
            yield line, {heading: cell for heading, cell in zip_longest(header, cells, fillvalue="") if heading}


def _read_csv(path: Path) -> _NumberedRows:
    """The rows from the header on."""
    try:
        text = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
    except UnicodeDecodeError:
        raise UserError('the file is not UTF-8 text; specify the .xlsx workbook, or save it as "CSV UTF-8"') from None
    candidates = [
        (score, index, separator)
        for index, line in enumerate(islice(text, _MAX_TITLE_LINE_COUNT))
        for separator in _SEPARATORS
        if (score := _score_header(line.split(separator)))
    ]
    if not candidates:
        raise UserError(_NO_HEADER_MESSAGE)
    _, header_index, separator = max(candidates, key=lambda candidate: candidate[0])
    text.seek(0)
    reader = csv.reader(islice(text, header_index, None), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield header_index + reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"line {header_index + reader.line_num} is not valid CSV ({error}); check its quotes") from None


def _read_workbook(path: Path) -> _NumberedRows:
    """The rows from the header on, of the only visible sheet that has a header."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    tables = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for metadata in workbook.sheets_metadata:
                if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
                    rows = _read_sheet(workbook.get_sheet_by_name(metadata.name, load_merged_cells=True))
                    if any(scores := [_score_header(cells) for cells in rows[:_MAX_TITLE_LINE_COUNT]]):
                        tables[metadata.name] = islice(enumerate(rows, 1), scores.index(max(scores)), None)
    except CalamineError as error:
        raise UserError(f"cannot read the workbook ({error}); save it as .xlsx without a password") from None
    if len(tables) > 1:
        raise UserError(f"the sheets {', '.join(map(repr, tables))} each have an `image` column; hide all but one")
    if not tables:
        raise UserError(_NO_HEADER_MESSAGE)
    return tables.popitem()[1]


def _read_sheet(sheet: Any) -> list[list[str]]:
    rows = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # a value that is merged over rows applies to each
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = rows[top][left]
    return rows


def _format_cell(value: Any) -> str:
    """The text of a workbook cell, as a CSV export would contain it."""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(getattr(value, "value", value))  # an error cell has a `value`, such as #N/A


def _score_header(cells: Sequence[str]) -> tuple[int, ...]:
    """The counts of standard headings and of cells; empty if no heading denotes the `image` column."""
    columns = {find_column(cell) for cell in cells if len(cell) < 100} - {None}
    return (len(columns), len(cells)) if "image" in columns else ()
