"""The simulated part of the training set."""

from pathlib import Path

import cv2
import numpy as np

from octaseg.core.atomic import write_atomically
from octaseg.core.record import Record
from octaseg.core.targets import BUILTIN_TARGETS
from octaseg.simulation.population import draw_eye, draw_scan

SEED = 1001
LABEL_SCALE = 3  # label pixels per scan pixel and axis, so that training reads covered fractions
# By field size in mm. The smallest sizes at 6 mm sample as coarsely as wide-field scans do.
SCAN_SIZES = {3.0: (256, 304, 304, 320, 400), 6.0: (400, 400, 400, 400, 400, 350, 304, 256, 256, 220)}
SCANS_PER_EYE = 3


def write_simulated_scans(eye_count: int, directory: Path) -> list[Record]:
    """Every second eye has a 6 mm field, every fifth is a deep plexus, and about half are diseased."""
    return [record for eye_index in range(eye_count) for record in _write_eye(eye_index, directory)]


def _write_eye(eye_index: int, directory: Path) -> list[Record]:
    """Existing files are kept. Each scan has its own `eye_id`, since exact labels make registration unnecessary."""
    fov_mm, is_deep = 6.0 if eye_index % 2 else 3.0, eye_index % 5 == 4
    names = [f"simulated_{eye_index:04d}_{scan_index}" for scan_index in range(SCANS_PER_EYE)]
    records = [
        Record(
            image=directory / f"{name}.png",
            name=name,
            output_stem=name,
            eye_id=name,
            split="train",
            fov_mm=(fov_mm, fov_mm),
            labels={target: directory / f"{name}_{target}.png" for target in BUILTIN_TARGETS},
        )
        for name in names
    ]
    if not records[-1].image.exists():
        rng = np.random.default_rng([SEED, eye_index])
        eye = draw_eye(rng, fov_mm=fov_mm, is_deep=is_deep, is_diseased=rng.random() < 0.5)
        for record in records:
            size = int(rng.choice(SCAN_SIZES[fov_mm]))
            for target, mask in eye.labels(LABEL_SCALE * size).items():
                write_png(mask * np.uint8(255), record.labels[target])
            write_png(np.rint(255 * draw_scan(rng, eye, size=size, is_deep=is_deep)).astype(np.uint8), record.image)
    return records


def write_png(values: np.ndarray, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", values)[1].tobytes())
