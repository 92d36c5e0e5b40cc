"""Reproducibility, flip averaging and the classical methods."""

import numpy as np
import pandas as pd
import pytest
import torch

from octaseg.classical import diaz_faz, frangi, local_mean, otsu, snake_faz
from octaseg.inference import FlipAveragingInferer


def test_repeats_are_compared_after_registration_and_need_no_labels(run_config, cohort, pair_cache, tmp_path):
    table = pd.read_csv(cohort).query("split == 'train'")[["image", "eye_id", "scanner", "fov_mm"]]
    table["image"] = [cohort.parent / name for name in table.image]
    table.loc[table.eye_id == "eye001", "scanner"] = "one"
    table.to_csv(tmp_path / "scans.csv", index=False)
    settings = {"manifest": tmp_path / "scans.csv", "pair_cache": pair_cache, "output_dir": tmp_path / "scores"}
    run_config("baselines", "evaluate", overlays=["methods/local_mean"], **settings)
    pairs = pd.read_csv(tmp_path / "scores/repeats.csv").query("target == 'vessel'")
    assert list(pairs.scanners) == ["same", "different", "different", "different"]
    assert pairs.kappa.between(0.3, 0.9).all()  # near 0 without registration
    summary = pd.read_csv(tmp_path / "scores/reproducibility.csv").set_index(["target", "scanners", "metric"])
    assert summary.loc["vessel", "different", "dice"]["mean"] == pytest.approx(pairs.dice[1:].mean())
    assert summary.loc["vessel", "different", "dice"]["pairs"] == 3


def test_flip_averaging_is_flip_equivariant_and_preserves_positions():
    torch.manual_seed(0)
    image, network, inferer = torch.rand(1, 1, 32, 48), torch.nn.Conv2d(1, 1, 3, padding=1), FlipAveragingInferer()
    assert torch.allclose(inferer(image, lambda pixels: pixels), image)
    assert torch.allclose(inferer(image.flip(3), network), inferer(image, network).flip(3), atol=1e-6)


@pytest.mark.parametrize("method", [otsu, local_mean, frangi, snake_faz, diaz_faz])
def test_black_scan_gives_an_empty_mask(method):
    assert not (method(np.zeros((64, 80), np.float32)) > 0).any()
