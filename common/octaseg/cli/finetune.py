"""Fine-tune a trained model on a few labelled scans or patches, and report Dice before and after."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--manifest", nargs="+", type=Path, required=True, help="CSV files of scans and their labels")
    parser.add_argument("--output_dir", type=Path, required=True, help="a new or empty directory for the new bundle")
    parser.add_argument("--bundle", default="acrross", help="a shipped bundle's name, or a bundle directory")
    parser.add_argument("--targets", nargs="+", help="the targets to fine-tune (default: all that have labels)")
    parser.add_argument("--fov_mm", help="the field of view, such as 3 or 6x6, of scans that do not specify one")
    parser.add_argument("--label_patches", type=int, help="use only this many patches, each 1/64 of a scan")
    parser.add_argument("--max_steps", type=int)
    parser.add_argument("--learning_rate", type=float)
    parser.add_argument("--seed", type=int)


def run(args: argparse.Namespace) -> None:
    from ..fine_tuning import fine_tune

    names = ("manifest", "output_dir", "fov_mm", "label_patches", "max_steps", "learning_rate", "seed")
    settings = {name: value for name in names if (value := getattr(args, name)) is not None}
    fine_tune(args.bundle, tuned_targets=args.targets, **settings)
