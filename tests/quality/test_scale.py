import numpy as np
import pytest

from octaseg.quality.model import Prediction
from octaseg.quality.scale import estimate_field_size


def build_prediction(fov_mm, disc_peak):
    """The fovea and the disc are 12 of 32 cells apart, as in a field of 12.3 mm."""
    rows, columns = np.indices((32, 32))
    fovea, disc = (np.exp(-((rows - 16) ** 2 + (columns - column) ** 2) / 2) for column in (15.5, 27.5))
    maps = {"fovea": fovea, "disc": disc_peak * disc}
    return Prediction(
        class_probabilities={}, fov_mm=fov_mm, fov_error=0.25, fovea_probability=1, severities={}, maps=maps
    )


def test_disc_and_fovea_correct_direct_estimate_and_narrow_its_range():
    size_mm, factor = estimate_field_size(build_prediction(18, disc_peak=0.9))
    assert size_mm == pytest.approx(12.3, rel=0.06)
    assert factor < 1.5


@pytest.mark.parametrize(("fov_mm", "disc_peak"), [(18, 0.1), (3, 0.9)])
def test_weak_or_implausible_disc_is_ignored(fov_mm, disc_peak):
    size_mm, factor = estimate_field_size(build_prediction(fov_mm, disc_peak))
    assert size_mm == pytest.approx(fov_mm)
    assert factor > 2
