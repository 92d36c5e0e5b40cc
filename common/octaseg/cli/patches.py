"""Export representative patches for annotation, and convert the annotated patches to labels."""

import argparse
from pathlib import Path

from ..core.targets import BUILTIN_TARGETS, VESSEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="step", required=True)
    export = subparsers.add_parser("export", help="select patches and write them as PNG images")
    export.add_argument("--manifest", type=Path, required=True)
    export.add_argument("--output_dir", type=Path, required=True, help="a new or empty directory")
    export.add_argument("--target", default=VESSEL, help=f"{', '.join(BUILTIN_TARGETS)} or custom (default: {VESSEL})")
    export.add_argument("--count", type=int, default=32, help="number of patches, each 1/64 of a scan (default: 32)")
    export.add_argument("--scans", type=int, default=8, help="number of scans to sample (default: 8)")
    export.add_argument("--seed", type=int, default=0)
    collect = subparsers.add_parser("collect", help="convert the annotated patches to labels and a manifest")
    collect.add_argument("output_dir", type=Path, help="the output_dir of the export")


def run(args: argparse.Namespace) -> None:
    from ..labelling import collect_patches, export_patches
    from ..labelling.patch_directory import ANNOTATION_DIRECTORY, MANIFEST_FILE, PATCH_DIRECTORY

    directory = args.output_dir.expanduser()
    if args.step == "export":
        settings = {"target": args.target, "patch_count": args.count, "scan_count": args.scans, "seed": args.seed}
        scan_count = export_patches(args.manifest.expanduser(), directory, **settings)
        print(f"Wrote {args.count} patches of {scan_count} scans to {directory / PATCH_DIRECTORY}.")
        print(f"Annotate {args.target} in a saturated colour and save as PNG in {directory / ANNOTATION_DIRECTORY}.")
        print(f"Also save patches that contain no {args.target}. Then run: octaseg patches collect {directory}")
    else:
        label_count, patch_count = collect_patches(directory)
        print(f"Collected {label_count} of {patch_count} patches. Train with --manifest {directory / MANIFEST_FILE}")
