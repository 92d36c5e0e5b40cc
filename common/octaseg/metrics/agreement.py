"""Agreement between the masks of repeated scans. Over-segmented masks also agree well, so report accuracy with it."""

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels
from ..registration import Registration
from ..registration.similarity import compute_correlation, compute_repeat_detail
from .scores import compute_confusion_metrics


def repeat_agreement(
    registration: Registration,
    fixed_mask: Mask,
    moving_mask: Mask,
    *,
    fixed_valid: Mask | None = None,
    moving_valid: Mask | None = None,
) -> dict[str, float]:
    """Kappa and Dice on the overlapping pixels that are valid in both scans.

    Each mask has the shape of its scan. `moving_mask` is warped by nearest neighbour, so that it is not smoothed.
    """
    where = registration.overlap if moving_valid is None else registration.warp(moving_valid)
    if fixed_valid is not None:
        where = where & fixed_valid
    metrics = compute_confusion_metrics(fixed_mask, registration.warp(moving_mask, nearest=True), where)
    return {"kappa": metrics["kappa"], "dice": metrics["dice"]}


def compute_repeat_correlation(registration: Registration, fixed_mask: Mask, moving_pixels: Pixels) -> float:
    """Pearson's r between one scan's mask and the band-passed pixels of its repeat, in their overlap.

    The repeat's noise is independent, so only real structure scores. A sparser mask scores higher, so report density.
    """
    detail, overlap = compute_repeat_detail(moving_pixels), registration.overlap
    warped = cv2.remap(detail, registration.source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return compute_correlation(fixed_mask[overlap].astype(np.float32), np.asarray(warped, np.float32)[overlap])
