"""Copy the shipped bundles into a directory, for `python -m monai.bundle run`."""

import argparse
import shutil
from pathlib import Path

from ..core.output_directory import validate_output_directory
from ..io.bundle_files import SHIPPED_BUNDLES_DIRECTORY


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="it gets a new subdirectory for each bundle")


def run(args: argparse.Namespace) -> None:
    output_directory = args.directory.expanduser()
    names = sorted(path.parts[-3] for path in SHIPPED_BUNDLES_DIRECTORY.glob("*/configs/metadata.json"))
    validate_output_directory(output_directory, output_names=names)
    for name in names:
        source, ignore = SHIPPED_BUNDLES_DIRECTORY / name, shutil.ignore_patterns("__pycache__")
        print(shutil.copytree(source, output_directory / name, ignore=ignore, dirs_exist_ok=True))
