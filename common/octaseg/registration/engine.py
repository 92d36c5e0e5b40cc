"""Registration of one pair of scans, and its cache on disk."""

import hashlib
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..core.arrays import Pixels
from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.scan import Scan
from .fields import compose_fields, downsample_array, get_extent, resize_array, transpose_field
from .similarity import SCORING_BAND, apply_band_pass, compute_correlation
from .stages import DemonsLevel, GlobalSearch, StripSearch
from .warp import FULL_IMAGE, Crop, Registration, Window

MIN_IMAGE_SIZE = 32
WORKING_SIZE = 320  # larger scans are registered and scored at this size
FIELD_STRIDE = 4  # working pixels between the nodes of the stored field
GLOBAL_SEARCH = GlobalSearch()
STRIP_SEARCH = StripSearch()
# Smoothing is strongest along rows, which are acquired within milliseconds. With less, the field would fit noise.
DEMONS_LEVELS = (
    DemonsLevel(downsampling=4, band=(2.0, 8.0), iteration_count=20, smoothing_sigma=(6, 4)),
    DemonsLevel(downsampling=2, band=(0.7, 4.0), iteration_count=20, smoothing_sigma=(9, 3)),
    DemonsLevel(downsampling=2, band=(0.5, 3.0), iteration_count=10, smoothing_sigma=(7, 3)),
    DemonsLevel(downsampling=1, band=(0.7, 3.0), iteration_count=12, smoothing_sigma=(12, 4)),
)
# Any change to this text invalidates existing caches. Increment the leading number when the algorithm changes.
_STAGE_SETTINGS = (astuple(GLOBAL_SEARCH), astuple(STRIP_SEARCH), *(astuple(level) for level in DEMONS_LEVELS))
CACHE_KEY_PREFIX = repr((2, WORKING_SIZE, FIELD_STRIDE, SCORING_BAND, *_STAGE_SETTINGS))
# Entries of format 1 are still read, so that an interrupted training run resumes with the pairs that it started with.
FORMAT_1_CACHE_KEY_PREFIX = (
    "(1, 320, 4, GlobalSearch(band=(1.5, 8.0), reach=0.3333333333333333, "
    "degrees=(0, -2, 2, -4, 4, -6, 6, -8, 8, -10, 10), scales=(1, 0.97, 1.03, 0.94, 1.06)), "
    "StripSearch(band=(1.0, 6.0), rows=4, reach=16, jump_cost=0.06), "
    "(Demons(shrink=4, band=(2.0, 8.0), iterations=20, stiffness=(6, 4)), "
    "Demons(shrink=2, band=(0.7, 4.0), iterations=20, stiffness=(9, 3)), "
    "Demons(shrink=2, band=(0.5, 3.0), iterations=10, stiffness=(7, 3)), "
    "Demons(shrink=1, band=(0.7, 3.0), iterations=6, stiffness=(12, 6))), (0.7, 5.8))"
)


def register(
    fixed: Pixels, moving: Pixels, *, fixed_field: Crop = FULL_IMAGE, moving_field: Crop = FULL_IMAGE
) -> Registration:
    """Align two scans of one field of view, which may differ in size. The `*_field` crops exclude an image's frame."""
    target, source = _resize_to_working_size(fixed[fixed_field], moving[moving_field])
    shift = downsample_array(_estimate_displacement(target, source), FIELD_STRIDE) / get_extent(target.shape)
    unscored = Registration(
        shift=shift, fixed=Window.from_image(target), moving=Window.from_image(source), correlation=0
    )
    overlap = unscored.overlap
    correlation = compute_correlation(apply_band_pass(target)[overlap], unscored.warp(apply_band_pass(source))[overlap])
    return Registration(
        shift, Window.from_image(fixed, fixed_field), Window.from_image(moving, moving_field), correlation
    )


def register_cached(fixed: Scan, moving: Scan, cache_dir: Path | None) -> Registration:
    """`register` with one cache file per pair, so that an interrupted run loses at most one result."""
    prefixes = () if cache_dir is None else (CACHE_KEY_PREFIX, FORMAT_1_CACHE_KEY_PREFIX)
    paths = [Path(cache_dir or "") / f"{_compute_cache_key(prefix, fixed, moving)}.npz" for prefix in prefixes]
    for path in paths:
        with suppress(FileNotFoundError, EOFError, ValueError, BadZipFile), path.open("rb") as file:
            stored = np.load(file)
            fixed_window, moving_window = (Window.from_image(scan.pixels, scan.field) for scan in (fixed, moving))
            return Registration(stored["shift"], fixed_window, moving_window, float(stored["correlation"]))
    registration = register(fixed.pixels, moving.pixels, fixed_field=fixed.field, moving_field=moving.field)
    if paths:
        with write_atomically(paths[0]) as temporary_path:
            np.savez(temporary_path, shift=registration.shift, correlation=registration.correlation)
    return registration


def validate_image_shape(pixels: Pixels, name: str = "the image") -> None:
    if pixels.ndim != 2 or min(pixels.shape) < MIN_IMAGE_SIZE:
        raise UserError(f"{name} has shape {pixels.shape}; registration requires 2 axes of {MIN_IMAGE_SIZE} px or more")


def _compute_cache_key(prefix: str, *scans: Scan) -> str:
    digest = hashlib.sha256(prefix.encode())
    for pixels in (scan.pixels[scan.field] for scan in scans):
        digest.update(repr(pixels.shape).encode() + pixels.tobytes())
    return digest.hexdigest()[:32]


def _resize_to_working_size(*images: Pixels) -> list[Pixels]:
    for image in images:
        validate_image_shape(image)
        if not np.isfinite(image).all():
            raise UserError("cannot register an image that has NaN or infinite pixels")
    min_shape = np.min([image.shape for image in images], axis=0)
    scale = min(1, WORKING_SIZE / min_shape.max())
    shape = tuple(max(MIN_IMAGE_SIZE, round(size * scale)) for size in min_shape)
    return [resize_array(image.astype(np.float32), shape) for image in images]


def _estimate_displacement(fixed: Pixels, moving: Pixels) -> Pixels:
    """Exports may be transposed, so the B-scan axis is taken to be the one with the higher strip score."""
    initial = GLOBAL_SEARCH.estimate_displacement(fixed, moving)
    row_update, row_score = STRIP_SEARCH.estimate_update(fixed, moving, initial)
    column_update, column_score = STRIP_SEARCH.estimate_update(fixed.T, moving.T, transpose_field(initial))
    if row_score >= column_score:
        return _run_demons(fixed, moving, compose_fields(initial, row_update))
    return transpose_field(_run_demons(fixed.T, moving.T, compose_fields(transpose_field(initial), column_update)))


def _run_demons(fixed: Pixels, moving: Pixels, displacement: Pixels) -> Pixels:
    for level in DEMONS_LEVELS:
        displacement = compose_fields(displacement, level.estimate_update(fixed, moving, displacement))
    return displacement
