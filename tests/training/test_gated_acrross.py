"""The network, batches and loss of the `shipped` overlay."""

import numpy as np
import pytest
import torch

from octaseg.bundle import open_workflow
from octaseg.core.errors import UserError
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_scan
from octaseg.networks import GatedAcrross, StridedUNet
from octaseg.training import GatedBatches
from octaseg.training.cohort import Example
from octaseg.transforms import ModelGrid

SMALL_SETTINGS = {"overlays": ["shipped"], "crop_sizes": [64, 80], "batch_pixels": 20_000}


@pytest.fixture(scope="module")
def parser(cohort, pair_cache, tmp_path_factory):
    output_dir = tmp_path_factory.mktemp("gated") / "run"
    settings = SMALL_SETTINGS | {"manifest": cohort, "pair_cache": pair_cache, "output_dir": output_dir}
    return open_workflow("acrross", "train", **settings).parser


def build_network(targets=("vessel", "faz"), **options):
    unet = StridedUNet(in_channels=8, out_channels=4, widths=(8, 8))
    return GatedAcrross(targets=targets, conditioning_network=unet, conditioning_channels=4, stem_channels=8, **options)


@pytest.mark.parametrize("offset_name", ["flow_offset", "structure_offset"])
def test_a_closed_gate_suppresses_only_the_vessel_channel(offset_name):
    network = build_network(vessel_offset=50, flow_offset=20, structure_offset=20).eval()
    open_logits = network(image := torch.rand(1, 1, 37, 50))
    setattr(network, offset_name, -20)
    closed_logits = network(image)
    assert open_logits.shape == (1, 2, 37, 50)
    assert closed_logits[:, 0].max() < 0 < open_logits[:, 0].min()
    assert torch.equal(closed_logits[:, 1], open_logits[:, 1])


def test_the_structure_gate_is_ignored_in_a_wide_field():
    network = build_network(vessel_offset=50, flow_offset=20, structure_offset=-20).eval()
    assert network(torch.rand(1, 1, 16, 528))[:, 0].max() < 0 < network(torch.rand(1, 1, 16, 544))[:, 0].min()


def test_crops_for_fine_tuning_have_the_sharpness_of_analysis(cohort):
    record = read_manifests(cohort)[0]
    grid = ModelGrid(keep_black=True, median_level=0.4, log_power_ratio=-2.0)
    example, expected = Example.load(record, ["vessel"], grid), grid.resample(read_scan(record))
    np.testing.assert_allclose(grid.normalise(example.pixels, like=example.intensity_sample), expected, atol=0.35)
    assert np.corrcoef(example.pixels.ravel(), expected.ravel())[0, 1] > 0.9999


def test_the_network_requires_the_vessel_target():
    with pytest.raises(UserError, match="requires the target vessel"):
        build_network(targets=["faz"])


def test_labels_and_repeats_are_aligned_with_the_augmented_image(parser):
    batches, correlations = parser.get_parsed_content("train#dataset"), {"vessel": [], "repeat": []}
    for step in range(30):
        crops = batches[step]["labelled"]
        planes = {
            "vessel": (crops["label"], crops["weight"]),
            "repeat": (crops["repeat_detail"], crops["repeat_weight"]),
        }
        for name, (values, weights) in planes.items():
            if (is_valid := weights[0, 0] > 0.9).sum() > 1000:
                correlations[name].append(np.corrcoef(crops["image"][0, 0][is_valid], values[0, 0][is_valid])[0, 1])
    assert all(len(values) > 10 and np.nanmedian(values) > 0.4 for values in correlations.values()), correlations
    assert np.nanmax(correlations["repeat"]) < 0.95  # the scan itself is not among its repeats


def test_a_resumed_run_equals_an_uninterrupted_one(
    run_config, cohort, pair_cache, have_equal_weights, tmp_path, monkeypatch
):
    settings = SMALL_SETTINGS | {"manifest": cohort, "pair_cache": pair_cache, "max_steps": 4, "validate_every": 2}
    run_config("acrross", "train", output_dir=tmp_path / "expected", **settings)
    get_batch = GatedBatches.__getitem__

    def interrupt_at_step_3(batches, step):
        if step == 3:
            raise KeyboardInterrupt
        return get_batch(batches, step)

    with monkeypatch.context() as context, pytest.raises(KeyboardInterrupt):
        context.setattr(GatedBatches, "__getitem__", interrupt_at_step_3)
        run_config("acrross", "train", output_dir=tmp_path / "resumed", **settings)
    run_config("acrross", "train", output_dir=tmp_path / "resumed", **settings)
    assert have_equal_weights(tmp_path / "expected", tmp_path / "resumed")
