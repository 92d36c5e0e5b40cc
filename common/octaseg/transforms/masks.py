"""From a network's logits to masks on the scan's grid."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..core.arrays import Mask, Masks, Pixels
from ..core.orientation import orient_point
from ..core.scan import Scan
from ..core.targets import BUILTIN_TARGETS, FAZ, LARGE_VESSEL, VESSEL, VESSEL_TARGETS, get_label_values, sort_targets
from .faz import find_vessel_free_regions, select_main_region

FRAME_LOGIT, CONFIDENT_LOGIT = -20.0, 3.0
MIN_FAZ_PEAK = -2.0


@dataclass(kw_only=True)
class ToMasks:
    """Produces consistent masks: large vessels are vessels, and the FAZ is one region that contains no vessel.

    A model with a `vessel` output and no `faz` gets its FAZ from the rule of the ACRROSS paper. Custom targets are
    thresholded independently. Lengths and areas are in pixels of the network's grid. With `faz_reach` None the
    largest region is the FAZ wherever it lies, as published.

    `faz_margin` lowers the FAZ threshold until it is that far below the highest logit within `faz_reach`, so that an
    indistinct FAZ, as in the deep plexus, is not cut to its centre. A highest logit under `MIN_FAZ_PEAK` is no FAZ.
    """

    targets: Sequence[str]
    faz_closing_radius: int = 3
    faz_reach: float | None = 45.0
    faz_min_area: int = 40
    faz_margin: float = 0.0
    large_vessel_min_area: int = 0

    @property
    def outputs(self) -> list[str]:
        return sort_targets([*self.targets, FAZ] if VESSEL in self.targets else self.targets)

    def apply(self, sample: Mapping[str, Any], logits: Pixels) -> dict[str, Any]:
        """`sample` with the `masks` and `logits` of its `scan`."""
        scan, fovea = sample["scan"], sample["record"].fovea if "record" in sample else None
        fovea = fovea and orient_point(fovea, scan.pixels.shape, scan.orientation)
        masks, scan_logits = self(logits, scan, fovea=fovea)
        return {**sample, "masks": masks, "logits": scan_logits}

    def __call__(
        self, logits: Pixels, scan: Scan, *, fovea: tuple[float, float] | None = None
    ) -> tuple[Masks, dict[str, Pixels]]:
        """The masks, and each target's logits on the scan's grid."""
        channels, outputs = dict(zip(self.targets, np.ascontiguousarray(logits), strict=True)), self.outputs
        if VESSEL in channels and LARGE_VESSEL in channels:
            channels[VESSEL] = np.maximum(channels[VESSEL], channels[LARGE_VESSEL])
        if LARGE_VESSEL in channels and self.large_vessel_min_area:
            channels[LARGE_VESSEL] = _remove_small_components(channels[LARGE_VESSEL], self.large_vessel_min_area)
        if FAZ in outputs:
            channels[FAZ] = self._select_faz(channels, _get_search_centre(scan, fovea, logits.shape[1:]))
        scan_logits = {name: _resample_to_scan(channels[name], scan) for name in outputs}
        masks = {name: channel > 0 for name, channel in scan_logits.items()}
        if FAZ in masks:
            for name in masks.keys() & VESSEL_TARGETS:
                masks[name] &= ~masks[FAZ]
        if VESSEL in masks and LARGE_VESSEL in masks:
            masks[VESSEL] |= masks[LARGE_VESSEL]  # interpolation can undo the maximum above
        if scan.valid is not None:
            for name in masks.keys() - {FAZ}:  # an overlay line across the FAZ must not split it
                masks[name] &= scan.valid
        return masks, scan_logits

    def _select_faz(self, channels: dict[str, Pixels], centre: tuple[float, float]) -> Pixels:
        if FAZ in channels:
            logits = channels[FAZ]
            if self.faz_margin:
                reach = self.faz_reach or max(logits.shape)
                peak = float(logits[tuple(slice(max(0, int(at - reach)), int(at + reach) + 1) for at in centre)].max())
                logits = logits + max(0.0, self.faz_margin - peak) if peak > MIN_FAZ_PEAK else logits
        else:
            is_vessel_free = find_vessel_free_regions(channels[VESSEL] > 0, radius=self.faz_closing_radius)
            logits = np.where(is_vessel_free, np.float32(1), np.float32(-1))
        candidates = logits > 0
        region = select_main_region(candidates, centre=centre, reach=self.faz_reach, min_area=self.faz_min_area)
        if self.faz_margin:  # the offset raises distant logits to nearly 0, where interpolation overshoots
            is_near = cv2.dilate(region.view(np.uint8), np.ones((7, 7), np.uint8)) > 0
            logits = np.where(is_near, logits, np.clip(logits, -2 * CONFIDENT_LOGIT, -CONFIDENT_LOGIT))
        # Logits on the region's boundary are kept, because they locate its outline with sub-pixel precision.
        return np.where(region & ~candidates, np.float32(CONFIDENT_LOGIT), _suppress(logits, candidates & ~region))


def _remove_small_components(logits: Pixels, min_area: int) -> Pixels:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    components, is_small = np.asarray(labels, np.int32), statistics[:, cv2.CC_STAT_AREA] < min_area
    is_small[components[[0, -1]]] = is_small[components[:, [0, -1]]] = False  # these may extend beyond the border
    return _suppress(logits, is_small.take(components) & (logits > 0))


def _suppress(logits: Pixels, excluded: Mask) -> Pixels:
    """The margin is suppressed too: logits near 0 would overshoot in interpolation and reappear as a ring."""
    if not excluded.any():
        return logits
    margin = (cv2.dilate(excluded.view(np.uint8), np.ones((7, 7), np.uint8)) > 0) & (logits <= 0)
    return np.where(excluded | margin, np.minimum(logits, np.float32(-CONFIDENT_LOGIT)), logits)


def _get_search_centre(scan: Scan, fovea: tuple[float, float] | None, shape: tuple[int, ...]) -> tuple[float, float]:
    """The expected position of the FAZ on the network's grid."""
    if fovea is None:
        return (shape[0] - 1) / 2, (shape[1] - 1) / 2
    spans = [range(size)[span] for size, span in zip(scan.pixels.shape, scan.field, strict=True)]
    row, column = (
        (position - span.start) / len(span) * size for position, span, size in zip(fovea, spans, shape, strict=True)
    )
    return row, column


def _resample_to_scan(logits: Pixels, scan: Scan) -> Pixels:
    resampled = np.full(scan.pixels.shape, FRAME_LOGIT, np.float32)
    # Cubic interpolation would make the vessels of an enlarged export 1% wider.
    resampled[scan.field] = cv2.resize(logits, resampled[scan.field].shape[::-1], interpolation=cv2.INTER_LANCZOS4)
    return resampled


def merge_label_map(masks: Masks) -> np.ndarray:
    """Large vessels overwrite `vessel`, whose value then marks the capillaries."""
    return np.maximum.reduce([masks[name] * np.uint8(value) for name, value in get_label_values(masks).items()])


def split_label_map(label_map: np.ndarray, targets: Iterable[str] = BUILTIN_TARGETS) -> Masks:
    """The inverse of `merge_label_map`, except where a custom target overlaps another target."""
    masks = {name: label_map == value for name, value in get_label_values(targets).items()}
    if VESSEL in masks and LARGE_VESSEL in masks:
        masks[VESSEL] |= masks[LARGE_VESSEL]
    return masks
