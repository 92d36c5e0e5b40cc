"""List the scans of a directory in a manifest, to be completed in a spreadsheet."""

import argparse
from collections import Counter
from pathlib import Path

from ..core.errors import UserError
from ..core.output_directory import validate_output_file
from ..core.record import Record

SUGGESTION_COLUMN = "suggested_fov_mm"
PUBLIC_DATASETS = ("octa500_3mm", "octa500_6mm", "rose1", "octagon")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="the directory of scans")
    parser.add_argument("--output", type=Path, default=Path("scans.csv"), help="a new file (default: scans.csv)")
    parser.add_argument("--public", choices=PUBLIC_DATASETS, help="the directory is this labelled public data set")
    parser.add_argument("--labels", type=Path, help="for octagon: the directory of FAZ masks")


def run(args: argparse.Namespace) -> None:
    from ..io.discovery import find_scans
    from ..io.manifest_builder import DETECTED_COLUMNS, FILE_NAME, HEADER, build_manifest_row, write_manifest
    from ..io.table_reader import WORKBOOK_SUFFIXES

    output_path = args.output.expanduser()
    validate_output_file(output_path)
    if output_path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UserError(f"--output is written as CSV, so its suffix cannot be {output_path.suffix}; use .csv")
    if (args.public == "octagon") != (args.labels is not None):
        raise UserError("--labels and --public octagon require each other")
    if args.public:
        write_manifest(rows := _list_public_dataset(args), output_path)
        print(f"Listed {len(rows)} scans of {args.public} in {output_path}.")
        return
    records, skipped_count = find_scans(args.directory)
    manifest_rows = [build_manifest_row(record) for record in records]
    for record, row in zip(records, manifest_rows, strict=True):
        if not row.cells["fov_mm"] and (suggested_fov_mm := _estimate_field_width(record)):
            row.cells[SUGGESTION_COLUMN] = suggested_fov_mm
        for warning in row.warnings:
            print(f"check {record.name}: {warning}")
    write_manifest([row.cells for row in manifest_rows], output_path)
    print(f"Listed {len(records)} scans in {output_path} and skipped {skipped_count} other files.")
    for column in DETECTED_COLUMNS:
        counts = Counter(row.sources.get(column) for row in manifest_rows)
        print(f"  {column}: {counts[HEADER]} from headers, {counts[FILE_NAME]} from file names, {counts[None]} empty")
    print("The column value_sources has the source of each value. Verify the values from file names.")
    if suggestion_count := sum(SUGGESTION_COLUMN in row.cells for row in manifest_rows):
        print(
            f"For {suggestion_count} scans without fov_mm, {SUGGESTION_COLUMN} is a rough estimate from the anatomy. "
            "It is never used: enter the scanner's nominal size in fov_mm."
        )


def _estimate_field_width(record: Record) -> float | None:
    from ..io.reader import read_scan
    from ..quality import inspect_scan

    try:
        return inspect_scan(read_scan(record), {})[0].fov_mm
    except (UserError, OSError):  # `octaseg analyze` reports it in the scan's row
        return None


def _list_public_dataset(args: argparse.Namespace) -> list[dict[str, object]]:
    from ..io.public_datasets import list_octa500, list_octagon, list_rose1

    directory = args.directory.expanduser().absolute()
    if args.public == "octagon":
        return list_octagon(directory, args.labels.expanduser())
    if args.public == "rose1":
        return list_rose1(directory)
    return list_octa500(directory, fov_mm=3 if args.public == "octa500_3mm" else 6)
