"""The scans of a training run, loaded into memory and validated before training starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask, Pixels
from ..core.errors import UserError
from ..core.record import Record
from ..core.repeats import group_repeats
from ..core.targets import BUILTIN_TARGETS, FAZ, VESSEL, get_label_column, sort_targets
from ..io.manifest import attach_custom_labels
from ..io.reader import read_scan
from ..io.record_labels import compute_fingerprint, read_labels
from ..io.splits import assign_splits
from ..transforms.capillary_loss import extract_avascular_texture
from ..transforms.grid import ModelGrid, resize_image
from ..transforms.patches import DEFAULT_SCAN_COUNT, select_labelled_patches, select_labelled_scans

MAX_LISTED_ERROR_COUNT = 50
DOWNSAMPLING_ZOOM_THRESHOLD = 0.8  # a scan with a lower zoom would alias when cropped, and waste memory


@dataclass(kw_only=True)
class Example:
    """A scan in memory. All arrays share one grid: the scan's, or the network's if that is much coarser.

    A `grid` that equalises sharpness needs the whole scan, so `pixels` is then equalised and on the network's grid.
    """

    record: Record
    fingerprint: str
    pixel_size_um: float | None  # of this grid, averaged over both axes; None if the scale is unknown
    pixels: Pixels
    zoom: tuple[float, float]  # network pixels per pixel of this grid
    zoom_without_scale: tuple[float, float]
    resize_factor: tuple[float, float]  # pixels of this grid per scan pixel
    labels: dict[str, NDArray[np.uint8]]  # the covered fraction of each pixel, from 0 to 255
    labelled_mask: Mask
    intensity_sample: Pixels  # represents the whole scan when a crop is normalized
    avascular_texture: Pixels | None
    held_out_mask: Mask | None = None  # pixels whose labels the label budget excludes

    @property
    def has_scale(self) -> bool:
        return self.pixel_size_um is not None

    @property
    def has_labels(self) -> bool:
        return bool(self.labels) and bool(self.labelled_mask.any())

    def restrict_labels(self, mask: Mask) -> None:
        self.labelled_mask, self.held_out_mask = mask, self.labelled_mask & ~mask
        self.avascular_texture = None  # it was located with labels that are now held out

    def reveal_labels(self, mask: Mask) -> None:
        if self.held_out_mask is not None:
            self.labelled_mask = self.labelled_mask | (self.held_out_mask & mask)
            self.held_out_mask = self.held_out_mask & ~mask

    @classmethod
    def load(cls, record: Record, targets: Sequence[str], grid: ModelGrid) -> Self:
        scan = read_scan(record)
        grid.shape(scan)  # raises for an unsupported field of view
        fractions, valid_mask = read_labels(record, scan, targets)
        zoom = np.array(grid.zoom(scan))
        is_equalised = grid.log_power_ratio is not None
        shape = np.rint(scan.pixels.shape * np.where((zoom < DOWNSAMPLING_ZOOM_THRESHOLD) | is_equalised, zoom, 1))
        height, width = shape.astype(int).tolist()
        resize_factor = shape / scan.pixels.shape

        def resize_label(fraction: Pixels) -> NDArray[np.uint8]:
            return np.rint(cv2.resize(fraction, (width, height), interpolation=cv2.INTER_AREA) * 255).astype(np.uint8)

        pixels = grid.flatten(resize_image(scan.pixels, (height, width)), zoom=float(np.mean(zoom / resize_factor)))
        field_pixels = grid.resample(scan, normalise=False)
        if is_equalised:
            field_pixels = pixels = replace(grid, invert=False).normalise_scan(pixels)
            pixels /= max(float(pixels.max()), 1e-6)  # augmentation requires intensities from 0 to 1
        labels = {name: resize_label(fraction) for name, fraction in fractions.items()}
        labelled_mask, texture = resize_label(valid_mask.astype(np.float32)) > 127, None
        if FAZ in labels or VESSEL in labels:
            avascular_mask = labels[FAZ] > 127 if FAZ in labels else labels[VESSEL] < 128
            texture = extract_avascular_texture(pixels, avascular_mask & labelled_mask)
        return cls(
            record=record,
            fingerprint=compute_fingerprint(scan),
            pixel_size_um=scan.spacing_mm and 1000 * float(np.mean(scan.spacing_mm / resize_factor)),
            pixels=pixels,
            zoom=tuple(zoom / resize_factor),
            zoom_without_scale=tuple(grid.zoom_without_scale(scan) / resize_factor),
            resize_factor=tuple(resize_factor),
            labels=labels,
            labelled_mask=labelled_mask,
            intensity_sample=np.random.default_rng(0).choice(field_pixels.ravel(), 2048),
            avascular_texture=texture,
        )


class Cohort:
    """The training examples and validation records. Test scans are never read.

    `targets` defaults to the built-in targets that the training scans have labels for; a custom target must be named.
    The label budget is `label_scans` whole scans, or `label_patches` cells from that many scans (four by default).
    With `need_labels` False, labels are used only for validation. `raw_pixels` is for a batch source that equalises
    sharpness itself, after its augmentation.
    """

    def __init__(
        self,
        records: Sequence[Record],
        *,
        grid: ModelGrid,
        targets: str | Sequence[str] | None = None,
        label_patches: int | None = None,
        label_scans: int | None = None,
        scanner_stems: bool = True,
        need_labels: bool = True,
        raw_pixels: bool = False,
        seed: int = 0,
    ) -> None:
        requested_targets = parse_targets(targets)
        # The split is independent of `seed`, so that runs with different seeds are comparable.
        records = assign_splits(attach_custom_labels(records, requested_targets), seed=0)
        self.targets = _select_targets(requested_targets, [r for r in records if r.split == "train"], need_labels)
        loading_grid = replace(grid, log_power_ratio=None) if raw_pixels else grid
        self.examples = load_examples([r for r in records if r.split != "test"], self.targets, loading_grid)
        self.train = [example for example in self.examples if example.record.split == "train"]
        validation = [example for example in self.examples if example.record.split == "val" and example.has_labels]
        fingerprints = self.fingerprints
        if duplicates := [example.record.name for example in validation if example.fingerprint in fingerprints]:
            raise UserError(f"validation scan {duplicates[0]} is a copy of a training scan; give both the same eye_id")
        self.validation = [example.record for example in validation]
        if label_patches is not None or label_scans is not None:
            _apply_label_budget([e for e in self.train if e.has_labels], label_patches, label_scans, seed)
        for target in self.targets if need_labels else ():
            if not any(target in e.labels and e.labels[target][e.labelled_mask].any() for e in self.train):
                raise UserError(f"no labelled pixel of the training scans shows {target}; check labels and label_mask")
        # The stem of a scanner with neither labels nor repeats would receive no gradient.
        used_records = [example.record for example in self.train if example.has_labels and need_labels]
        used_records += [record for group in group_repeats(e.record for e in self.train) for record in group]
        self.scanners = sorted({record.scanner.casefold() for record in used_records} - {""}) if scanner_stems else []
        self.grid = grid if any(example.has_scale for example in self.train) else replace(grid, pixel_size_um=None)

    @property
    def fingerprints(self) -> set[str]:
        return {example.fingerprint for example in self.train}

    def compute_digest(self) -> str:
        """Identifies the data in a checkpoint, so a change of this formula requires a new format version."""
        digest = hashlib.sha256()
        for example in self.examples:
            fields = [getattr(example.record, name) for name in ("split", "scanner", "eye_id", "visit", "slab")]
            digest.update(repr((example.fingerprint, example.zoom, *fields)).encode())
            for array in (*example.labels.values(), example.labelled_mask):
                digest.update(array.tobytes())
        return digest.hexdigest()


def parse_targets(targets: str | Sequence[str] | None) -> list[str]:
    """The `targets` setting in channel order; empty if it is not set."""
    return [] if targets is None else sort_targets(targets if isinstance(targets, list | tuple) else [str(targets)])


def _select_targets(requested: list[str], records: Sequence[Record], need_labels: bool) -> list[str]:
    if not records:
        raise UserError("the manifest has no training scan: every row's split is val or test")
    candidates = sort_targets([*BUILTIN_TARGETS, *requested])
    available = [name for name in candidates if not need_labels or any(name in record.labels for record in records)]
    if not available:
        columns = " or ".join(map(get_label_column, requested or candidates))
        raise UserError(f"no training scan has a label: fill in {columns}, or name a custom target in targets")
    if missing := [name for name in requested if name not in available]:
        raise UserError(
            f"targets: the training scans have labels for {', '.join(available)}, not for {missing[0]}; "
            f"fill in the manifest column {get_label_column(missing[0])}"
        )
    return requested or available


def _apply_label_budget(examples: list[Example], patch_count: int | None, scan_count: int | None, seed: int) -> None:
    masks = [example.labelled_mask for example in examples]
    if scan_count is not None and not 0 < scan_count <= len(masks):
        raise UserError(f"label_scans must be from 1 to {len(masks)}, the number of labelled training scans")
    if patch_count is None:
        masks = select_labelled_scans(masks, scan_count or DEFAULT_SCAN_COUNT, seed=seed)
    else:
        masks = select_labelled_patches(masks, patch_count, scans=scan_count or DEFAULT_SCAN_COUNT, seed=seed)
    for example, mask in zip(examples, masks, strict=True):
        example.restrict_labels(mask)


def load_examples(records: Sequence[Record], targets: Sequence[str], grid: ModelGrid) -> list[Example]:
    """Raises one error that lists all unreadable scans."""
    examples, errors = [], []
    for record in records:
        try:
            examples.append(Example.load(record, targets, grid))
        except UserError as error:
            errors.append(str(error) if str(error).startswith(record.name) else f"{record.name}: {error}")
    if errors:
        heading = [f"{len(errors)} scans cannot be used for training:"] if len(errors) > 1 else []
        raise UserError("\n  ".join([*heading, *errors[:MAX_LISTED_ERROR_COUNT]]))
    return examples
