"""Simulated scans of any count and size, from a seed that was not used for tuning."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from octaseg.core.targets import BUILTIN_TARGETS, FAZ, get_label_column
from octaseg.simulation import write_cohort

SEED, EYE_COUNT, IMAGE_SIZE, FOV_MM, MAX_FOV_MM = 9001, 10, 304, 3.0, 40.0
PATH_COLUMNS = ("image", *map(get_label_column, BUILTIN_TARGETS))


@dataclass(frozen=True)
class ScanSet:
    image_directory: Path  # contains only the images
    manifest: Path  # with labels; scans 2n and 2n + 1 are repeats
    scan_count: int
    fov_mm: float


@dataclass(frozen=True)
class ScanSetFactory:
    """Writes each cohort and scan set to `directory` on first use."""

    directory: Path

    def get_cohort_manifest(self, modality: str = "octa") -> Path:
        if not (manifest := self.directory / modality / "manifest.csv").exists():
            write_cohort(manifest.parent, eyes=EYE_COUNT, repeats=2, seed=SEED, modality=modality)
        return manifest

    def get_scan_set(
        self, scan_count: int, image_size: int = IMAGE_SIZE, *, modality: str = "octa", is_upsampled: bool = False
    ) -> ScanSet:
        """A larger image is a wider field, made by reflection padding, unless `is_upsampled`."""
        directory = self.directory / f"{modality}_{scan_count}_{image_size}_{is_upsampled}"
        fov_mm = FOV_MM if is_upsampled else min(FOV_MM * image_size / IMAGE_SIZE, MAX_FOV_MM)
        scan_set = ScanSet(directory / "image", directory / "manifest.csv", scan_count, fov_mm)
        if not directory.exists():
            _write_scan_set(scan_set, self.get_cohort_manifest(modality), image_size, is_upsampled)
        return scan_set


def _write_scan_set(scan_set: ScanSet, cohort_manifest: Path, image_size: int, is_upsampled: bool) -> None:
    cohort = pd.read_csv(cohort_manifest)
    table = pd.DataFrame({"eye_id": np.arange(scan_set.scan_count) // 2, "fov_mm": scan_set.fov_mm})
    for column in PATH_COLUMNS:
        table[column] = [f"{column}/{index}.png" for index in table.index]
        (scan_set.manifest.parent / column).mkdir(parents=True)
        for index, relative_path in enumerate(table[column]):
            path = scan_set.manifest.parent / relative_path
            if index < len(cohort):
                image = Image.open(cohort_manifest.parent / cohort[column][index])
                _resize_image(image, column, image_size, is_upsampled).save(path)
            else:
                os.link(path.with_stem(str(index % len(cohort))), path)
    table.to_csv(scan_set.manifest, index=False)


def _resize_image(image: Image.Image, column: str, image_size: int, is_upsampled: bool) -> Image.Image:
    if is_upsampled:
        interpolation = Image.Resampling.BICUBIC if column == "image" else Image.Resampling.NEAREST
        return image.resize((image_size, image_size), interpolation)
    padding_mode = "constant" if column == get_label_column(FAZ) else "symmetric"
    return Image.fromarray(np.pad(image, (image_size - IMAGE_SIZE) // 2, mode=padding_mode))
