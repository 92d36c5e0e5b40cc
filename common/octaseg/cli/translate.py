"""Plot a DCDA run's translations and cycle reconstructions of a source scan and a target scan."""

import argparse
from pathlib import Path

from ..core.errors import UserError
from ..core.output_directory import validate_output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a scan of the labelled modality")
    parser.add_argument("target", type=Path, help="a scan of the unlabelled modality")
    parser.add_argument("--bundle", type=Path, required=True, help="a trained bundle, next to its .work directory")
    parser.add_argument("--output", type=Path, required=True, help="a new PNG file")
    parser.add_argument("--fov_mm", help="the field of view of both scans, if the run used a fixed pixel size")


def run(args: argparse.Namespace) -> None:
    from ..bundle import open_workflow
    from ..core.record import Record, parse_fov
    from ..io.bundle_files import find_bundle
    from ..io.reader import read_scan
    from ..training.figures import plot_translations, translate_scans
    from ..training.storage import TRANSLATOR_FILE, get_work_directory, load_weights

    validate_output_file(args.output, suffix=".png")
    weights_path = get_work_directory(find_bundle(args.bundle).resolve()) / TRANSLATOR_FILE
    if not weights_path.is_file():
        raise UserError(f"there is no translator at {weights_path}; only a finished DCDA run writes that file")
    parsers = [open_workflow(args.bundle, config).parser for config in ("train", "inference")]
    scans = []
    for path, parser in zip((args.source, args.target), parsers, strict=True):  # the two domains have different grids
        record = Record(image=path, name=str(path), output_stem="", fov_mm=parse_fov(args.fov_mm))
        scans.append(parser.get_parsed_content("grid").resample(read_scan(record)))
    drst = load_weights(parsers[0].get_parsed_content("drst"), weights_path)
    plot_translations(translate_scans(drst, scans), args.output)
    print(f"Wrote {args.output}")
