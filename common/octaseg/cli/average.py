"""Register and average each eye's repeat scans, and write a manifest for `octaseg analyze`."""

import argparse
from pathlib import Path

from ..core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--manifest", type=Path, nargs="+", required=True, help="CSV with image and eye_id columns")
    parser.add_argument("--output_dir", type=Path, required=True, help="directory for the averages and scans.csv")


def run(args: argparse.Namespace) -> None:
    from ..study_analysis import run_average

    result = run_average(args.manifest, args.output_dir)
    print(result.text)
    if result.failed_count:
        raise UserError(f"{result.failed_count} of the scans could not be read; see the message column of repeats.csv")
