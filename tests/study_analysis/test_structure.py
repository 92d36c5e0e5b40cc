import numpy as np

from octaseg.simulation import scan_eye, simulate_eye
from octaseg.study_analysis.change.structure import find_featureless_regions


def test_grey_patch_is_featureless_but_a_shadow_is_not():
    eye = simulate_eye(0, fov_mm=2)
    first, second = (scan_eye(eye, scanner="crisp", seed=seed, size=200, artefacts=False).pixels for seed in (0, 1))
    second[20:60, 20:60] = np.random.default_rng(0).normal(0.15, 0.02, (40, 40))
    second[140:180, 20:60] *= 0.25
    regions = find_featureless_regions(first, second / 2, region=np.ones((200, 200), bool), spacing_mm=(0.01, 0.01))
    assert regions[1][30:50, 30:50].mean() > 0.6 and regions[1][70:].mean() < 0.002 and regions[0].mean() < 0.002
