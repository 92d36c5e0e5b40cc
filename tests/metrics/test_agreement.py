import numpy as np
import pytest

from octaseg.metrics.agreement import repeat_agreement
from octaseg.registration import Registration
from octaseg.registration.warp import Window

FULL_MASK = np.random.default_rng(0).random((64, 80)) < 0.3
FIXED_MASK, MOVING_MASK = FULL_MASK[:, 10:74], FULL_MASK[:, :64]


def create_translation(column_offset):
    shift = np.full((4, 4, 2), (column_offset / 64, 0), np.float32)
    return Registration(
        shift=shift, fixed=Window.from_image(FIXED_MASK), moving=Window.from_image(MOVING_MASK), correlation=1
    )


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_agreement_uses_nearest_neighbour_within_overlap(dtype):
    assert repeat_agreement(create_translation(10.4), FIXED_MASK, MOVING_MASK.astype(dtype)) == {"kappa": 1, "dice": 1}


def test_misaligned_masks_have_zero_kappa():
    agreement = repeat_agreement(create_translation(5), FIXED_MASK, MOVING_MASK)
    assert agreement == pytest.approx({"kappa": 0, "dice": 0.3}, abs=0.05)


def test_invalid_pixels_of_either_scan_are_excluded():
    valid = np.ones((64, 64), bool)
    valid[40:, 20:40] = False
    registration, occluded_masks = create_translation(10), (FIXED_MASK & valid, MOVING_MASK & valid)
    assert repeat_agreement(registration, *occluded_masks)["dice"] < 0.97
    assert repeat_agreement(registration, *occluded_masks, fixed_valid=valid, moving_valid=valid)["dice"] == 1
