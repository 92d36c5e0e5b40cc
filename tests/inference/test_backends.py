"""The runtime backend against PyTorch, and the conditions under which it is used."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from octaseg.api import UserError, load_model
from octaseg.bundle.export import export_runtime_model
from octaseg.cli import main
from octaseg.inference.runtime import RuntimeSegmenter
from octaseg.io.bundle_files import find_bundle, read_config, write_config
from octaseg.io.manifest import read_manifests
from octaseg.simulation import scan_eye, simulate_eye


@pytest.fixture(scope="module")
def non_square_scan():
    return scan_eye(simulate_eye(3, fov_mm=1.5), scanner="grainy", seed=0, size=150).pixels[:131]


@pytest.fixture
def bundle_copy(tmp_path):
    return shutil.copytree(find_bundle("baselines"), tmp_path / "bundle")


@pytest.mark.parametrize(
    ("bundle", "settings"),
    [
        ("acrross", {}),
        ("baselines", {}),
        ("dcda", {}),
        ("baselines", {"overlays": ["flip_averaging"], "device": "cpu"}),
        ("baselines", {"inferer#tile": 64, "inferer#margin": 16, "grid#invert": True}),
        ("baselines", {"to_masks#large_vessel_min_area": 500}),
    ],
)
def test_both_backends_give_the_same_masks(non_square_scan, bundle, settings):
    actual, expected = (
        load_model(bundle, backend=backend, **settings).segment(non_square_scan, fov_mm=1.5)
        for backend in ("runtime", "torch")
    )
    assert actual.keys() == expected.keys()
    assert all(np.count_nonzero(actual[target] != mask) <= 1 for target, mask in expected.items())


def test_training_exports_each_scanners_stem(trained_bundle, cohort):
    record = read_manifests(cohort)[0]
    runtime, pytorch = (load_model(trained_bundle, backend=name).segmenter for name in ("runtime", "torch"))
    logits_by_scanner = {}
    for scanner in ("crisp", "GRAINY", "unknown"):
        sample = {"image": record.image, "record": replace(record, scanner=scanner)}
        logits_by_scanner[scanner] = runtime(sample)["logits"]["vessel"]
        np.testing.assert_allclose(logits_by_scanner[scanner], pytorch(sample)["logits"]["vessel"], atol=1e-3)
    assert np.abs(logits_by_scanner["crisp"] - logits_by_scanner["unknown"]).max() > 0.01
    assert np.abs(logits_by_scanner["crisp"] - logits_by_scanner["GRAINY"]).max() > 0.01


def test_either_backend_resumes_the_results_of_the_other(cohort, run_config, tmp_path):
    run_config("baselines", "inference", manifest=cohort, output_dir=tmp_path)
    expected = pd.read_csv(tmp_path / "results.csv")
    mask_path = tmp_path / expected["large_vessel_mask"][0]
    modification_time = mask_path.stat().st_mtime_ns
    assert main(["analyze", "--manifest", str(cohort), "--bundle", "baselines", "--output_dir", str(tmp_path)]) == 0
    assert mask_path.stat().st_mtime_ns == modification_time
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv"), expected)


def test_a_stale_export_is_not_run_until_it_is_updated(bundle_copy, non_square_scan):
    state = torch.load(bundle_copy / "models/model.pt")
    state[[*state][-1]] += 100  # the output bias
    torch.save(state, bundle_copy / "models/model.pt")
    with pytest.raises(UserError, match="weights changed"):
        load_model(bundle_copy, backend="runtime")
    assert load_model(bundle_copy).segment(non_square_scan)["large_vessel"].all()
    assert main(["export", str(bundle_copy)]) == 0
    assert load_model(bundle_copy, backend="runtime").segment(non_square_scan)["large_vessel"].all()


def test_a_corrupt_export_is_not_run(bundle_copy):
    (bundle_copy / "models/runtime/stem_0.onnx").write_bytes(b"truncated")
    with pytest.raises(UserError, match="corrupt"):
        load_model(bundle_copy, backend="runtime")


@pytest.mark.parametrize(
    "settings",
    [
        {"overlays": ["methods/otsu"]},
        {"grid#image_size": "$2 * 152"},
        {"inferer": {"_target_": "SimpleInferer"}},
        {"postprocessing#transforms#1#keys": "labels"},
    ],
)
def test_a_config_that_only_monai_can_run_uses_pytorch(settings):
    assert not isinstance(load_model("baselines", **settings).segmenter, RuntimeSegmenter)


def test_a_network_that_cannot_be_exported_loses_its_stale_export(bundle_copy, capsys):
    write_config(
        read_config(bundle_copy, "inference") | read_config(bundle_copy, "methods/otsu"), bundle_copy, "inference"
    )
    torch.save({}, bundle_copy / "models/model.pt")
    assert not export_runtime_model(bundle_copy)
    assert "only through PyTorch" in capsys.readouterr().err
    assert not list(bundle_copy.glob("models/runtime/*"))
