"""Studies that the benchmarks assemble from the records of the public data sets."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from octaseg.cli import main
from octaseg.core.record import Record, format_fov
from octaseg.io.table_writer import write_table


def build_manifest_row(record: Record, **cells: object) -> dict[str, object]:
    row = {"image": record.image.absolute(), "fov_mm": record.fov_mm and format_fov(record.fov_mm)}
    return row | {name: getattr(record, name) for name in ("eye_id", "scanner", "laterality")} | cells


def write_manifest(rows: Sequence[Mapping[str, object]], path: Path) -> Path:
    write_table(rows, path, columns=list(dict.fromkeys(column for row in rows for column in row)))
    return path


def analyze_manifest(manifest: Path, directory: Path) -> Path:
    """Run `octaseg analyze` with the shipped model, and return `directory`."""
    with redirect_stdout(sys.stderr):
        if main(["analyze", "--manifest", str(manifest), "--output_dir", str(directory)]):
            raise RuntimeError(f"the analysis of {manifest} failed")
    return directory


def analyze_rows(rows: Sequence[Mapping[str, object]], directory: Path) -> Path:
    return analyze_manifest(write_manifest(rows, directory.with_suffix(".csv")), directory)
