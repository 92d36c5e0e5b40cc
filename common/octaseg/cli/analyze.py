"""Segment and measure a directory of scans, and write a report."""

import argparse
from pathlib import Path
from typing import Any

from ..core.errors import require_training_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scans", nargs="?", type=Path, help="a directory of scans (default: simulated scans)")
    parser.add_argument("--manifest", nargs="+", type=Path, help="tables that list the scans, instead of a directory")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--fov_mm", help="the field size, such as 3 or 6x6, of scans that do not state theirs")
    parser.add_argument("--bundle", default="acrross", help="a shipped bundle's name, or a trained one's directory")
    parser.add_argument("--masks_only", action="store_true", help="no measurements, quality flags or report")
    parser.add_argument("--save_probabilities", action="store_true")
    parser.add_argument("--device", help="a PyTorch device such as cuda (default: the exported model on the CPU)")
    parser.add_argument(
        "--update_model",
        action="store_true",
        help="segment a study from other weights again with this bundle, keeping its corrected masks",
    )
    add_study_arguments(parser)


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replace_scans",
        action="store_true",
        help="accept that most scans have new content under their previous names",
    )
    parser.add_argument(
        "--show_scan_images",
        action=argparse.BooleanOptionalAction,
        help="show scans with a study_id in the report, including any burnt-in name (default: draw their masks)",
    )


def run(args: argparse.Namespace) -> None:
    from ..inference.analysis import build_runtime_analysis
    from ..inference.specification import UnsupportedByRuntime
    from ..io.bundle_files import find_bundle

    bundle = find_bundle(args.bundle)
    names = ("manifest", "output_dir", "fov_mm", "masks_only", "save_probabilities", "device")
    options = {"dataset_dir": args.scans} | {name: getattr(args, name) for name in names}
    # Set on the evaluator, because the config of a bundle from format 1 has no top-level key for them.
    options |= {f"evaluator#{name}": getattr(args, name) or None for name in ("update_model", "replace_scans")}
    options["evaluator#show_scan_images"] = args.show_scan_images
    settings = {name: value for name, value in options.items() if value is not None}
    try:
        analysis: Any = build_runtime_analysis(bundle, **settings)
    except UnsupportedByRuntime as error:
        with require_training_extra(f"{args.bundle} cannot run on the exported model ({error}), so it"):
            from ..bundle import open_workflow
        analysis = open_workflow(bundle, "inference", **settings)
    analysis.run()
