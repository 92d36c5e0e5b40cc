"""An extension of DCDA: self-training on real crops with synthetic vessels and clutter added."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

BLUR_RADIUS = 4
MAX_INTENSITY = 5.0  # in standard deviations of the scan, as after background subtraction


@dataclass(frozen=True, kw_only=True)
class ShadowSelfTraining:
    """The label is the union of the segmenters' pseudo-label and the source vessels that are rendered into the crop.

    Pseudo-labels alone would reinforce errors. The rendering adds what OCTA lacks: faint, thin and wide vessels,
    central reflexes, and clutter with the contrast of a vessel. In OCTA, faint lines are capillaries: do not use it.
    """

    weight: float = 1.0
    vessel_probability: float = 0.75
    downscale_probability: float = 0.35  # this and the next three apply to the rendered vessels
    upscale_probability: float = 0.3
    thinning_probability: float = 0.5
    reflex_probability: float = 0.5
    clutter_probability: float = 0.4  # for each of two layers
    contrast: tuple[float, float] = (0.7, 3.5)  # in standard deviations of the scan
    blur: tuple[float, float] = (0.4, 1.3)  # in pixels
    gain: tuple[float, float] = (0.4, 1.2)  # of the whole crop
    ignore_probability_range: tuple[float, float] = (0.4, 0.8)  # predictions in this range are excluded from the loss

    def synthesize_crops(
        self, images: Tensor, probability: Tensor, vessels: Tensor, polarity: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Render `vessels` into `images`, whose predicted vessel `probability` is given: image, label and weight."""
        pseudo_label = probability >= self.ignore_probability_range[1]
        is_confident = pseudo_label | (probability <= self.ignore_probability_range[0])
        vessels = self._vary_vessel_widths(vessels) * _sample_bernoulli(images, self.vessel_probability)
        image = images + polarity * self._render_vessels(vessels)
        image = image + self._generate_clutter(images) + self._generate_clutter(images)
        image = (image * _sample_uniform(images, self.gain)).clamp(-MAX_INTENSITY, MAX_INTENSITY)
        return image, torch.maximum(pseudo_label.float(), vessels), (is_confident | (vessels > 0.5)).float()

    def _vary_vessel_widths(self, vessels: Tensor) -> Tensor:
        selector = _sample_uniform(vessels, (0, 1))
        resized = torch.where(selector > 1 - self.upscale_probability, _upscale_labels(vessels), vessels)
        resized = torch.where(selector < self.downscale_probability, _downscale_labels(vessels), resized)
        return torch.where(_sample_bernoulli(vessels, self.thinning_probability), _thin_labels(resized), resized)

    def _render_vessels(self, vessels: Tensor) -> Tensor:
        core = (_blur_crops(vessels, (1.6, 2.4)) - 0.6).clamp(min=0)  # nonzero only in wide vessels
        core = core / core.amax((2, 3), keepdim=True).clamp(min=0.12)
        reflex = core**2 * _sample_uniform(vessels, (0.3, 1)) * _sample_bernoulli(vessels, self.reflex_probability)
        log_contrast = _sample_uniform(vessels, (math.log(self.contrast[0]), math.log(self.contrast[1])))
        profile = _blur_crops(vessels, self.blur) * (1 - reflex)
        return profile * (log_contrast + 0.35 * _generate_noise(vessels, 12, 12)).exp()

    def _generate_clutter(self, crops: Tensor) -> Tensor:
        clutter = _generate_noise(crops, *torch.empty(2).uniform_(4, 10).tolist()) * _sample_uniform(crops, (0, 1.3))
        envelope = (0.8 + _generate_noise(crops, 16, 16) / 2).clamp(min=0)
        return clutter * envelope * _sample_bernoulli(crops, self.clutter_probability)


def _sample_uniform(crops: Tensor, bounds: tuple[float, float]) -> Tensor:
    return torch.empty(len(crops), 1, 1, 1, device=crops.device).uniform_(*bounds)


def _sample_bernoulli(crops: Tensor, probability: float) -> Tensor:
    return _sample_uniform(crops, (0, 1)) < probability


def _generate_noise(crops: Tensor, row_scale: float, column_scale: float) -> Tensor:
    """Smooth noise with a standard deviation near 1 and the given correlation lengths in pixels."""
    height, width = crops.shape[2:]
    coarse_shape = (len(crops), 1, math.ceil(height / row_scale), math.ceil(width / column_scale))
    return functional.interpolate(torch.randn(coarse_shape, device=crops.device), size=(height, width), mode="bicubic")


def _downscale_labels(labels: Tensor) -> Tensor:
    """Halve the size, and tile by reflection so that vessels stay continuous."""
    tile = functional.avg_pool2d(labels, 2)
    left_half = torch.cat([tile, tile.flip(2)], dim=2)
    return torch.cat([left_half, left_half.flip(3)], dim=3)


def _upscale_labels(labels: Tensor) -> Tensor:
    """Double the size of the central region, preserving edge sharpness."""
    center = functional.pad(labels, [-(labels.shape[2] // 4)] * 4)
    return (2 * functional.interpolate(center, size=labels.shape[2:], mode="bilinear") - 0.5).clamp(0, 1)


def _thin_labels(labels: Tensor) -> Tensor:
    """Keep the pixels near each vessel's ridge. Unlike erosion, this preserves narrow vessels."""
    blurred = _blur_crops(labels, (1.2, 1.2))
    relative_height = blurred / functional.max_pool2d(blurred, 5, stride=1, padding=2).clamp(min=0.3)
    return (5 * (relative_height - _sample_uniform(labels, (0.65, 0.85))) + 0.5).clamp(0, 1)


def _blur_crops(crops: Tensor, sigma_range: tuple[float, float]) -> Tensor:
    """Apply a Gaussian filter with an independently sampled sigma to each crop."""
    offsets = torch.arange(-BLUR_RADIUS, BLUR_RADIUS + 1, device=crops.device)
    kernels = torch.softmax(-0.5 * (offsets / _sample_uniform(crops, sigma_range)) ** 2, dim=3)
    channels = functional.pad(crops.transpose(0, 1), [BLUR_RADIUS] * 4, mode="replicate")
    for axis_kernels in (kernels, kernels.transpose(2, 3)):
        channels = functional.conv2d(channels, axis_kernels, groups=len(crops))
    return channels.transpose(0, 1).float()
