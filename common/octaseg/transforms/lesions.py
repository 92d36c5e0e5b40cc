"""Random edits of a crop's anatomy, with the matching edits of its labels. Lengths are in pixels of the crop."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Pixels
from .appearance import generate_smooth_field
from .textures import (
    apply_gaussian,
    draw_log_uniform,
    generate_noise,
    generate_region,
    generate_streaks,
    interpolate_linearly,
    standardise_pixels,
)


@dataclass(frozen=True, kw_only=True)
class LabelledCrop:
    """Arrays of one shape. Labels are covered fractions, and a weight of 0 excludes a pixel from that label's loss."""

    image: Pixels
    vessel: Pixels
    vessel_weight: Pixels
    large_vessel: Pixels
    large_vessel_weight: Pixels
    faz: Pixels
    faz_weight: Pixels
    avascular: Pixels  # 1 in regions without capillaries
    avascular_weight: Pixels
    unstructured: Pixels  # 1 in bright regions without vascular structure
    unstructured_weight: Pixels
    repeat: Pixels  # a registered repeat, divided by its mean
    repeat_detail: Pixels  # the mean of all registered repeats after a band-pass filter
    repeat_weight: Pixels

    def get_capillary_bed(self) -> Pixels:
        """1 outside the FAZ and the large vessels. A crop that has no such pixels returns 1 everywhere."""
        bed = (1 - _dilate_label(self.large_vessel, 0.8)) * (1 - self.faz)
        return bed if np.count_nonzero(bed > 0.5) > 0.05 * bed.size else np.ones_like(bed)


@dataclass(frozen=True, kw_only=True)
class Lesions:
    """The first four fields are the probabilities of the edits, of which the last three exclude each other."""

    large_vessel_removal: float = 0.08
    shuffle: float = 0.2
    nonperfusion: float = 0.26
    faz_enlargement: float = 0.06
    max_noise_contrast: float = 0.75  # scales the coefficient of variation of nonperfusion
    max_deep_faz_signal: float = 0.75  # relative to the capillary bed, after large vessel removal
    deep_perfusion_weight: float = 0.5  # of the label "perfused" after large vessel removal

    def __call__(self, crop: LabelledCrop, rng: Generator) -> LabelledCrop:
        if rng.random() < self.large_vessel_removal and crop.large_vessel_weight.all():
            crop = remove_large_vessels(crop, rng, self.max_deep_faz_signal, self.deep_perfusion_weight)
        selector = rng.random()
        if selector < self.shuffle:
            return shuffle_capillaries(crop, rng)
        if selector < self.shuffle + self.nonperfusion:
            return insert_nonperfusion(crop, rng, self.max_noise_contrast)
        if selector < self.shuffle + self.nonperfusion + self.faz_enlargement and crop.faz.sum() > 200:
            return enlarge_faz_region(crop, rng)
        return crop


def remove_large_vessels(
    crop: LabelledCrop, rng: Generator, max_faz_signal: float = 0.0, perfusion_weight: float = 0.0
) -> LabelledCrop:
    """Imitate a deep slab: replace large vessels by capillary texture, and add speckle, also inside the FAZ."""
    bed, covered = crop.get_capillary_bed(), _dilate_label(crop.large_vessel, 2.0, gain=8)
    local_mean, shift = _compute_local_mean(crop.image, bed), rng.integers(15, 40, size=2).tolist()
    donor = np.roll(crop.image / np.maximum(local_mean, 0.02), shift, (0, 1)) * local_mean
    is_usable = np.roll((1 - covered) * (1 - crop.faz), shift, (0, 1))
    donor = interpolate_linearly(_sample_bed(crop.image, bed, rng), donor, is_usable) * rng.uniform(0.7, 1.15)
    image = interpolate_linearly(crop.image, donor, covered)
    depth = np.asarray(cv2.distanceTransform((crop.faz > 0.5).view(np.uint8), cv2.DIST_L2, 3), np.float32)
    faz_signal = apply_gaussian(_sample_bed(crop.image, bed, rng), rng.uniform(0, 0.7)) * rng.uniform(0, max_faz_signal)
    image = np.hypot(image, crop.faz * faz_signal * np.exp(-depth / draw_log_uniform(8, 60, rng)))
    image = image * np.exp(generate_noise(image.shape, rng.uniform(0, 0.8), rng) * rng.uniform(0, 0.4))
    return replace(
        crop,
        image=np.clip(image, 0, 1),
        large_vessel=np.zeros_like(covered),
        vessel_weight=crop.vessel_weight * (1 - covered),
        avascular_weight=crop.avascular_weight * np.maximum(crop.avascular, perfusion_weight),
        unstructured_weight=crop.unstructured_weight * perfusion_weight,
        repeat_weight=crop.repeat_weight * (1 - covered),
    )


