"""Plot how an ACRROSS model separates anatomy from appearance in two scans."""

import argparse
from pathlib import Path

from ..core.errors import UserError
from ..core.output_directory import validate_output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scans", nargs=2, type=Path, help="two scans, preferably of the same eye")
    parser.add_argument("--output", type=Path, required=True, help="a new PNG file")
    parser.add_argument("--fov_mm", help="the field of view of both scans, such as 3")
    parser.add_argument("--scanners", nargs=2, default=["", ""], help="their scanner names, as used in training")
    parser.add_argument("--bundle", default="acrross", help="a shipped bundle's name, or a bundle directory")


def run(args: argparse.Namespace) -> None:
    from ..bundle import open_workflow
    from ..core.record import Record, parse_fov
    from ..io.bundle_files import CVAE_FILE
    from ..training.figures import disentangle_scans, plot_disentanglement
    from ..training.storage import load_weights

    validate_output_file(args.output, suffix=".png")
    parser = open_workflow(args.bundle, "inference", device="cpu").parser
    if "cvae" not in parser:
        raise UserError(f"{args.bundle} is not an ACRROSS bundle")
    cvae = load_weights(parser.get_parsed_content("cvae"), parser["bundle_root"] / CVAE_FILE)
    records = [
        Record(image=path, name=str(path), output_stem="", scanner=scanner, fov_mm=parse_fov(args.fov_mm))
        for path, scanner in zip(args.scans, args.scanners, strict=True)
    ]
    plot_disentanglement(disentangle_scans(parser.get_parsed_content("segmenter"), cvae, records), args.output)
    print(f"Wrote {args.output}")
