"""The training of the check network, with a simulated cohort in place of the public data sets."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from octaseg.quality.model import CheckModel
from octaseg.quality.network_io import CLASSES, MAP_NAMES, OUTPUT_NAMES, compute_input_channels
from octaseg.simulation import write_cohort
from octaseg.training.scan_check import sources, trainer
from octaseg.training.scan_check.loss import compute_losses


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    manifest = write_cohort(directory, eyes=1, repeats=2, size=200, fov_mm=5.2, seed=1)
    for name in sources.REAL_DATA_SETS:
        shutil.copy(manifest, directory / f"{name}.csv")
    Image.open(directory / "scans/eye001_1.png").convert("RGB").save(directory / "fundus.png")
    (directory / "chase_db1.csv").write_text(
        "image,split,large_vessel_label\nfundus.png,train,labels/large_vessel/eye001_1.png"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SIMULATED_EYE_COUNTS", {1.25: 1})
        patch.setattr(sources, "TREE_COUNT", 1)
        patch.setattr(trainer, "SHARD_SIZE", 192)
        return trainer.generate_examples(directory, directory / "work", "train", 1)


def test_examples_cover_classes_and_label_only_retinal_scans(examples):
    labels = np.stack([example.labels for example in examples])
    assert set(labels[:, 0]) == set(range(len(CLASSES)))
    assert np.array_equal(np.isfinite(labels[:, 1]), labels[:, 0] < 2)
    shadow_levels = [
        example.image[4::8, 4::8][example.maps[0] > 0.9].mean() / example.image.mean()
        for example in examples
        if (example.maps[0] > 0.9).any()
    ]
    assert np.median(shadow_levels) < 0.4


def test_unknown_label_has_no_gradient():
    vector, maps = (
        torch.ones(1, len(OUTPUT_NAMES), requires_grad=True),
        torch.ones(1, len(MAP_NAMES), 2, 2, requires_grad=True),
    )
    target_maps = torch.tensor([[0, np.nan], [np.nan, 1]]).expand_as(maps)
    sum(compute_losses(vector, maps, torch.tensor([[2, *[np.nan] * 5]]), target_maps).values()).backward()
    assert torch.equal(maps.grad != 0, target_maps.isfinite())
    assert (vector.grad[0] != 0).tolist() == [name in CLASSES for name in OUTPUT_NAMES]


def test_resumed_training_is_exact_and_export_matches(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL", 2)
    expected_network = trainer.train_network(examples, tmp_path / "whole.pt", 4)
    build_batch = trainer._build_batch

    def build_batch_or_interrupt(examples, step):
        if step == 3:
            raise KeyboardInterrupt
        return build_batch(examples, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "_build_batch", build_batch_or_interrupt)
        trainer.train_network(examples, tmp_path / "resumed.pt", 4)
    network = trainer.train_network(examples, tmp_path / "resumed.pt", 4)
    torch.testing.assert_close(network.state_dict(), expected_network.state_dict(), rtol=0, atol=0)

    image = examples[0].image[:192].astype(np.float32)
    with torch.no_grad():
        vector, maps = network(torch.from_numpy(compute_input_channels(image)[None]))
    prediction = CheckModel(trainer.export_network(network)).predict(image)
    assert np.log(prediction.fov_mm) == pytest.approx(vector[0, OUTPUT_NAMES.index("log_fov")].item(), abs=1e-4)
    np.testing.assert_allclose(prediction.maps["shadow"], maps[0, 0].sigmoid(), atol=1e-5)
