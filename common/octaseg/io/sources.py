"""Resolution of a command's input arguments to records."""

import atexit
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..core.errors import UserError
from ..core.record import Record, parse_fov
from .discovery import find_scans
from .manifest import read_manifests


def list_scans(
    *,
    manifest: Path | Sequence[Path] | None = None,
    dataset_dir: Path | None = None,
    fov_mm: object = None,
    output_dir: Path | None = None,
    simulated_modality: str = "octa",
) -> list[Record]:
    """The rows of `manifest`, the files in `dataset_dir` or, with neither, the simulated cohort.

    `fov_mm` is the default for records without a field size.
    """
    default_fov = parse_fov(fov_mm)
    if manifest and dataset_dir:
        raise UserError("specify a directory of scans or a manifest, not both")
    if dataset_dir:
        records, skipped_count = find_scans(Path(dataset_dir), skip=output_dir)
        if skipped_count:
            print(f"Skipping {skipped_count} files that are not scans.", file=sys.stderr)
    elif manifest:
        records = read_manifests(manifest)
    else:
        print("No input was specified: running on the built-in SIMULATED cohort.", file=sys.stderr)
        records = read_manifests(_write_simulated_cohort(simulated_modality))
    return [r if r.fov_mm or not default_fov else replace(r, fov_mm=default_fov, has_default_fov=True) for r in records]


@cache
def _write_simulated_cohort(modality: str) -> Path:
    from ..simulation import write_cohort

    directory = Path(tempfile.mkdtemp(prefix="octaseg-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return write_cohort(directory, modality=modality, seed=int(modality != "octa"))  # different eyes per modality
