"""Measure corrected masks in an output directory, or external masks."""

import argparse
from pathlib import Path

from ..core.errors import UserError
from .analyze import add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("results", nargs="?", type=Path, metavar="OUT", help="an output directory with corrected masks")
    source.add_argument("--manifest", nargs="+", type=Path, help="manifests whose label columns list the masks")
    parser.add_argument("--output_dir", type=Path, help="the output directory for --manifest")
    parser.add_argument("--fov_mm", help="the field size of manifest rows without one, such as 3 or 15x9")
    parser.add_argument(
        "--reference_axial_length_mm", type=float, metavar="MM", help="the axial length that the scanner assumes"
    )
    parser.add_argument("--targets", nargs="+", default=(), help="custom targets, each with a TARGET_label column")
    add_study_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ..results import ResultFolder
    from ..results.labels import measure_labels

    reference_length_mm = args.reference_axial_length_mm
    overrides = {} if reference_length_mm is None else {"reference_axial_length_mm": reference_length_mm}
    if args.results:
        if args.output_dir or args.fov_mm or args.targets or args.replace_scans:
            raise UserError("--output_dir, --fov_mm, --targets and --replace_scans require --manifest")
        summary = ResultFolder.reopen(args.results, show_scan_images=args.show_scan_images, **overrides).finish()
    elif args.output_dir:
        summary = measure_labels(
            args.manifest,
            args.output_dir,
            fov_mm=args.fov_mm,
            custom_targets=args.targets,
            measure_settings=overrides,
            replace_scans=args.replace_scans,
            show_scan_images=args.show_scan_images,
        )
    else:
        raise UserError("--manifest requires --output_dir")
    print(summary.text)
    if summary.failed:
        raise UserError(f"{summary.failed} of {summary.ok + summary.failed} scans failed")
