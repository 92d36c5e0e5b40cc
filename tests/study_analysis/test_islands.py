import numpy as np
import pytest

from octaseg.simulation import scan_eye, simulate_eye
from octaseg.study_analysis.change.islands import find_nonperfused_islands

DISTANCES_MM = 0.01 * np.hypot(*(np.indices((200, 200)) - 45))


@pytest.fixture(scope="module")
def images():
    """Two repeats, and the noise of a scan without flow."""
    eye = simulate_eye(0, fov_mm=2)
    repeats = (scan_eye(eye, scanner="crisp", seed=seed, size=200, artefacts=False).pixels for seed in (0, 1))
    return *repeats, np.random.default_rng(0).uniform(0, 0.1, (200, 200))


@pytest.mark.parametrize(
    ("transmittance", "is_expected"),
    [
        pytest.param(DISTANCES_MM > 0.2, True, id="non-perfusion"),
        pytest.param(1 - np.exp(-((DISTANCES_MM / 0.22) ** 3)), False, id="opaque shadow with a soft edge"),
        pytest.param(np.where(DISTANCES_MM > 0.2, 1, 0.25), False, id="translucent shadow with a sharp edge"),
        pytest.param(np.ones((200, 200)), False, id="no signal loss"),
    ],
)
def test_only_sharp_and_complete_signal_loss_counts_as_nonperfusion(images, transmittance, is_expected):
    baseline, followup, noise = images
    pixels, ungradable = np.float32(np.hypot(followup * transmittance, noise)), DISTANCES_MM < 0.16
    comparable = np.ones_like(ungradable)
    islands = find_nonperfused_islands(
        pixels, baseline, ungradable=ungradable, comparable=comparable, spacing_mm=(0.01, 0.01)
    )
    assert np.array_equal(islands, ungradable & is_expected)
