"""Compare evaluations: a table of mean and SD, paired tests against the first, and box plots."""

import argparse
from pathlib import Path

from ..core.errors import UserError, require_training_extra
from ..core.output_directory import validate_output_directory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("evaluations", type=Path, nargs="+", help="the output_dir of each evaluation")
    parser.add_argument("--names", nargs="+", help="one per evaluation; equal names are seeds of one method")
    parser.add_argument("--output_dir", type=Path, default=Path("comparison"), help="a new or empty directory")


def run(args: argparse.Namespace) -> None:
    with require_training_extra("octaseg compare"):
        from ..metrics.comparison import Comparison
        from ..metrics.comparison_report import write_comparison

    directories, output_directory = [path.expanduser() for path in args.evaluations], args.output_dir.expanduser()
    names = args.names or [path.as_posix() for path in args.evaluations]
    if len(names) != len(directories):
        raise UserError(f"--names needs {len(directories)} names, one per evaluation, not {len(names)}")
    validate_output_directory(output_directory)
    print(write_comparison(Comparison(directories, names), output_directory))
    print(f"The tests and box plots are in {output_directory}")
