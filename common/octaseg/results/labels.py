"""Measurement of external masks, which a manifest lists as labels."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..core.errors import UserError
from ..core.record import Record
from ..core.targets import BUILTIN_TARGETS, get_label_column
from ..io.manifest import attach_custom_labels
from ..io.reader import read_label, read_scan
from ..io.sources import list_scans
from .directory import ResultFolder
from .failures import get_failure_message
from .settings import LABEL_MODEL_NAME
from .summary import Summary

MAX_THREAD_COUNT = 4  # each holds a scan in memory, and more contend for the GIL


def measure_labels(
    manifests: Sequence[Path],
    output_dir: Path,
    *,
    fov_mm: object = None,
    custom_targets: Sequence[str] = (),
    **options: Any,
) -> Summary:
    """`fov_mm` is the default for rows without a field size. `options` are those of `ResultFolder`."""
    records = attach_custom_labels(list_scans(manifest=manifests, fov_mm=fov_mm), custom_targets)
    targets = list(dict.fromkeys(target for record in records for target in record.labels))
    if missing_targets := [target for target in custom_targets if target not in targets]:
        raise UserError(f"the manifest lists no masks in a column {get_label_column(missing_targets[0])}")
    if not targets:
        columns = ", ".join(map(get_label_column, BUILTIN_TARGETS))
        raise UserError(f"the manifest lists no masks; give their paths in one or more of the columns {columns}")
    run = {"model": LABEL_MODEL_NAME, "weights_sha256": None}
    with ResultFolder(output_dir, records, targets=targets, run=run, from_labels=True, **options) as results:
        pending = results.pending()
        with ThreadPoolExecutor(min(MAX_THREAD_COUNT, os.cpu_count() or 1)) as executor:
            jobs = executor.map(partial(_add_labels, results), pending)
            list(tqdm(jobs, total=len(pending), unit="scan", disable=None))
        return results.finish()


def _add_labels(results: ResultFolder, record: Record) -> None:
    try:
        if not record.labels:
            raise UserError("its row lists no mask in a label column")
        scan = read_scan(record)
        read_mask = partial(read_label, shape=scan.pixels.shape, orientation=scan.orientation)
        masks = {target: read_mask(path) for target, path in record.labels.items()}
        labelled = read_mask(record.label_mask, is_region=True) if record.label_mask else None
    except Exception as error:
        if (message := get_failure_message(error)) is None:
            raise
        results.fail(record, message)
    else:
        results.add(record, scan, masks, labelled=labelled)
