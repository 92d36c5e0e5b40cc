"""Augmented and normalized crops of single scans and of registered pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ..core.arrays import Mask, Pixels
from ..core.targets import FAZ, LARGE_VESSEL
from ..registration import Registration
from ..transforms.appearance import Appearance, generate_random_patch
from ..transforms.capillary_loss import compute_exclusion_weights, enlarge_faz, remove_flow
from ..transforms.crops import Crop, Cropper
from ..transforms.grid import ModelGrid
from .cohort import Example

Item = dict[str, Any]


@dataclass(frozen=True)
class ExamplePair:
    """`anatomy` is x2 of the ACRROSS paper, which conditions the decoder; `partner` is x1, which is reconstructed."""

    anatomy: Example
    partner: Example
    registration: Registration

    def warp_partner(self, crop: Crop) -> tuple[Pixels, Pixels]:
        """The partner's pixels in a `crop` of `anatomy`, resampled once, and a weight of 1 where the scans overlap."""
        positions, overlap = self.locate_partner(crop.compute_positions())
        pixels = cv2.remap(self.partner.pixels, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
        return np.asarray(pixels, np.float32), overlap.astype(np.float32)

    def locate_partner(self, positions: Pixels) -> tuple[Pixels, Mask]:
        """Map (x, y) `positions` from the grid of `anatomy` to that of `partner`, and mark those inside both."""
        factors = [np.array(example.resize_factor[::-1], np.float32) for example in (self.anatomy, self.partner)]
        half = np.float32(0.5)
        positions, overlap = self.registration.locate((positions + half) / factors[0] - half)
        return (positions + half) * factors[1] - half, overlap


@dataclass(frozen=True)
class CropSampler:
    """`capillary_loss` and `faz_enlargement` are the probabilities of those augmentations."""

    grid: ModelGrid
    cropper: Cropper
    appearance: Appearance
    capillary_loss: float
    faz_enlargement: float

    def sample_labelled(
        self, example: Example, size: int, rng: Generator, *, targets: Sequence[str], anchor_mask: Mask
    ) -> Item:
        """The crop contains a random pixel of `anchor_mask`."""
        crop, texture = self._sample_crop(example, size, rng, anchor_mask), example.avascular_texture
        label, weight = np.zeros((2, len(targets), size, size), np.float32)
        # A pixel that is interpolated from an unlabelled one is unlabelled.
        labelled_mask = crop.extract_label(example.labelled_mask.view(np.uint8) * np.uint8(255)) == 255
        for channel, name in enumerate(targets):
            if name in example.labels:
                label[channel] = crop.extract_label(example.labels[name]) / np.float32(255)
                weight[channel] = labelled_mask
        pixels = crop.extract_image(example.pixels)
        can_enlarge_faz = self.faz_enlargement and list(targets) == [FAZ] and label.any()
        if texture is not None and can_enlarge_faz and rng.random() < self.faz_enlargement:
            patch = enlarge_faz(label[0], rng)
            pixels, label = remove_flow(pixels, patch, texture, zoom=crop.zoom, rng=rng), np.maximum(label, patch)
        elif texture is not None and rng.random() < self.capillary_loss:
            patch = self._generate_nonperfusion_patch(example, crop, rng)
            pixels = remove_flow(pixels, patch, texture, zoom=crop.zoom, rng=rng)
            label *= 1 - patch
        return self._augment_and_normalize(example, pixels, rng) | {"label": label, "weight": weight}

    def sample_unlabelled(self, example: Example, size: int, rng: Generator) -> Item:
        """`clean` is the crop without appearance augmentation."""
        pixels = self._sample_crop(example, size, rng).extract_image(example.pixels)
        clean_image = self.grid.normalise(pixels, like=example.intensity_sample)
        return self._augment_and_normalize(example, pixels, rng) | {"clean": clean_image[None]}

    def sample_pair(
        self, pair: ExamplePair, size: int, rng: Generator, *, sample_style: Callable[[], Example | None]
    ) -> Item:
        """If `sample_style` returns an example, the conditioning image takes its histogram and its scanner name."""
        crop = self._sample_crop(pair.anatomy, size, rng)
        anatomy, (partner, overlap) = crop.extract_image(pair.anatomy.pixels), pair.warp_partner(crop)
        textures = pair.anatomy.avascular_texture, pair.partner.avascular_texture
        if textures[0] is not None and textures[1] is not None and rng.random() < self.capillary_loss:
            patch = self._generate_nonperfusion_patch(pair.anatomy, crop, rng)  # in both scans, unlike a shadow
            anatomy = remove_flow(anatomy, patch, textures[0], zoom=crop.zoom, rng=rng)
            partner = remove_flow(partner, patch, textures[1], zoom=crop.zoom, rng=rng)
        partner = self.grid.normalise(partner, like=pair.partner.intensity_sample)
        if style := sample_style():
            quantiles = np.sort(pair.anatomy.intensity_sample), np.sort(style.intensity_sample)
            anatomy = np.interp(anatomy, *quantiles).astype(np.float32)
        item = {"partner": partner[None], "overlap": overlap[None], "partner_scanner": pair.partner.record.scanner}
        return self._augment_and_normalize(style or pair.anatomy, anatomy, rng) | item

    def _sample_crop(self, example: Example, size: int, rng: Generator, anchor_mask: Mask | None = None) -> Crop:
        anchor = None
        if anchor_mask is not None and anchor_mask.any() and not anchor_mask.all():
            anchor = divmod(int(rng.choice(np.flatnonzero(anchor_mask))), anchor_mask.shape[1])
        return self.cropper.sample_crop(
            rng, size, example.pixels.shape, example.zoom, zoom_without_scale=example.zoom_without_scale, anchor=anchor
        )

    def _generate_nonperfusion_patch(self, example: Example, crop: Crop, rng: Generator) -> Pixels:
        """Excludes the FAZ and its border, to preserve its outline, and large vessels with probability 0.5."""
        patch = generate_random_patch((crop.size, crop.size), rng)
        if FAZ in example.labels:
            patch *= compute_exclusion_weights(crop.extract_label(example.labels[FAZ]), margin=8)
        if LARGE_VESSEL in example.labels and rng.random() < 0.5:
            patch *= compute_exclusion_weights(crop.extract_label(example.labels[LARGE_VESSEL]), margin=1)
        return patch

    def _augment_and_normalize(self, example: Example, pixels: Pixels, rng: Generator) -> Item:
        pixels, intensity_sample = self.appearance(pixels, example.intensity_sample, rng)
        image = self.grid.normalise(pixels, like=intensity_sample).astype(np.float32)
        return {"image": image[None], "scanner": example.record.scanner}
