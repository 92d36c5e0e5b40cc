"""Segmentation metrics, evaluated on the pixels in `where`. All are dimensionless except HD95."""

import math

import cv2
import numpy as np

from ..core.arrays import Mask, Pixels

METRICS = ("auc", "acc", "gmean", "kappa", "dice", "fdr", "jaccard", "hd95", "cldice")


def score_mask(probability: Pixels, predicted: Mask, label: Mask, *, where: Mask | None = None) -> dict[str, float]:
    """All METRICS, by name."""
    return {
        "auc": compute_auc(probability, label, where),
        **compute_confusion_metrics(predicted, label, where),
        "hd95": compute_hd95(predicted, label, where),
        "cldice": compute_cldice(predicted, label, where),
    }


def compute_confusion_metrics(predicted: Mask, label: Mask, where: Mask | None = None) -> dict[str, float]:
    """Accuracy, √(sensitivity × specificity), Cohen's kappa, Dice, false discovery rate and Jaccard index."""
    predicted, label, where = _restrict_masks(predicted, label, where)
    tp, fp, fn = (int(np.count_nonzero(mask)) for mask in (predicted & label, predicted & ~label, label & ~predicted))
    tn = int(np.count_nonzero(where)) - tp - fp - fn
    return {
        "acc": _divide_or_nan(tp + tn, tp + fp + fn + tn),
        "gmean": math.sqrt(_divide_or_nan(tp, tp + fn) * _divide_or_nan(tn, tn + fp)),
        "kappa": _divide_or_nan(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        "dice": _divide_or_nan(2 * tp, 2 * tp + fp + fn),
        "fdr": _divide_or_nan(fp, fp + tp),
        "jaccard": _divide_or_nan(tp, tp + fp + fn),
    }


def compute_dice(predicted: Mask, label: Mask, where: Mask | None = None) -> float:
    """2 TP / (2 TP + FP + FN): 0 if one mask is empty, NaN if both are."""
    return compute_confusion_metrics(predicted, label, where)["dice"]


def compute_auc(probability: Pixels, label: Mask, where: Mask | None = None) -> float:
    """The area under the ROC curve: P(positive > negative) + P(positive = negative) / 2."""
    is_number, label, where = _restrict_masks(~np.isnan(probability), label, where)
    positives, negatives = np.sort(probability[label]), np.sort(probability[where & ~label])
    if not (positives.size and negatives.size and is_number[where].all()):
        return math.nan
    lower_ranks, upper_ranks = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
    return float((lower_ranks.mean() + upper_ranks.mean()) / 2 / negatives.size)


def compute_hd95(predicted: Mask, label: Mask, where: Mask | None = None) -> float:
    """The larger of the two directed 95th-percentile distances between the boundaries, in pixels.

    A boundary pixel is 4-adjacent to background inside `where`, so the edge of the image or of `where` is no boundary.
    """
    *masks, where = _restrict_masks(predicted, label, where)
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    first, second = (mask & (cv2.dilate((where & ~mask).astype(np.uint8), kernel) > 0) for mask in masks)
    if not (first.any() and second.any()):
        return math.nan
    directed_distances = (
        cv2.distanceTransform((~destination).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[source]
        for source, destination in ((first, second), (second, first))
    )
    return max(float(np.percentile(distances, 95)) for distances in directed_distances)


def compute_cldice(predicted: Mask, label: Mask, where: Mask | None = None) -> float:
    """The harmonic mean of the fractions of each mask's skeleton inside the other mask (Shit et al., CVPR 2021)."""
    from skimage.morphology import skeletonize  # optional, and slow to import

    predicted, label, _ = _restrict_masks(predicted, label, where)
    if not (predicted & label).any():
        return 0.0 if (predicted | label).any() else math.nan
    precision, sensitivity = label[skeletonize(predicted)].mean(), predicted[skeletonize(label)].mean()
    return float(2 * precision * sensitivity / (precision + sensitivity)) if precision + sensitivity else 0.0


def _restrict_masks(predicted: Mask, label: Mask, where: Mask | None) -> tuple[Mask, Mask, Mask]:
    """Validate the three arrays and return them as booleans, with both masks cleared outside `where`."""
    arrays = [np.asarray(predicted), np.asarray(label), np.ones(np.shape(label), bool) if where is None else where]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError(f"predicted, label and where differ in shape: {[array.shape for array in arrays]}")
    if any(array.dtype.kind == "f" and not np.isin(array, (0, 1)).all() for array in arrays):
        raise ValueError("a floating-point mask has values other than 0 and 1; threshold it first")
    predicted, label, region = (np.asarray(array, bool) for array in arrays)
    return predicted & region, label & region, region


def _divide_or_nan(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else math.nan
