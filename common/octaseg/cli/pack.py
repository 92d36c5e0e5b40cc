"""Make a zip of a bundle that runs without octaseg, for MONAI Label, MONAI Deploy or a colleague."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", help="a shipped bundle's name, or a trained one's directory")
    parser.add_argument("--output", type=Path, required=True, help="a new file NAME.zip; the bundle will be NAME")
    parser.add_argument("--overlay", nargs="+", default=[], help="configs to merge in, such as methods/frangi")
    parser.add_argument("--fov_mm", help="the field size, such as 3, to assume for scans that do not state theirs")


def run(args: argparse.Namespace) -> None:
    from ..bundle.packing import pack

    has_weights = pack(args.bundle, args.output.expanduser(), overlays=args.overlay, fov_mm=args.fov_mm)
    print(f"Wrote {args.output}." + ("" if has_weights else " It has no weights, so it can only train."))
