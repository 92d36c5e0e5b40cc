"""Export a bundle's network, so that it runs without PyTorch."""

import argparse

from ..core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", help="the directory of a trained bundle; it gets models/runtime")


def run(args: argparse.Namespace) -> None:
    from ..bundle.export import export_runtime_model
    from ..io.bundle_files import EXPORT_FILE, find_bundle

    if not export_runtime_model(bundle := find_bundle(args.bundle)):
        raise UserError(f"cannot export {args.bundle}")
    print(f"Wrote {bundle / EXPORT_FILE.parent}")
