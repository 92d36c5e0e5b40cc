"""An adapted model analyses a scan at a pixel size that it was trained on."""

import numpy as np
import pytest

from octaseg.api import load_model
from octaseg.io.reader import build_scan_from_array


@pytest.mark.parametrize(("fov_mm", "expected_side"), [(None, 384), (1.5, 192), (3, 384), (6, 384), (12, 768)])
def test_the_shipped_model_keeps_a_scan_within_its_training_pixel_sizes(fov_mm, expected_side):
    scan = build_scan_from_array(np.random.default_rng(0).random((400, 400)), fov_mm=fov_mm)
    assert load_model("dcda").segmenter.preprocess({"image": scan})["image"].shape[1:] == (expected_side,) * 2
