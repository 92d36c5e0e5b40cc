"""Complete adaptation runs through the shipped configs."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from octaseg.api import load_model
from octaseg.bundle import open_workflow
from octaseg.cli import main
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import find_bundle, read_config, read_trained_on
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import build_scan_from_array, read_label, read_scan
from octaseg.metrics.scores import compute_dice
from octaseg.simulation import scan_eye, simulate_eye
from octaseg.training.domains import compute_vessel_contrast, get_collapse_reason
from octaseg.training.figures import translate_scans
from octaseg.training.storage import get_work_directory, load_weights


def test_dcda_outperforms_source_only_on_simulated_oct(run_adaptation, adapted_bundle, compute_oct_dice, tmp_path):
    run_adaptation(source_only := tmp_path / "run", "source_only", max_steps=80)
    assert compute_oct_dice(source_only, **{"grid#invert": True}) > 0.4  # so the baseline has learned the source
    assert compute_oct_dice(adapted_bundle) > compute_oct_dice(source_only) + 0.4
    assert not read_config(adapted_bundle, "metadata")["warning"]


def test_bundle_contains_only_the_target_segmenter_and_no_path(adapted_bundle, oct_cohort):
    assert {path.name for path in (adapted_bundle / "models").iterdir()} == {"model.pt", "runtime", "trained_on.txt"}
    assert not any(str(oct_cohort.parent) in path.read_text() for path in (adapted_bundle / "configs").iterdir())
    assert len(read_trained_on(adapted_bundle)) == 8 + 3  # source and target scans
    network, image = load_model(adapted_bundle, backend="torch").segmenter.network, torch.randn(1, 1, 40, 56)
    assert torch.allclose(torch.jit.script(network)(image), network(image), atol=1e-5)


def test_oct_model_flags_only_octa_scans(run_config, adapted_bundle, cohort, oct_cohort, tmp_path):
    (scan_directory := tmp_path / "scans").mkdir()
    for name, manifest in (("oct.png", oct_cohort), ("octa.png", cohort)):
        shutil.copy(read_manifests(manifest)[0].image, scan_directory / name)
    run_config(adapted_bundle, "inference", dataset_dir=scan_directory, output_dir=tmp_path / "results")
    results = pd.read_csv(tmp_path / "results/results.csv")
    assert list(results.quality_flags.fillna("")) == ["", "is_octa"]
    assert results.quality_score.isna().all()


def test_translation_inverts_vessels_without_moving_them(adapted_bundle, cohort):
    parser, record = open_workflow(adapted_bundle, "train").parser, read_manifests(cohort)[0]
    drst = load_weights(parser.get_parsed_content("drst"), get_work_directory(adapted_bundle) / "translator.pt")
    pixels = parser.get_parsed_content("grid").resample(read_scan(record))
    _, translation, cycle = translate_scans(drst, [pixels, pixels])[0]
    vessels = read_label(record.labels["large_vessel"], pixels.shape)
    assert compute_vessel_contrast(translation, vessels) < -1 and compute_vessel_contrast(cycle, vessels) > 1


def test_translate_command_requires_the_work_directory(adapted_bundle, cohort, oct_cohort, tmp_path):
    scans = [str(read_manifests(manifest)[0].image) for manifest in (cohort, oct_cohort)]
    command = ["translate", *scans, "--output", str(tmp_path / "figure.png")]
    assert main([*command, "--bundle", "dcda"]) == 1
    assert main([*command, "--bundle", str(adapted_bundle)]) == 0
    assert np.std(Image.open(tmp_path / "figure.png")) > 10


@pytest.mark.parametrize(
    ("method", "interrupted_steps"), [("dcda", (3, 5, 9)), ("cycada", (3, 7)), ("adda", (9,)), ("advent", (5,))]
)
def test_run_resumes_exactly_in_every_phase(
    run_adaptation, interrupt_training, have_equal_weights, method, interrupted_steps, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr("octaseg.training.losses.MIN_DISCRIMINATOR_ACCURACY", -1)
    monkeypatch.setattr("octaseg.training.methods.cycada.IMAGE_POOL_SIZE", 4)
    monkeypatch.setattr("octaseg.training.domains.COLLAPSE_SCAN_COUNT", 1)
    run_adaptation(tmp_path / "uninterrupted", method, validate_every=2)
    for step in interrupted_steps:
        with interrupt_training(step):
            run_adaptation(tmp_path / "resumed", method, validate_every=2)
    run_adaptation(tmp_path / "resumed", method, validate_every=2)
    assert capsys.readouterr().err.count("Resuming after step") == len(interrupted_steps)
    assert have_equal_weights(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_pretraining_cache_preserves_results_and_misses_for_other_runs(
    run_adaptation, have_equal_weights, capsys, tmp_path
):
    cache, ablation = {"pretraining_cache": tmp_path / "cache"}, {"overlays": ["ablations/no_consistency_loss"]}
    run_adaptation(tmp_path / "first", **cache)
    run_adaptation(tmp_path / "uncached", **ablation)
    run_adaptation(tmp_path / "other_seed", seed=1, **cache)
    run_adaptation(tmp_path / "other_weights", initial_weights=tmp_path / "first", **cache)
    assert "steps come from" not in capsys.readouterr().err
    run_adaptation(tmp_path / "cached", **ablation, **cache)
    assert "The first 5 steps come from" in capsys.readouterr().err
    assert have_equal_weights(tmp_path / "uncached", tmp_path / "cached")
    assert not have_equal_weights(tmp_path / "first", tmp_path / "cached")


def test_target_labels_and_held_out_target_scans_are_not_read(run_adaptation, oct_cohort, tmp_path):
    directory = shutil.copytree(oct_cohort.parent, tmp_path / "target")
    shutil.rmtree(directory / "labels")
    for record in read_manifests(directory / "manifest.csv"):
        if record.split != "train":
            record.image.unlink()
    run_adaptation(tmp_path / "run", target_manifest=directory / "manifest.csv", max_steps=4)


@pytest.mark.parametrize("invert_target", [False, True])
@pytest.mark.parametrize("modality", ["OCT", "OCTA"])
def test_polarity_and_target_modality_are_detected(
    run_adaptation, cohort, oct_cohort, modality, invert_target, tmp_path
):
    """With the OCT target there are more source scans than target scans, and with the OCTA target fewer."""
    reversed_domains = {"manifest": oct_cohort, "target_manifest": None, "target_dir": cohort.parent / "scans"}
    settings = reversed_domains if modality == "OCTA" else {}
    parser = run_adaptation(bundle := tmp_path / "run", invert_target=invert_target, max_steps=1, **settings)
    assert parser.get_parsed_content("style_transfer").sign == (1 if invert_target else -1)
    assert (parser.get_parsed_content("objective").self_training is None) == (modality == "OCTA")
    assert read_config(bundle, "inference")["grid"]["invert"] == invert_target
    assert read_config(bundle, "metadata")["network_data_format"]["inputs"]["image"]["modality"] == modality


def test_empty_target_set_raises_a_one_line_error(run_adaptation, oct_cohort, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "header.csv").write_text("image\n")
    (tmp_path / "test.csv").write_text(f"image,split\n{read_manifests(oct_cohort)[0].image},test\n")
    for settings in (
        {"target_manifest": None},
        {"target_manifest": None, "target_dir": tmp_path / "empty"},
        {"target_manifest": tmp_path / "header.csv"},
        {"target_manifest": tmp_path / "test.csv"},
    ):
        with pytest.raises(UserError, match=r"^[^\n]*target scan[^\n]*$"):
            run_adaptation(tmp_path / "run", **settings)
    run_adaptation(tmp_path / "run", target_manifest=tmp_path / "test.csv", transductive=True, max_steps=1)


def test_collapse_is_reported_after_training_and_at_each_use(run_adaptation, compute_oct_dice, capsys, tmp_path):
    run_adaptation(tmp_path / "run", "adda", max_steps=50)  # feature alignment cannot handle a change of polarity
    assert "COLLAPSED" in capsys.readouterr().err
    assert "COLLAPSED" in (tmp_path / "run/docs/README.md").read_text()
    assert compute_oct_dice(tmp_path / "run") < 0.3
    assert "COLLAPSED" in capsys.readouterr().err


def test_empty_full_shifted_and_inverted_masks_count_as_collapsed(oct_cohort):
    record = read_manifests(oct_cohort)[0]
    pixels = read_scan(record).pixels
    label = read_label(record.labels["large_vessel"], pixels.shape)

    def is_collapsed(mask):
        metrics = {"density_ratio": mask.mean() / label.mean(), "contrast": -compute_vessel_contrast(pixels, mask)}
        return bool(get_collapse_reason(**metrics))

    assert not is_collapsed(label)
    brightest_pixels = pixels > np.quantile(pixels, 1 - label.mean())
    assert all(map(is_collapsed, (label & False, label | True, np.roll(label, (9, 9), (0, 1)), brightest_pixels)))


def test_shipped_model_segments_simulated_oct_of_a_new_eye():
    assert not read_config(find_bundle("dcda"), "metadata").get("warning")
    scan = scan_eye(simulate_eye(4242), scanner="grainy", seed=0, modality="oct")
    assert compute_dice(load_model("dcda").segment(scan.pixels)["large_vessel"], scan.labels["large_vessel"]) > 0.75


@pytest.mark.parametrize(("fov_mm", "expected_side"), [(None, 128), (1.25, 128), (2.5, 256)])
def test_a_trained_bundle_stores_the_pixel_size_of_its_target_scans(adapted_bundle, fov_mm, expected_side):
    scan = build_scan_from_array(np.random.default_rng(0).random((200, 200)), fov_mm=fov_mm)
    assert load_model(adapted_bundle).segmenter.preprocess({"image": scan})["image"].shape[1:] == (expected_side,) * 2
