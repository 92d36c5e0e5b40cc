"""Register the repeat scans of a manifest, and render an overlay of each pair."""

import argparse
from pathlib import Path

from ..core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--manifest", type=Path, nargs="+", required=True, help="CSV with image and eye_id columns")
    parser.add_argument("--output_dir", type=Path, required=True, help="directory for pairs.csv and the figures")
    parser.add_argument("--min_correlation", type=float, help="drop pairs below this value (default: as in training)")
    parser.add_argument("--max_partners", type=int, help="maximum number of pairs per scan (default: as in training)")


def run(args: argparse.Namespace) -> None:
    from ..io.manifest import read_manifests
    from ..registration.report import TABLE_FILE, write_registration_report

    directory = args.output_dir.expanduser()
    limits = {name: value for name in ("min_correlation", "max_partners") if (value := getattr(args, name)) is not None}
    summary, failure_count = write_registration_report(read_manifests(args.manifest), directory, **limits)
    print(f"{summary}. See {directory / TABLE_FILE}")
    if failure_count:
        raise UserError(f"{failure_count} of the scans failed; see the message column of {directory / TABLE_FILE}")
