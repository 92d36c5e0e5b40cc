"""Write a simulated cohort: scans, exact labels and a manifest."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_dir", type=Path, required=True, help="a new or empty directory, or a previous cohort")
    parser.add_argument("--eyes", type=int, default=12, help="number of eyes (default: %(default)s)")
    parser.add_argument(
        "--repeats", type=int, default=3, help="number of scans per eye and visit (default: %(default)s)"
    )
    parser.add_argument("--size", type=int, default=304, help="image width in pixels (default: %(default)s)")
    parser.add_argument("--fov_mm", type=float, default=3.0, help="field of view in mm (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--modality", choices=("octa", "oct"), default="octa", help="default: %(default)s")
    parser.add_argument("--groups", action="store_true", help="control and disease groups, with two eyes per patient")
    parser.add_argument("--visits", type=int, default=1, help="number of visits per eye (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    from ..simulation import write_cohort

    names = ("eyes", "repeats", "size", "fov_mm", "seed", "modality", "groups", "visits")
    manifest = write_cohort(args.output_dir, **{name: getattr(args, name) for name in names})
    print(f"Wrote {args.eyes * args.visits * args.repeats} simulated scans, listed in {manifest}")
