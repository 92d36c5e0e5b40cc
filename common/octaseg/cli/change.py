"""Register each eye's visits, and compare each change with the limit of agreement."""

import argparse

from ..core.errors import UserError
from .stats import add_study_location_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_location_arguments(parser)
    parser.add_argument(
        "--visits", nargs="+", default=(), metavar="VISIT", help="the visits to compare, earliest first (default: all)"
    )
    parser.add_argument(
        "--measurements", nargs="+", default=(), metavar="COLUMN", help="default: all whole-scan measurements"
    )


def run(args: argparse.Namespace) -> None:
    from ..study_analysis import run_change

    result = run_change(args.results, visits=args.visits, measurements=args.measurements, sources=args.sources)
    print(result.text)
    if not result.compared_count:
        raise UserError(f"every pair of visits was refused; the message column of {result.path} gives the reasons")
