import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import binary_dilation

from octaseg import cli
from octaseg.api import load_model
from octaseg.fine_tuning import fine_tune
from octaseg.io.bundle_files import find_bundle, read_config, read_trained_on
from octaseg.io.reader import read_label
from octaseg.metrics.scores import compute_dice
from octaseg.networks import CompactUNet
from octaseg.training.methods.fine_tuning import FineTuningMethod


@pytest.fixture(scope="module")
def manifest(cohort, tmp_path_factory):
    """No repeats, and only large vessel labels, which are dilated to differ from the shipped model's masks."""
    directory = tmp_path_factory.mktemp("dilated")
    table = pd.read_csv(cohort).drop_duplicates("eye_id").drop(columns=["vessel_label", "faz_label"])
    table["image"] = [cohort.parent / name for name in table["image"]]
    for name in table["large_vessel_label"]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(binary_dilation(read_label(cohort.parent / name, (128, 128)))).save(directory / name)
    table.to_csv(directory / "manifest.csv", index=False)
    return directory / "manifest.csv"


def test_new_bundle_has_the_reported_dice_and_preserves_unlabelled_targets(manifest, tmp_path):
    result = fine_tune(manifest=manifest, output_dir=(bundle := tmp_path / "run"), max_steps=30, labelled_crops=4)
    assert result.after["dice"] > result.before["dice"] + 0.05

    row = pd.read_csv(manifest).query("split == 'val'").iloc[0]
    old, new = (load_model(b, backend="runtime").segment(row.image, fov_mm=row.fov_mm) for b in ("acrross", bundle))
    label = read_label(manifest.parent / row.large_vessel_label, (128, 128))
    assert result.before["dice"] == pytest.approx(compute_dice(old["large_vessel"], label), abs=2e-3)
    assert result.after["dice"] == pytest.approx(compute_dice(new["large_vessel"], label), abs=2e-3)
    assert result.agreement["vessel"] == pytest.approx(compute_dice(old["vessel"], new["vessel"]), abs=2e-3)
    assert result.agreement["vessel"] > 0.85
    assert compute_dice(old["faz"], new["faz"]) > 0.95

    assert "fine-tuned" in read_config(bundle, "metadata")["name"]
    assert read_config(bundle, "fine_tune")["max_steps"] == 30
    assert read_trained_on(find_bundle("acrross")) < read_trained_on(bundle)
    assert not any(str(manifest.parent.parent).encode() in path.read_bytes() for path in bundle.rglob("*.*"))


def test_untuned_target_is_distilled_and_batch_statistics_are_frozen():
    torch.manual_seed(0)
    network = CompactUNet(in_channels=1, out_channels=2, widths=[4, 4])
    method = FineTuningMethod(network=network, targets=["large_vessel", "faz"], tuned_targets=["faz"]).train()
    initial_buffers = [buffer.clone() for buffer in network.buffers()]
    network.last.bias.data[0] += 3
    ones = torch.ones(2, 1, 16, 16)
    crops = {"image": torch.rand_like(ones), "label": ones, "weight": ones, "scanner": ["", ""]}
    sum(method({"labelled": crops, "wide": crops}, 0).values()).backward()
    assert network.last.bias.grad.sign().tolist() == [1, -1]
    torch.testing.assert_close(list(network.buffers()), initial_buffers)


def test_all_builtin_targets_can_be_tuned(cohort, tmp_path):
    fine_tune(manifest=cohort, output_dir=tmp_path / "run", max_steps=2, wide_crop_size=96)
    old, new = (torch.load(bundle / "models/model.pt") for bundle in (find_bundle("acrross"), tmp_path / "run"))
    changed_modules = {key.partition(".")[0] for key in old if not torch.equal(old[key], new[key])}
    assert changed_modules >= {"segmenter", "conditioning_network"}


@pytest.mark.parametrize(("target", "message"), [("faz", "not for faz"), ("artery", "cannot be fine-tuned for artery")])
def test_unlabelled_or_unknown_target_is_rejected(manifest, target, message, tmp_path, capsys):
    assert cli.main(["finetune", "--manifest", str(manifest), "--output_dir", str(tmp_path), "--targets", target]) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
