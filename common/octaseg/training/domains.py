"""The data of domain adaptation: labelled source scans, unlabelled target scans, and collapse detection."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from ..core.errors import UserError
from ..core.record import Record
from ..core.targets import LARGE_VESSEL, VESSEL_TARGETS
from ..inference.backend import Sample
from ..inference.segmenter import Segmenter
from ..io.sources import list_scans
from ..io.splits import assign_splits
from ..transforms.appearance import Appearance
from ..transforms.crops import Cropper
from ..transforms.grid import ModelGrid, subtract_background
from .batches import Batches
from .cohort import Cohort, Example, load_examples, parse_targets
from .methods import Batch
from .validation import Validator

TARGET_SEED_OFFSET = 2**31  # decorrelates target crops from source crops
POLARITY_SCAN_COUNT, COLLAPSE_SCAN_COUNT = 32, 8
DENSITY_RATIO_RANGE, MIN_CONTRAST = (0.3, 3.0), 1.0


def list_target_scans(
    *,
    manifest: Path | Sequence[Path] | None,
    dataset_dir: Path | None,
    source: Sequence[object],
    fov_mm: object = None,
    transductive: bool = False,
) -> list[Record]:
    """Excludes val and test rows unless `transductive`. If no `source` path is set either, OCT scans are simulated."""
    if any(source) and not (manifest or dataset_dir):
        raise UserError("there are no target scans: specify them with --target_manifest or --target_dir")
    try:
        records = list_scans(manifest=manifest, dataset_dir=dataset_dir, fov_mm=fov_mm, simulated_modality="oct")
    except UserError as error:
        raise UserError(f"the target scans: {error}") from None
    if not (records := records if transductive else _select_training_records(records)):
        raise UserError("every target scan is val or test; pass --transductive true to adapt to them")
    return records


def _select_training_records(records: Sequence[Record]) -> list[Record]:
    """Adaptation has no validation, so scans are held out only if the manifest specifies splits."""
    if not any(record.split for record in records):
        return [replace(record, split="train") for record in records]
    return [record for record in assign_splits(records, seed=0) if record.split == "train"]


class DomainCohort(Cohort):
    """A cohort without validation scans whose `grid` is that of the target domain. Target labels are never read.

    A polarity is 1 if vessels are bright in the network's input and -1 if they are dark.
    """

    def __init__(
        self,
        records: Sequence[Record],
        *,
        target_records: Sequence[Record],
        grid: ModelGrid,
        invert_target: bool = False,
        target_image_size: int | None = None,
        targets: str | Sequence[str] = LARGE_VESSEL,
        label_patches: int | None = None,
        seed: int = 0,
    ) -> None:
        if len(names := parse_targets(targets)) != 1 or names[0] not in VESSEL_TARGETS:
            raise UserError(f"for domain adaptation, targets must be {' or '.join(VESSEL_TARGETS)}, not {targets!r}")
        records = _select_training_records(records)
        super().__init__(records, grid=grid, targets=names, label_patches=label_patches, scanner_stems=False, seed=seed)
        self.source, self.source_grid = self.train, self.grid
        self.grid = replace(self.grid, invert=invert_target, image_size=target_image_size or grid.image_size)
        self.target = load_examples([replace(r, labels={}, label_mask=None) for r in target_records], [], self.grid)
        self.train = self.examples = [*self.source, *self.target]
        self.grid = _store_pixel_sizes(self.grid, self.target or self.source)

        target_sign = -1 if invert_target else 1
        self.source_polarity = _detect_polarity(self.source) * (-1 if self.source_grid.invert else 1)
        self.target_polarity = _detect_polarity(self.target) * target_sign if self.target else self.source_polarity
        self.relative_polarity = self.source_polarity * self.target_polarity
        self.modality = "OCTA" if self.target_polarity * target_sign > 0 else "OCT"
        # Self-training would label the capillaries of OCTA, and CyCADA's identity loss opposes a change of polarity.
        self.default_self_training_weight = 1.0 if self.modality == "OCT" else 0.0
        self.default_identity_weight = 5.0 if self.relative_polarity > 0 else 0.0
        densities = [e.labels[names[0]][e.labelled_mask].mean() for e in self.source if e.has_labels]
        self.source_density = float(np.mean(densities)) / 255


def _store_pixel_sizes(grid: ModelGrid, examples: Sequence[Example]) -> ModelGrid:
    """`grid` with the network pixel sizes of `examples`, so that a wider field is not reduced to `image_size`."""
    if grid.pixel_size_um is not None or not all(example.has_scale for example in examples):
        return grid
    sizes = [round(float(e.pixel_size_um / np.mean(e.zoom)), 6) for e in examples if e.pixel_size_um]
    return replace(grid, pixel_size_um=min(sizes), max_pixel_size_um=max(sizes), max_side=grid.image_size)


class DomainBatches:
    """Batches with the keys `source` and `target`, each of `crops` independently sampled crops."""

    def __init__(
        self,
        cohort: DomainCohort,
        *,
        cropper: Cropper,
        appearance: Appearance,
        crop_size: int,
        crops: int,
        target_weights: Sequence[float] | None = None,
        seed: int = 0,
    ) -> None:
        options: dict[str, Any] = {"cropper": cropper, "appearance": appearance, "crop_size": crop_size}
        options["targets"], self.seed = cohort.targets, seed
        self.source = Batches(cohort.source, grid=cohort.source_grid, labelled_crops=crops, seed=seed, **options)
        options |= {"labelled_crops": 0, "unlabelled_crops": crops, "manifest_weights": target_weights}
        options |= {"grid": cohort.grid, "seed": seed + TARGET_SEED_OFFSET}
        self.target = Batches(cohort.target, **options) if cohort.target else None

    def __getitem__(self, step: int) -> Batch:
        batch = {"source": self.source[step]["labelled"]}
        return batch | {"target": self.target[step]["unlabelled"]} if self.target else batch


class CollapseValidator(Validator):
    """Computes two label-free medians over a few target scans. They are never used for model selection.

    `density_ratio` is the area density of the mask divided by that of the source labels. `contrast` is the result of
    `compute_vessel_contrast`, signed so that it is positive for vessels.
    """

    def __init__(self, *, segmenter: Segmenter, cohort: DomainCohort) -> None:
        examples = _subsample_evenly(cohort.target, COLLAPSE_SCAN_COUNT)
        super().__init__(segmenter=segmenter, records=[example.record for example in examples])
        self.cohort = cohort

    def score_sample(self, sample: Sample) -> dict[str, float]:
        image, mask = np.asarray(sample["image"][0]), np.asarray(sample["pred"][0]) > 0
        contrast = compute_vessel_contrast(image, mask) * self.cohort.target_polarity
        return {"density_ratio": float(mask.mean()) / self.cohort.source_density, "contrast": contrast}

    def aggregate_scores(self, scores: list[dict[str, float]]) -> dict[str, float]:
        return {name: float(np.median([row[name] for row in scores])) for name in scores[0]}


def get_collapse_reason(*, density_ratio: float, contrast: float) -> str:
    """Why the masks cannot be vessel masks; empty if they are plausible."""
    if not DENSITY_RATIO_RANGE[0] <= density_ratio <= DENSITY_RATIO_RANGE[1]:
        return f"its masks of the target scans have {density_ratio:.2f} times the area density of the source labels"
    if contrast < MIN_CONTRAST:
        return f"its masks of the target scans do not lie on vessels (contrast {contrast:.2f}, below {MIN_CONTRAST})"
    return ""


def compute_vessel_contrast(image: Pixels, mask: Mask) -> float:
    """The band-passed mean inside `mask` minus that outside, in standard deviations of the band-passed image."""
    if mask.all() or not mask.any():
        return 0.0
    filtered = _apply_band_pass(image)
    return float((filtered[mask].mean() - filtered[~mask].mean()) / max(float(filtered.std()), 1e-6))


def _apply_band_pass(pixels: Pixels, *, zoom: float = 1.0) -> Pixels:
    """Remove background and speckle. `zoom` converts the filter sizes from network pixels."""
    scaled = (pixels - pixels.min()) / max(float(np.ptp(pixels)), 1e-6)
    return np.asarray(cv2.GaussianBlur(subtract_background(scaled, window=31 / zoom), (0, 0), 1.5 / zoom)) - 0.5


def _detect_polarity(examples: Sequence[Example]) -> int:
    """The sign of the median quantile skewness: 1 for bright vessels and -1 for dark ones."""
    skews = []
    for example in _subsample_evenly(examples, POLARITY_SCAN_COUNT):
        filtered = _apply_band_pass(example.pixels, zoom=float(np.mean(example.zoom)))
        low, median, high = np.quantile(filtered, [0.03, 0.5, 0.97])
        skews.append(high + low - 2 * median)
    return 1 if np.median(skews) >= 0 else -1


def _subsample_evenly(examples: Sequence[Example], max_count: int) -> list[Example]:
    return [examples[index] for index in np.linspace(0, len(examples) - 1, min(max_count, len(examples)), dtype=int)]
