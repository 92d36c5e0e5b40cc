"""The batch source of `GatedAcrrossMethod`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from ..core.arrays import Pixels
from ..core.errors import UserError
from ..core.targets import BUILTIN_TARGETS, FAZ, VESSEL
from ..registration.similarity import compute_repeat_detail
from ..transforms.degradation import Degradation
from ..transforms.grid import ModelGrid
from ..transforms.lesions import LabelledCrop, Lesions
from ..transforms.textures import apply_gaussian, draw_log_uniform
from .batches import WeightedSampler, map_manifest_weights, register_examples
from .cohort import Example
from .crop_sampler import ExamplePair
from .methods import Batch

AVASCULAR_RADIUS_UM = 45.0  # a gap between healthy capillaries holds no disc of this radius
MAX_RESOLVING_PIXEL_UM = 23.0
GATED_VESSEL_WEIGHT = 0.05  # behind a closed flow gate; at full weight, the vessel channel also thins out in shadows
UNBOUNDED_PLANES = ("image", "repeat", "repeat_detail")


class GatedBatches:
    """Crops with lesions and artefacts that are added on the scan's own grid, before resampling to the network's.

    A batch depends only on `seed` and the step. Steps cycle through `crop_sizes`, with as many crops as fit in
    `batch_pixels`; the first `pair_crops` of them have repeats. Network pixel sizes cover `pixel_size_range_um`.
    """

    def __init__(
        self,
        data: Sequence[Example],
        *,
        grid: ModelGrid,
        lesions: Lesions,
        degradation: Degradation,
        crop_sizes: Sequence[int],
        batch_pixels: int,
        pair_crops: int = 1,
        pixel_size_range_um: Sequence[float] = (6.8, 19.0),
        manifest_weights: Sequence[float] | None = None,
        pair_cache: Path | None = None,
        seed: int = 0,
    ) -> None:
        if any(size % 16 or size < 64 or pair_crops * size**2 > batch_pixels for size in crop_sizes):
            raise UserError(
                f"crop_sizes must be multiples of 16 from 64, and pair_crops={pair_crops} of each must fit in "
                f"batch_pixels={batch_pixels}; got {list(crop_sizes)}"
            )
        if unscaled := [example.record.name for example in data if example.pixel_size_um is None]:
            raise UserError(f"{unscaled[0]} has no fov_mm, which GatedBatches requires for every training scan")
        self.grid, self.lesions, self.degradation, self.seed = grid, lesions, degradation, seed
        self.crop_sizes, self.batch_pixels, self.pair_crops = list(crop_sizes), batch_pixels, pair_crops
        self.pixel_size_range_um = pixel_size_range_um
        self.sampler = WeightedSampler(data, map_manifest_weights(data, manifest_weights))
        pair_lists = register_examples(data, pair_cache)
        self.paired_examples = [pairs[0].anatomy for pairs in pair_lists]
        self.pairs = {id(pairs[0].anatomy): pairs for pairs in pair_lists}
        self.planes: dict[int, dict[str, np.ndarray]] = {}  # filled on first use

    def __getitem__(self, step: int) -> Batch:
        rng, size = np.random.default_rng([self.seed, step]), self.crop_sizes[step % len(self.crop_sizes)]
        examples = [
            self.paired_examples[index] for index in rng.integers(len(self.paired_examples), size=self.pair_crops)
        ]
        examples += [self.sampler.sample(rng) for _ in range(self.batch_pixels // size**2 - self.pair_crops)]
        items = [_build_item(self.sample_crop(example, size, rng)) for example in examples]
        crops = {key: torch.from_numpy(np.array([item[key] for item in items], np.float32)) for key in items[0]}
        pairs = {
            "partner": crops.pop("repeat")[: self.pair_crops],
            "overlap": crops["repeat_weight"][: self.pair_crops],
        }
        return {"labelled": crops, "pairs": pairs | {"image": crops["image"][: self.pair_crops]}}

    def sample_crop(self, example: Example, size: int, rng: Generator) -> LabelledCrop:
        assert example.pixel_size_um is not None
        side, pixel_size_um, stride, angle = min(example.pixels.shape), example.pixel_size_um, 1.0, 0.0
        if rng.random() < 0.25:  # imitates another sampling density and head position
            stride = min(draw_log_uniform(0.9, 1.3, rng), max(1.0, 21 / pixel_size_um))
            angle = rng.uniform(-math.pi, math.pi)
        zoom = self._draw_zoom(pixel_size_um * stride, rng)
        if size / zoom * stride * (abs(math.cos(angle)) + abs(math.sin(angle))) > side:
            angle, stride = 0.0, max(1.0, min(stride, side * zoom / size))
        crop = self._extract_crop(example, min(side, round(size / zoom)), stride, angle, rng)
        crop = self.lesions(crop, rng)
        if pixel_size_um * stride > MAX_RESOLVING_PIXEL_UM:  # a true capillary bed has no structure at this sampling
            crop = replace(crop, unstructured_weight=0 * crop.unstructured_weight)
        intensity_sample = rng.choice(example.pixels.ravel(), 2048)
        image, intensity_sample = self.degradation(crop.image, intensity_sample, rng)
        image = self.grid.normalise(image, like=intensity_sample)
        # The rest of a scan shifts its statistics, and a dark border hides its black level.
        black_level = rng.uniform(-0.1, 0.3) if rng.random() < 0.25 else 0.0
        image = (
            (image ** draw_log_uniform(0.85, 1.18, rng) + black_level)
            / (1 + black_level)
            * draw_log_uniform(0.85, 1.2, rng)
        )
        is_transposed = rng.random() < 0.2
        planes = vars(replace(crop, image=image)).items()
        crop = _build_crop({name: _resize_plane(plane.T if is_transposed else plane, size) for name, plane in planes})
        # The sharpness of a whole scan differs a little from that of its parts.
        ratio = self.grid.log_power_ratio and self.grid.log_power_ratio + rng.normal(0, 0.15)
        image = replace(self.grid, log_power_ratio=ratio).equalise_sharpness(crop.image)
        if rng.random() < 0.6 and crop.avascular.mean() < 0.3:  # as in analysis, if the crop can stand for a scan
            image = replace(self.grid, invert=False).normalise(image, like=image)
        return replace(crop, image=image)

    def _draw_zoom(self, pixel_size_um: float, rng: Generator) -> float:
        """Network pixels per scan pixel: 1, that of analysis for a 3 or 6 mm field, or random."""
        selector, (low, high) = rng.random(), self.pixel_size_range_um
        if selector < 0.25 and pixel_size_um <= high:
            return 1.0
        if selector < 0.7:
            field_mm = 3.0 if pixel_size_um < 12.5 else 6.0
            network_pixel_um = self.grid.get_pixel_size_um(field_mm) * draw_log_uniform(0.95, 1.05, rng)
        else:
            network_pixel_um = draw_log_uniform(low, high, rng)
        return min(max(pixel_size_um / network_pixel_um, 0.85), 3 if pixel_size_um > MAX_RESOLVING_PIXEL_UM else 2)

    def _extract_crop(self, example: Example, size: int, stride: float, angle: float, rng: Generator) -> LabelledCrop:
        """A randomly mirrored square inside the scan. Almost half of them contain the centre of the scan."""
        if id(example) not in self.planes:
            self.planes[id(example)] = _build_planes(example, self.pairs.get(id(example), []))
        cosine, sine = stride * math.cos(angle), stride * math.sin(angle)
        matrix = np.array([[cosine, -sine], [sine, cosine]]) * rng.choice([-1, 1], size=2)
        half_extent, last = (size - 1) / 2 * (abs(cosine) + abs(sine)), np.array(example.pixels.shape[::-1]) - 1
        spread = 0.4 * size * stride if rng.random() < 0.45 else last / 2
        centre = np.clip(last / 2 + spread * rng.uniform(-1, 1, 2), half_extent, last - half_extent)
        affine = np.c_[matrix, np.rint(centre - matrix.sum(axis=1) * (size - 1) / 2)]
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if stride == 1 and angle == 0 else cv2.INTER_CUBIC)
        planes = {}
        for name, plane in self.planes[id(example)].items():
            if plane.ndim == 0:
                planes[name] = np.full((size, size), plane, np.float32)
                continue
            warped = cv2.warpAffine(plane, affine, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
            planes[name] = warped.astype(np.float32) / (255 if plane.dtype == np.uint8 else 1)
        return _build_crop(planes | {"image": np.clip(planes["image"], 0, 1)})


def _build_planes(example: Example, pairs: Sequence[ExamplePair]) -> dict[str, np.ndarray]:
    """The fields of `LabelledCrop` for a whole scan. A constant is a scalar, and uint8 planes range from 0 to 255."""
    assert example.pixel_size_um is not None
    zero, radius = np.zeros(()), AVASCULAR_RADIUS_UM / example.pixel_size_um
    weight = np.ones(()) if example.labelled_mask.all() else example.labelled_mask * np.uint8(255)
    planes: dict[str, np.ndarray] = dict.fromkeys(("repeat", "repeat_detail", "repeat_weight"), zero)
    planes["image"] = example.pixels
    for target in BUILTIN_TARGETS:
        planes |= {target: example.labels.get(target, zero), f"{target}_weight": weight * (target in example.labels)}
    is_avascular = example.labels[FAZ] > 127 if FAZ in example.labels else np.zeros(example.pixels.shape, bool)
    if VESSEL in example.labels:
        is_avascular |= _compute_distance(_compute_distance(example.labels[VESSEL] > 76) > radius + 0.5) <= radius
    brightness = apply_gaussian(example.pixels, radius)
    is_lit = brightness > 0.45 * np.median(brightness)  # a darker region may be a shadow or nonperfusion
    masks = {
        "avascular": is_avascular,
        "avascular_weight": is_avascular | is_lit,
        "unstructured_weight": is_lit & ~is_avascular,
    }
    planes |= {name: mask * np.uint8(255) for name, mask in masks.items()}
    return planes | {"unstructured": zero} | (_warp_repeats(pairs) if pairs else {})


def _warp_repeats(pairs: Sequence[ExamplePair]) -> dict[str, np.ndarray]:
    """`repeat` is the repeat with the largest overlap. The scan itself is in neither array, so noise is independent."""
    repeats: list[np.ndarray] = []
    details: list[np.ndarray] = []
    overlaps = []
    for pair in pairs:
        positions, overlap = pair.locate_partner(
            np.indices(pair.anatomy.pixels.shape, np.float32)[::-1].transpose(1, 2, 0)
        )
        pixels = pair.partner.pixels
        for warped, plane in ((repeats, pixels / pixels.mean()), (details, compute_repeat_detail(pixels))):
            warped.append(cv2.remap(plane, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))  # type: ignore[call-overload]
        overlaps.append(overlap)
    best = int(np.argmax([overlap.sum() for overlap in overlaps]))
    detail = np.sum(np.multiply(details, overlaps), axis=0) / np.maximum(np.sum(overlaps, axis=0, dtype=np.float32), 1)
    return {"repeat": repeats[best], "repeat_detail": detail, "repeat_weight": overlaps[best] * np.uint8(255)}


def _compute_distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _resize_plane(plane: Pixels, size: int) -> Pixels:
    plane = np.ascontiguousarray(plane, np.float32)
    return np.asarray(cv2.resize(plane, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def _build_crop(planes: dict[str, Pixels]) -> LabelledCrop:
    """Clips the overshoot of bicubic interpolation from labels and weights."""
    return LabelledCrop(**{name: p if name in UNBOUNDED_PLANES else np.clip(p, 0, 1) for name, p in planes.items()})


def _build_item(crop: LabelledCrop) -> dict[str, list[Pixels]]:
    """The gates follow the targets. A gate closes only 2 px inside its region, so that it cuts no vessel."""
    labels = [np.clip(2 * getattr(crop, target) - 0.5, 0, 1) for target in BUILTIN_TARGETS]
    weights = [getattr(crop, f"{target}_weight") for target in BUILTIN_TARGETS]
    for region, weight in (crop.avascular, crop.avascular_weight), (crop.unstructured, crop.unstructured_weight):
        depth = apply_gaussian(region, 1.5)
        labels.append((depth < 0.9).astype(np.float32))
        weights.append(weight * ((depth < 0.6) | (depth >= 0.9)))
    weights[0] = weights[0] * np.maximum(labels[3], GATED_VESSEL_WEIGHT)
    return {
        "image": [crop.image],
        "label": labels,
        "weight": weights,
        "repeat": [crop.repeat],
        "repeat_detail": [crop.repeat_detail],
        "repeat_weight": [crop.repeat_weight],
    }
