"""Model-made labels for the targets that a training scan has no usable label for."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from simulated_scans import LABEL_SCALE, write_png

from octaseg.api import Model
from octaseg.core.record import Record
from octaseg.core.targets import BUILTIN_TARGETS, FAZ, VESSEL
from octaseg.io.reader import read_label, read_label_fraction, read_scan

MAX_FINE_FOV_MM = 4.0  # in wider scans the true position of a capillary cannot be recovered
MAX_DISPLACEMENT_UM = 24.0  # of a model-made capillary from a true one


def complete_labels(record: Record, teacher: Model, directory: Path) -> Record:
    """`record` with a label for every target, unless it is a validation scan. Existing files are kept.

    The exact vessel label of a wide simulated scan is replaced by the teacher's mask where the tissue is truly
    perfused. Trained on the exact label, a model would leave perfused tissue empty wherever it is unsure of a position.
    """
    is_wide = record.fov_mm is not None and record.fov_mm[1] > MAX_FINE_FOV_MM
    targets = [name for name in BUILTIN_TARGETS if name not in record.labels or (name == VESSEL and is_wide)]
    paths = {name: directory / f"{record.output_stem}_{name}.png" for name in targets}
    if record.split != "train":
        return record
    if not all(path.exists() for path in paths.values()):
        scan = read_scan(record)
        sample = teacher.segmenter({"image": scan})
        logits = {
            name: np.where(mask, 1, -1) * np.abs(sample["logits"][name]) for name, mask in sample["masks"].items()
        }
        is_excluded = read_label(record.labels[FAZ], scan.pixels.shape) if FAZ in record.labels else False
        if VESSEL in record.labels and scan.spacing_mm:
            is_background = read_label_fraction(record.labels[VESSEL], scan.pixels.shape) < 0.2
            distance = cv2.distanceTransform(is_background.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            is_excluded = is_excluded | (distance * scan.spacing_mm[0] * 1000 > MAX_DISPLACEMENT_UM)
        for name, path in paths.items():
            values = np.where(is_excluded & (name != FAZ), np.minimum(logits[name], -1), logits[name]).clip(-4, 4)
            enlarged = cv2.resize(values, None, fx=LABEL_SCALE, fy=LABEL_SCALE, interpolation=cv2.INTER_CUBIC)
            write_png((enlarged > 0) * np.uint8(255), path)
    return replace(record, labels=record.labels | paths)
