"""The pixel size and intensity scale of a network's input."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from ..core.arrays import Pixels
from ..core.errors import UserError
from ..core.scan import Scan
from .normalisation import normalise_sharpness, normalise_tone

MIN_SIDE = 16
MAX_PIXEL_COUNT = 4096**2
DETAIL_RANGE_IN_SDS = 10


@dataclass(frozen=True, kw_only=True)
class ModelGrid:
    pixel_size_um: float | None = 3000 / 304  # None for a model that trained on no scan of known scale
    image_size: int = 304  # the longer side of a scan whose scale is unknown
    standardise: bool = True  # to mean 0 and SD 1; otherwise intensities stay between 0 and 1
    keep_black: bool = False  # standardise by dividing by the mean, so that black stays 0
    signed: bool = False  # without `standardise`, intensities range from -1 to 1
    median_level: float | None = None  # with `keep_black`, undo the black level and gamma first: see `normalise_tone`
    log_power_ratio: float | None = None  # undo blur last: see `normalise_sharpness`
    max_pixel_size_um: float | None = None  # the limit to which pixels grow to keep a field within `max_side`
    max_side: int = 400
    invert: bool = False
    background_window: int | None = None  # the median over a window of this many pixels is subtracted first

    def zoom(self, scan: Scan) -> tuple[float, float]:
        """Network pixels per scan pixel, for rows and columns."""
        if scan.spacing_mm is None or self.pixel_size_um is None:
            return (self.zoom_without_scale(scan),) * 2
        field_mm = float(np.max(np.multiply(scan.pixels[scan.field].shape, scan.spacing_mm)))
        pixel_size_um = self.get_pixel_size_um(field_mm)
        return scan.spacing_mm[0] * 1000 / pixel_size_um, scan.spacing_mm[1] * 1000 / pixel_size_um

    def get_pixel_size_um(self, field_mm: float) -> float:
        """It depends on the longer side of the field and not on its pixel count, so all export sizes share a grid."""
        assert self.pixel_size_um is not None
        return max(self.pixel_size_um, min(1000 * field_mm / self.max_side, self.max_pixel_size_um or 0))

    def zoom_without_scale(self, scan: Scan) -> float:
        return self.image_size / max(scan.pixels[scan.field].shape)

    def shape(self, scan: Scan) -> tuple[int, int]:
        """The size of the scan's field on this grid."""
        field_shape = scan.pixels[scan.field].shape
        height, width = (round(size * zoom) for size, zoom in zip(field_shape, self.zoom(scan), strict=True))
        if min(height, width) < MIN_SIDE or height * width > MAX_PIXEL_COUNT:
            raise UserError(
                f"at the model's scale the scan would be {width}x{height} px, outside the limits of {MIN_SIDE} px a "
                f"side and {MAX_PIXEL_COUNT:,} px in total; check fov_mm"
            )
        return height, width

    def resample(self, scan: Scan, *, normalise: bool = True) -> Pixels:
        """The scan's field as the network's input."""
        pixels = self.flatten(resize_image(scan.pixels[scan.field], self.shape(scan)))
        return self.normalise_scan(pixels) if normalise else pixels

    def normalise_scan(self, pixels: Pixels) -> Pixels:
        """`pixels` is a whole scan on this grid."""
        pixels = self.normalise(pixels, like=pixels)
        if self.log_power_ratio is None:
            return pixels
        pixels = self.equalise_sharpness(pixels)
        return replace(self, invert=False).normalise(pixels, like=pixels)  # blur had narrowed the histogram

    def equalise_sharpness(self, pixels: Pixels) -> Pixels:
        return pixels if self.log_power_ratio is None else normalise_sharpness(pixels, self.log_power_ratio)

    def flatten(self, pixels: Pixels, *, zoom: float = 1.0) -> Pixels:
        """A whole scan minus its background. `zoom` is network pixels per pixel of `pixels`."""
        return subtract_background(pixels, window=self.background_window / zoom) if self.background_window else pixels

    def normalise(self, pixels: Pixels, *, like: Pixels) -> Pixels:
        """Scale `pixels` by the statistics of `like`, the whole scan that they are cropped from."""
        if self.invert:
            pixels, like = 1 - pixels, 1 - like
        if not self.standardise:
            return 2 * pixels - 1 if self.signed else pixels
        if self.keep_black:
            if self.median_level is not None:
                pixels, like = normalise_tone(pixels, like, self.median_level)
            return pixels / max(float(like.mean()), 1e-6)
        return (pixels - like.mean()) / max(float(like.std()), 1e-6)


def resize_image(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Antialias down to twice `shape`, then interpolate.

    Full antialiasing would blur an enlarged export a second time, and it would measure 4% denser than its original.
    """
    if pixels.shape == shape:
        return pixels
    intermediate_shape = [min(size, 2 * output_size) for size, output_size in zip(pixels.shape, shape, strict=True)]
    antialiased = np.asarray(Image.fromarray(pixels).resize(intermediate_shape[::-1], Image.Resampling.LANCZOS))
    return np.asarray(cv2.resize(antialiased, shape[::-1], interpolation=cv2.INTER_CUBIC))


def subtract_background(pixels: Pixels, *, window: float) -> Pixels:
    """The difference from the local median, centred on 0.5 and scaled to the same contrast for every modality.

    A median preserves edges, so the rim of a fundus photograph leaves no band that resembles a vessel.
    """
    quantised = np.rint(np.clip(pixels, 0, 1) * 255).astype(np.uint8)  # OpenCV's large medians require 8 bits
    detail = pixels - cv2.medianBlur(quantised, min(int(window) | 1, 255)).astype(np.float32) / 255
    return np.clip(0.5 + detail / (DETAIL_RANGE_IN_SDS * max(float(detail.std()), 1e-6)), 0, 1)
