"""The images of a pair of visits: a map of lost and gained perfusion, and two aligned images for a flicker view."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ...core.arrays import Mask, Pixels
from ...core.targets import FAZ, VESSEL
from ...registration.fields import resize_array, sample_array
from ...results.report.images import redact_excluded_text
from ..loaded_scan import LoadedScan
from .perfusion import GAIN, LOSS, MIN_PATCH_AREA_MM2
from .scan_pair import ScanPair

IMAGE_SIZE, CAPTION_HEIGHT = 512, 24  # in pixels
COLOURS = {LOSS: (255, 110, 0), GAIN: (0, 170, 255)}
EXCLUDED_COLOUR = (70, 60, 90)


class PairFigures:
    """With `hide_scans`, the images are drawn from the masks, because a scan may contain a name."""

    def __init__(self, pair: ScanPair, *, hide_scans: bool) -> None:
        self._pair, shape = pair, pair.common_region.shape
        sides = np.multiply(shape, pair.baseline.spacing_mm or 1)
        self._shape = tuple(max(1, round(IMAGE_SIZE * side / sides.max())) for side in sides)
        before, after = (_draw_scan(scan, hide_scans) for scan in (pair.baseline, pair.followup))
        after = sample_array(after, pair.registration.source, cv2.INTER_CUBIC)
        region = pair.common_region
        if hide_scans:  # the outline of the region could spell burnt-in text
            region = np.asarray(redact_excluded_text({}, region)[1])
        # A difference in brightness would dominate the flicker.
        after *= before[pair.common_region].mean() / (after[pair.common_region].mean() or 1)
        self._region = self._resize_mask(region)
        self._before, self._after = (self._convert_to_rgb(image) for image in (before, after))

    def write_flicker_images(self, baseline_path: Path, followup_path: Path) -> None:
        for image, caption, path in (
            (self._before, "Baseline", baseline_path),
            (self._after, "Follow-up", followup_path),
        ):
            _add_caption(image, {caption: (255, 255, 255)}).save(path, "JPEG", quality=90)

    def write_map(self, path: Path, limit_mm2: float | None) -> None:
        """Patches above `limit_mm2` are filled. Others are outlined, since noise may explain them."""
        image = self._after.copy()
        for name, patches in self._pair.patches.items():
            if limit_mm2 is not None:
                filled = self._resize_mask(patches.select_larger(limit_mm2))
                image[filled] = 0.45 * image[filled] + 0.55 * np.array(COLOURS[name])
            outlined = self._resize_mask(patches.select_larger(MIN_PATCH_AREA_MM2)).view(np.uint8)
            contours, _ = cv2.findContours(outlined, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(image, contours, -1, COLOURS[name], 2)
        legend = {"Lost": COLOURS[LOSS], "Gained": COLOURS[GAIN], "Filled: above the limit": (255, 255, 255)}
        _add_caption(image, legend | {"Not compared": (170, 155, 210)}).save(path, "PNG", compress_level=1)

    def _convert_to_rgb(self, pixels: Pixels) -> np.ndarray:
        grey = np.rint(255 * resize_array(pixels, self._shape).clip(0, 1))
        return np.where(self._region[..., None], grey[..., None], EXCLUDED_COLOUR).astype(np.uint8)

    def _resize_mask(self, mask: Mask) -> Mask:
        return resize_array(mask.astype(np.float32), self._shape) > 0.5


def _draw_scan(scan: LoadedScan, hide_scans: bool) -> Pixels:
    if not hide_scans:
        return scan.source.pixels
    brightness = {FAZ: 0.0, VESSEL: 0.6}
    return np.max([mask * np.float32(brightness.get(name, 1)) for name, mask in scan.masks.items()], axis=0)


def _add_caption(pixels: np.ndarray, colours_by_text: dict[str, tuple[int, int, int]]) -> Image.Image:
    image = Image.fromarray(np.pad(pixels, ((0, CAPTION_HEIGHT), (0, 0), (0, 0))))
    drawing, left = ImageDraw.Draw(image), 6.0
    for text, colour in colours_by_text.items():
        drawing.text((left, len(pixels) + 3), text, colour, font_size=15)
        left += drawing.textlength(text, font_size=15) + 20
    return image
