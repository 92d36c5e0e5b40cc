"""A CSV writer that prevents formula injection in spreadsheets."""

import codecs
import csv
import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from tempfile import TemporaryFile

from ..core.atomic import write_atomically

_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER_PATTERN = re.compile(r"[+-]\d*[.,]?\d+([eE][+-]?\d+)?")


def write_table(rows: Iterable[Mapping[str, object]], path: Path, *, columns: Sequence[str]) -> None:
    """Write `columns`. None, NaN and missing keys are empty cells; formula-like text is escaped with an apostrophe."""
    # Rows are spooled, so that memory use is constant although the first bytes depend on all of them.
    with write_atomically(Path(path)) as temporary_path, TemporaryFile(dir=temporary_path.parent) as spool:
        writer = csv.writer(codecs.getwriter("utf-8")(spool, "backslashreplace"))
        writer.writerow(map(_format_cell, columns))
        writer.writerows([_format_cell(row.get(column)) for column in columns] for row in rows)
        spool.seek(0)
        is_ascii = all(line.isascii() for line in spool)
        spool.seek(0)
        with temporary_path.open("wb") as file:
            # Excel needs the byte-order mark to detect UTF-8. ASCII goes without one, which some parsers mishandle.
            file.write(b"" if is_ascii else codecs.BOM_UTF8)
            shutil.copyfileobj(spool, file)


def _format_cell(value: object) -> str:
    if type(value) is float:  # most cells; `isinstance(value, Real)` is slow
        return "" if math.isnan(value) else repr(value)
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    text = str(value)
    is_formula = (
        not isinstance(value, Real) and _FORMULA_PATTERN.match(text) and not _SIGNED_NUMBER_PATTERN.fullmatch(text)
    )
    return f"'{text}" if is_formula else text
