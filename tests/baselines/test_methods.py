"""Each baseline through its shipped config."""

import json

import pytest
import torch

from octaseg.bundle import open_workflow
from octaseg.bundle.command_line import validate_and_apply_overrides
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import SHIPPED_BUNDLES_DIRECTORY
from octaseg.networks.training_free import TrainingFree

LABEL_BUDGET = {"label_patches": 64, "unlabelled_crops": 2}
METHOD_SETTINGS = {
    "": {},
    "unet": {},
    "r2unet": {},
    "csnet": {},
    "frnet": {},
    "nnunet": {"crop_size": 48, "labelled_crops": 2, "optimizer#momentum": 0.9, "learning_rate": 0.05},
    "octanet": {},
    "mean_teacher": LABEL_BUDGET,
    "mixmatch": LABEL_BUDGET,
    "psl": LABEL_BUDGET,
    "vicce": {"labelled_crops": 0, "pair_crops": 4},
}
MIN_KAPPA = 0.35  # kappa is 0 for a mask that is independent of the scan


@pytest.mark.parametrize("method", METHOD_SETTINGS)
def test_method_reaches_minimum_kappa_and_names_its_bundle(train_baseline, compute_test_kappa, method, tmp_path):
    parser = train_baseline(tmp_path / "run", method, **METHOD_SETTINGS[method])
    assert compute_test_kappa(tmp_path / "run")["vessel"] > MIN_KAPPA
    name = json.loads((tmp_path / "scores/evaluation.json").read_text())["model"]
    assert name.startswith(parser.get("method#name", "OCTA baselines"))


@pytest.mark.parametrize("variant", ["csnet", "autoencoder", "one_stem"])
def test_acrross_variant_reaches_minimum_kappa(train_acrross, compute_test_kappa, variant, tmp_path):
    settings = {"max_steps": 40, "crop_size": 32, "targets": "vessel"}
    parser = train_acrross(tmp_path / "run", overlays=[variant], **settings)
    network, terms = parser.get_parsed_content("network"), parser.get_parsed_content("train#trainer").state.output
    assert compute_test_kappa(tmp_path / "run")["vessel"] > MIN_KAPPA
    assert (type(network.conditioning_network).__name__ == "CsNet") == (variant == "csnet")
    assert ("kl" not in terms) == (variant == "autoencoder")
    assert (len(network.stems) == 1) == (variant == "one_stem")


def test_vicce_synthesis_error_decreases(train_baseline, tmp_path):
    """An untrained latent already correlates with the scan, so the mask does not show that training works."""
    errors = []
    for steps in (1, 30):
        parser = train_baseline(tmp_path / str(steps), "vicce", max_steps=steps, labelled_crops=0, pair_crops=8)
        errors.append(parser.get_parsed_content("train#trainer").state.output["synthesis"])
    assert errors[1] < 0.7 * errors[0]


def test_baseline_learns_the_faz_from_wide_crops(train_baseline, compute_test_kappa, tmp_path):
    train_baseline(tmp_path / "run", targets=["large_vessel", "faz"], wide_crop_size=64, wide_crops=1, max_steps=60)
    assert compute_test_kappa(tmp_path / "run")["faz"] > 0.7


@pytest.mark.parametrize(
    ("method", "target", "min_kappa"),
    [
        *((name, "vessel", 0.35) for name in ("otsu", "local_mean", "frangi")),
        ("diaz", "faz", 0.55),
        ("lu", "faz", 0.55),
    ],
)
def test_training_free_method_needs_no_weights(compute_test_kappa, method, target, min_kappa, tmp_path):
    assert compute_test_kappa("baselines", overlays=[f"methods/{method}"], bundle_root=tmp_path)[target] > min_kappa
    record = json.loads((tmp_path / "scores/evaluation.json").read_text())
    assert record["weights_sha256"] is None
    assert "U-Net" not in record["citation"]