def shuffle_capillaries(crop: LabelledCrop, rng: Generator) -> LabelledCrop:
    """Replace capillaries by white or smoothed noise with their histogram, which only the structure gate rejects."""
    shape, bed = crop.image.shape, crop.get_capillary_bed()
    texture = shuffled = _sample_bed(crop.image, bed, rng)
    if rng.random() < 0.75:
        texture = smoothed = apply_gaussian(shuffled, rng.uniform(0.4, 1.7))
        if rng.random() < 0.65:
            texture = np.empty(shape, np.float32)
            texture.flat[np.argsort(smoothed, axis=None)] = np.sort(shuffled, axis=None)
        else:
            texture = shuffled.mean() + standardise_pixels(smoothed) * shuffled.std()
        texture = interpolate_linearly(smoothed, texture, min(1.0, max(0.0, rng.uniform(-0.4, 2.2))))
    has_full_contrast = float(texture.std() > 0.8 * shuffled.std())  # as has a perfused bed that is not resolved
    if rng.random() < 0.35:
        texture = texture * _compute_local_mean(crop.image, bed) / max(float(shuffled.mean()), 0.01)
    region = np.ones_like(bed) if rng.random() < 0.5 else generate_region(shape, rng.uniform(25, 100), rng)
    replaced = region * (1 - crop.faz)
    if rng.random() < 0.9:
        replaced *= 1 - _dilate_label(crop.large_vessel, rng.uniform(0.3, 1.5))
    is_bright = apply_gaussian(texture, 0.6) > 1.04 * apply_gaussian(texture, 2.5)
    region = region * (1 - crop.faz)
    return replace(
        crop,
        image=np.clip(interpolate_linearly(crop.image, texture, replaced), 0, 1),
        vessel=interpolate_linearly(crop.vessel, is_bright.astype(np.float32), replaced),
        vessel_weight=interpolate_linearly(crop.vessel_weight, 0.2 * has_full_contrast, replaced),
        large_vessel=crop.large_vessel * (1 - replaced),
        avascular=crop.avascular * (1 - region),
        avascular_weight=interpolate_linearly(crop.avascular_weight, has_full_contrast, region),
        unstructured=region,
        unstructured_weight=np.maximum(crop.unstructured_weight, region),
        repeat_weight=crop.repeat_weight * (1 - replaced),
    )


def insert_nonperfusion(crop: LabelledCrop, rng: Generator, max_contrast: float = 1.0) -> LabelledCrop:
    """Replace one region, or scattered small ones, by a noise floor of 10% to 90% of the capillaries' brightness."""
    shape, level = crop.image.shape, rng.uniform(0.1, 0.9)
    if level < 0.75 and rng.random() < 0.5:
        field = generate_smooth_field(shape, rng.uniform(9, 22), rng) + 0.8 * generate_smooth_field(shape, 40, rng)
        region = np.clip(4 * (field - rng.uniform(0, 1.8)), 0, 1)
    else:
        region = generate_region(shape, draw_log_uniform(12, 110, rng), rng)
    region *= 1 - _dilate_label(crop.faz, rng.uniform(2, 7), gain=12)  # a region that joins the FAZ would be part of it
    replaced = region * (1 - _dilate_label(crop.large_vessel, rng.uniform(0.3, 1.5)) * (rng.random() < 0.75))
    if rng.random() < 0.35:  # the brightest capillaries survive, as dilated ones do in retinopathy
        smoothed = apply_gaussian(crop.image, 1.0)
        is_bright = (smoothed > np.quantile(smoothed, rng.uniform(0.75, 0.9))) & (crop.vessel > 0.5)
        survivors = _dilate_label(is_bright.astype(np.float32), 0.8, gain=3)
        region, replaced = region * (1 - survivors), replaced * (1 - survivors)
    crop = _replace_tissue(
        crop, _generate_noise_floor(crop, level, rng, max_contrast), region=region, replaced=replaced
    )
    return replace(
        crop,
        vessel=crop.vessel * (1 - replaced),
        vessel_weight=interpolate_linearly(crop.vessel_weight, 0.7, replaced),
        faz_weight=crop.faz_weight * (1 - 0.7 * region),
    )


