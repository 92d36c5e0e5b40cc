"""Bundles from format version 1 reproduce the masks and measurements that were stored with them."""

import shutil
from pathlib import Path

import monai.bundle
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from octaseg.api import load_model
from octaseg.cli import main

FIXTURES = Path(__file__).with_name("format_1")
BUNDLE_NAMES = ("acrross", "adda", "dcda", "fine_tuned", "unet", "vicce")
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


def get_manifest(name):
    return str(FIXTURES / ("oct" if name.endswith(("adda", "dcda")) else "octa") / "test.csv")


def assert_results_match(output_directory, name):
    expected_directory = FIXTURES / "results" / name
    actual, expected = (pd.read_csv(path / "results.csv") for path in (output_directory, expected_directory))
    for column in expected.filter(like="_mask").dropna(axis=1):
        for actual_path, expected_path in zip(actual[column], expected[column], strict=True):
            masks = [Image.open(output_directory / actual_path), Image.open(expected_directory / expected_path)]
            assert np.count_nonzero(np.not_equal(*map(np.asarray, masks))) <= 2
    numbers = expected.select_dtypes("number").dropna(axis=1, how="all")
    numbers = numbers.drop(columns="quality_score", errors="ignore")  # it is the scan check's, not the bundle's
    pd.testing.assert_frame_equal(actual[numbers.columns], numbers, rtol=0.005, check_dtype=False)


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_an_unmodified_bundle_runs_under_monai(name, tmp_path):
    configs, settings = FIXTURES / "bundles" / name / "configs", {"manifest": get_manifest(name), "logging_file": False}
    monai.bundle.run("inference", config_file=str(configs / "inference.json"), output_dir=tmp_path / "out", **settings)
    assert_results_match(tmp_path / "out", name)
    settings |= {"output_dir": tmp_path / "scores", "reproducibility": False, "split": "all"}
    monai.bundle.run(config_file=str(configs / "evaluate.json"), **settings)
    assert pd.read_csv(tmp_path / "scores/scores.csv")["dice"].between(0, 1).all()


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_a_bundle_runs_under_octaseg_after_a_one_time_export(name, tmp_path):
    bundle = str(shutil.copytree(FIXTURES / "bundles" / name, tmp_path / name))
    if name == "vicce":  # its threshold is computed in NumPy, so it stays on PyTorch
        assert main(["export", bundle]) == 1
    else:
        assert main(["export", bundle]) == 0
        load_model(bundle, backend="runtime")
    assert (
        main(["analyze", "--manifest", get_manifest(name), "--bundle", bundle, "--output_dir", str(tmp_path / "out")])
        == 0
    )
    assert_results_match(tmp_path / "out", name)


def test_the_shipped_baseline_gives_its_released_results(tmp_path):
    arguments = ["--manifest", get_manifest("baselines"), "--bundle", "baselines", "--output_dir", str(tmp_path)]
    assert main(["analyze", *arguments]) == 0
    assert_results_match(tmp_path, "shipped_baselines")