def test_shipped_weights_segment_large_vessels(compute_test_kappa):
    assert compute_test_kappa("baselines")["large_vessel"] > 0.5  # ROSSA's labels are wider than the simulator's


def test_threshold_method_accepts_only_its_parameters():
    config_files = [
        str(SHIPPED_BUNDLES_DIRECTORY / "baselines/configs" / name)
        for name in ("inference.json", "methods/local_mean.json")
    ]
    parser = open_workflow("baselines", "inference", overlays=["methods/local_mean"]).parser
    validate_and_apply_overrides(parser, {"config_file": repr(config_files), "network_def#window": "21"})
    with pytest.raises(UserError, match="no setting widow; it has window"):
        TrainingFree(method="local_mean", widow=21)


def test_threshold_method_writes_a_complete_result_directory(run_config, cohort, tmp_path):
    settings = {"dataset_dir": cohort.parent / "scans", "output_dir": tmp_path / "results", "masks_only": True}
    run_config("baselines", "inference", overlays=["methods/otsu"], bundle_root=tmp_path, **settings)
    assert "Otsu" in (tmp_path / "results/run.json").read_text()
    assert len((tmp_path / "results/results.csv").read_text().splitlines()) == 13


@pytest.mark.parametrize("method", ["", "nnunet", "octanet", "mean_teacher", "mixmatch", "psl", "vicce"])
def test_resumed_run_equals_uninterrupted_run(train_baseline, interrupt_training, have_equal_weights, method, tmp_path):
    settings = {"label_patches": 64} | METHOD_SETTINGS[method] | {"max_steps": 8, "validate_every": 3}
    with interrupt_training(5):
        train_baseline(tmp_path / "resumed", method, **settings)
    for name in ("resumed", "uninterrupted"):
        train_baseline(tmp_path / name, method, **settings)
    assert have_equal_weights(tmp_path / "resumed", tmp_path / "uninterrupted")


@pytest.mark.parametrize(
    ("overlays", "expected_count", "tolerance"),
    [
        (["methods/unet"], 31.1e6, 0.003),  # the count of MONAI's BasicUNet, whose last stage is wider
        (["methods/r2unet"], 39_091_265 + 23_552, 0),  # with one normalization layer per recurrence
        (["methods/csnet"], 8_400_163 - 2_944, 0),  # minus the biases that normalization cancels
        (["methods/nnunet"], 33.5e6, 0.002),
        (["methods/octanet"], 71.6e6 + 86_235, 0.001),
    ],
)
def test_published_sizes_have_the_published_parameter_counts(overlays, expected_count, tolerance):
    parser = open_workflow("baselines", "train", overlays=["paper", *overlays], out_channels=1).parser
    with torch.device("meta"):
        network = parser.get_parsed_content("network")
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(expected_count, rel=tolerance)
    if hasattr(network, "fine"):
        assert sum(p.numel() for p in network.fine.parameters()) == 86_235


@pytest.mark.parametrize("method", ["unet", "r2unet", "csnet", "frnet", "octanet"])
def test_networks_can_be_scripted(method):
    parser = open_workflow("baselines", "train", overlays=[f"methods/{method}"], out_channels=2).parser
    network, image = parser.get_parsed_content("network").eval(), torch.rand(1, 1, 32, 48)
    assert torch.allclose(torch.jit.script(network)(image), network(image), atol=1e-5)
    assert network(image).shape == (1, 2, 32, 48)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("mixmatch", {}, "requires unlabelled scans"),
        ("psl", {"label_patches": None}, "set label_patches"),
        ("unet", {"size": "large"}, "compact or published"),
        ("unet", {"label_scans": 9}, "from 1 to 8"),
    ],
)
def test_invalid_settings_are_rejected(train_baseline, method, settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train_baseline(tmp_path / "run", method, **settings)


def test_training_a_training_free_method_is_rejected(train_baseline, tmp_path):
    with pytest.raises(UserError, match="needs no training"):
        train_baseline(tmp_path / "run", "otsu")
