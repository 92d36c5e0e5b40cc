import math

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn import metrics as sklearn_metrics

from octaseg.metrics.scores import compute_dice, score_mask

EMPTY_MASK = np.zeros((40, 40), bool)


def generate_sample(seed):
    """A probability map, its mask and a correlated label, of 60 × 80 px. Probabilities are rounded to create ties."""
    rng = np.random.default_rng(seed)
    signal, noise = (gaussian_filter(rng.standard_normal((60, 80)), 2) * 7 for _ in range(2))
    probability = (1 / (1 + np.exp(0.3 - signal - 0.6 * noise))).round(1).astype(np.float32)
    return probability, probability > 0.5, signal > 0.6


def draw_rectangle(row_range, column_range, shape=(40, 40)):
    mask = np.zeros(shape, bool)
    mask[slice(*row_range), slice(*column_range)] = True
    return mask


def score_binary_mask(predicted, label, where=None):
    return score_mask(predicted.astype(np.float32), predicted, label, where=where)


def get_nan_metrics(scores):
    return {name for name, value in scores.items() if math.isnan(value)}


@pytest.mark.parametrize("seed", range(3))
def test_pixel_metrics_equal_scikit_learn(seed):
    probability, predicted, label = generate_sample(seed)
    where = generate_sample(seed + 10)[1]
    scores = score_mask(probability, predicted, label, where=where)
    pair = label[where], predicted[where]
    expected = {
        "auc": sklearn_metrics.roc_auc_score(label[where], probability[where]),
        "acc": sklearn_metrics.accuracy_score(*pair),
        "gmean": math.sqrt(sklearn_metrics.recall_score(*pair, average=None).prod()),
        "kappa": sklearn_metrics.cohen_kappa_score(*pair),
        "dice": sklearn_metrics.f1_score(*pair),
        "fdr": 1 - sklearn_metrics.precision_score(*pair),
        "jaccard": sklearn_metrics.jaccard_score(*pair),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert compute_dice(predicted, label, where) == scores["dice"]


@pytest.mark.parametrize("seed", range(3))
def test_hd95_equals_monai_for_masks_not_touching_border(seed):
    import torch
    from monai.metrics import compute_hausdorff_distance

    masks = [np.pad(mask, 2) for mask in generate_sample(seed)[1:]]
    tensors = [torch.from_numpy(mask)[None, None] for mask in masks]
    expected = compute_hausdorff_distance(*tensors, include_background=True, percentile=95).item()
    hd95 = score_binary_mask(*masks)["hd95"]
    assert hd95 == score_binary_mask(*reversed(masks))["hd95"] == pytest.approx(expected, abs=1e-4)


def test_hd95_ignores_border_of_labelled_region():
    # If the border of `where` counted as boundary, the distance would be under 2 px.
    label, predicted = draw_rectangle((0, 40), (0, 30)), draw_rectangle((0, 40), (0, 10))
    assert score_binary_mask(predicted, label, where=draw_rectangle((10, 13), (0, 40)))["hd95"] == 20


def test_cldice_matches_analytic_value():
    label = draw_rectangle((10, 11), (0, 40))
    predicted = draw_rectangle((10, 11), (0, 20)) | draw_rectangle((30, 31), (0, 10))
    precision, sensitivity = 20 / 30, 20 / 40
    expected = 2 * precision * sensitivity / (precision + sensitivity)
    assert score_binary_mask(predicted, label)["cldice"] == pytest.approx(expected)


def test_cldice_is_insensitive_to_vessel_width():
    scores = score_binary_mask(draw_rectangle((9, 12), (0, 40)), draw_rectangle((10, 11), (0, 40)))
    assert scores["cldice"] > 0.95 and scores["dice"] == 0.5


def test_pixels_outside_labelled_region_do_not_affect_scores():
    where = draw_rectangle((5, 30), (10, 45), (60, 80)) | draw_rectangle((40, 60), (50, 80), (60, 80))
    modified_sample = [np.where(where, *arrays) for arrays in zip(generate_sample(0), generate_sample(1), strict=True)]
    modified_sample[0][0, 0] = np.nan
    assert score_mask(*modified_sample, where=where) == score_mask(*generate_sample(0), where=where)


def test_rectangular_region_scores_equal_crop_scores():
    expected = score_mask(*(array[5:30, 10:45] for array in generate_sample(0)))
    where = draw_rectangle((5, 30), (10, 45), (60, 80))
    assert score_mask(*generate_sample(0), where=where) == pytest.approx(expected)


def test_one_empty_mask_scores_zero():
    square = draw_rectangle((5, 7), (5, 7))
    false_negative, false_positive = score_binary_mask(EMPTY_MASK, square), score_binary_mask(square, EMPTY_MASK)
    for name in ("dice", "jaccard", "cldice", "kappa"):
        assert false_negative[name] == false_positive[name] == 0
    assert get_nan_metrics(false_negative) == {"fdr", "hd95"}
    assert get_nan_metrics(false_positive) == {"auc", "gmean", "hd95"}


@pytest.mark.parametrize("side_length", [1, 2, 3, 4])
def test_identical_small_masks_score_perfectly(side_length):
    square = draw_rectangle((5, 5 + side_length), (5, 5 + side_length))
    scores = score_binary_mask(square, square)
    assert (scores["dice"], scores["cldice"], scores["hd95"]) == (1, 1, 0)


def test_two_empty_masks_give_nan():
    scores = score_binary_mask(EMPTY_MASK, EMPTY_MASK)
    assert set(scores) - get_nan_metrics(scores) == {"acc"}
    assert get_nan_metrics(score_binary_mask(~EMPTY_MASK, ~EMPTY_MASK, where=EMPTY_MASK)) == set(scores)


def test_nan_probability_gives_nan_auc():
    probability, predicted, label = generate_sample(0)
    probability[label] = np.nan
    assert math.isnan(score_mask(probability, predicted, label)["auc"])


def test_uint8_masks_equal_boolean_masks():
    probability, *masks = generate_sample(0)
    predicted, label = (mask.astype(np.uint8) * 255 for mask in masks)
    assert score_mask(probability, predicted, label, where=np.ones_like(label)) == score_mask(probability, *masks)


def test_mismatched_shapes_and_non_binary_masks_are_rejected():
    probability, predicted, label = generate_sample(0)
    with pytest.raises(ValueError, match="shape"):
        compute_dice(predicted[:1], label)
    with pytest.raises(ValueError, match="threshold"):
        compute_dice(probability, label)
