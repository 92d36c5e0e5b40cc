"""Update a bundle from an earlier release in place: its training configs and its exported model."""

import argparse

from ..io.bundle_files import find_bundle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", help="the directory of a bundle")


def run(args: argparse.Namespace) -> None:
    from ..bundle.bundle_writer import ORIGINAL_CONFIGS_DIRECTORY, migrate_bundle

    if migrate_bundle(bundle := find_bundle(args.bundle)):
        print(f"Migrated {bundle}. The original configs are in {bundle / ORIGINAL_CONFIGS_DIRECTORY}")
    else:
        print(f"The configs of {bundle} already have the current format.")