def enlarge_faz_region(crop: LabelledCrop, rng: Generator) -> LabelledCrop:
    """Grow the FAZ unevenly, as adjacent capillary loss does in diabetic retinopathy."""
    shape = crop.image.shape
    distance = np.asarray(cv2.distanceTransform((crop.faz < 0.5).view(np.uint8), cv2.DIST_L2, 3), np.float32)
    lobes = 0.8 * generate_smooth_field(shape, 50, rng) + 0.3 * generate_smooth_field(shape, 14, rng)
    region = np.clip((rng.uniform(4, 22) * np.clip(rng.random() + lobes, 0, 2) - distance) / 2 + 0.5, 0, 1)
    region = np.maximum(region, crop.faz)
    faz_mean, bed_mean = (np.average(crop.image, weights=mask) for mask in (crop.faz, crop.get_capillary_bed()))
    level = min(0.7, float(faz_mean) / max(float(bed_mean), 0.01)) * rng.uniform(1, 1.3)
    crop = _replace_tissue(crop, _generate_noise_floor(crop, level, rng), region=region, replaced=region)
    return replace(crop, faz=region, vessel=crop.vessel * (1 - region))


def _replace_tissue(crop: LabelledCrop, texture: Pixels, *, region: Pixels, replaced: Pixels) -> LabelledCrop:
    """`region` becomes avascular. `replaced` is `region` without the pixels whose intensities are kept."""
    return replace(
        crop,
        image=np.clip(interpolate_linearly(crop.image, texture, replaced), 0, 1),
        large_vessel=crop.large_vessel * (1 - replaced),
        avascular=np.maximum(crop.avascular, region),
        avascular_weight=np.maximum(crop.avascular_weight, region),
        unstructured_weight=crop.unstructured_weight * (1 - region),
        repeat_weight=crop.repeat_weight * (1 - replaced),
    )


def _generate_noise_floor(crop: LabelledCrop, level: float, rng: Generator, max_contrast: float = 1.0) -> Pixels:
    """Streaked noise with `level` times the mean of the capillary bed. The brighter it is, the lower its contrast."""
    shape, bed = crop.image.shape, crop.get_capillary_bed()
    values = crop.image[bed > 0.5]
    variation = min(0.7, float(values.std()) / max(float(values.mean()), 0.01))
    variation *= rng.uniform(0.05, max_contrast) * (1.35 - level)
    noise = generate_noise(shape, rng.uniform(0, 1.4), rng) + generate_smooth_field(shape, 12, rng) * rng.uniform(
        0, 0.4
    )
    noise = variation * standardise_pixels(noise + generate_streaks(shape, rng) * max(0.0, rng.uniform(-0.5, 0.9)))
    gain = np.exp(noise - variation**2 / 2) if rng.random() < 0.6 else 1 + noise
    return level * gain * (_compute_local_mean(crop.image, bed) if rng.random() < 0.6 else values.mean())


def _sample_bed(image: Pixels, bed: Pixels, rng: Generator) -> Pixels:
    return rng.choice(image[bed > 0.5], image.shape)


def _compute_local_mean(image: Pixels, weights: Pixels) -> Pixels:
    """The weighted mean over a window of about 12 px, or the global one where that window has no weight."""
    total, weight = (
        apply_gaussian(np.asarray(cv2.blur(plane, (35, 35)), np.float32), 3) for plane in (image * weights, weights)
    )
    return (total + 0.01 * float(np.average(image, weights=weights))) / (weight + 0.01)


def _dilate_label(label: Pixels, sigma: float, *, gain: float = 5) -> Pixels:
    """1 where the blurred `label` exceeds 1 / `gain`, with a linear decrease outside."""
    return np.clip(apply_gaussian(label, sigma) * gain, 0, 1)
