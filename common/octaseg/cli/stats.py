"""Compare the groups of a study, and write the tables, figures and methods of a paper."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_location_arguments(parser)
    parser.add_argument("--group", required=True, metavar="COLUMN", help="the manifest column that defines the groups")
    parser.add_argument("--covariates", nargs="+", default=(), metavar="COLUMN", help="columns to adjust for")
    parser.add_argument(
        "--categorical",
        nargs="+",
        default=(),
        metavar="COLUMN",
        help="covariates whose numbers are codes, such as site",
    )
    parser.add_argument("--control", metavar="GROUP", help="the reference group; each eye gets z-scores against it")
    parser.add_argument("--visit", help="a visit's label, or each eye's first or last (default: every visit in turn)")
    parser.add_argument(
        "--measurements", nargs="+", default=(), metavar="COLUMN", help="default: all whole-scan measurements"
    )
    parser.add_argument(
        "--otsu", action="store_true", help="repeat the analysis with Otsu masks, as a sensitivity check"
    )


def add_study_location_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="OUT", help="the output directory of octaseg analyze")
    parser.add_argument(
        "--sources", nargs="+", type=Path, default=(), metavar="PATH", help="manifests or scan directories that moved"
    )


def run(args: argparse.Namespace) -> None:
    from ..study_analysis import run_statistics

    names = ("group", "covariates", "categorical", "control", "visit", "measurements", "otsu", "sources")
    print(run_statistics(args.results, **{name: getattr(args, name) for name in names}).text)
