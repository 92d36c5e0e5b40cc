"""A training run, from its manifest to its bundle."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from octaseg.api import load_model
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import read_config
from octaseg.training.methods.acrross import AcrrossMethod


@pytest.fixture
def copy_cohort(cohort, tmp_path):
    """Copies the cohort, applies `edit_table` to its manifest, and returns the manifest's path."""

    def copy_and_edit(edit_table=lambda table: table):
        manifest = shutil.copytree(cohort.parent, tmp_path / "data") / cohort.name
        edit_table(pd.read_csv(manifest)).to_csv(manifest, index=False)
        return manifest

    return copy_and_edit


def test_resumed_run_equals_uninterrupted_run(train_acrross, interrupt_training, have_equal_weights, tmp_path, capsys):
    settings = {"max_steps": 7, "validate_every": 2, "patience": None}
    train_acrross(tmp_path / "uninterrupted", **settings)
    with interrupt_training(6):
        train_acrross(tmp_path / "resumed", **settings)
    assert not (tmp_path / "resumed").exists()
    train_acrross(tmp_path / "resumed", **settings)
    assert "Resuming after step 4" in capsys.readouterr().err
    assert have_equal_weights(tmp_path / "uninterrupted", tmp_path / "resumed")
    train_acrross(tmp_path / "other_seed", seed=1, **settings)
    assert not have_equal_weights(tmp_path / "uninterrupted", tmp_path / "other_seed")


def test_resume_rejects_changed_settings_or_data(train_acrross, interrupt_training, copy_cohort, tmp_path):
    with interrupt_training(3):
        train_acrross(tmp_path / "run", validate_every=2)
    for changes, message in (
        ({"learning_rate": 0.1}, "learning_rate was 0.01, now 0.1"),
        ({"appearance#tone": 0}, "appearance#tone was 0.7, now 0"),
        ({"manifest": copy_cohort(lambda table: table[2:])}, "data_digest was"),
    ):
        with pytest.raises(UserError, match=message):
            train_acrross(tmp_path / "run", validate_every=2, **changes)
    (tmp_path / "run.work/checkpoint.pt").write_bytes(b"corrupt")
    with pytest.raises(UserError, match=r"checkpoint\.pt is corrupt"):
        train_acrross(tmp_path / "run", validate_every=2)


def test_nan_loss_stops_the_run_and_keeps_the_last_checkpoint(train_acrross, monkeypatch, tmp_path):
    compute_losses = AcrrossMethod.forward

    def compute_diverging_losses(self, batch, progress):
        factor = torch.nan if progress > 0.6 else 1
        return {name: loss * factor for name, loss in compute_losses(self, batch, progress).items()}

    monkeypatch.setattr(AcrrossMethod, "forward", compute_diverging_losses)
    with pytest.raises(UserError, match="nan at step 3"):
        train_acrross(tmp_path / "run", validate_every=2)
    checkpoint = torch.load(tmp_path / "run.work/checkpoint.pt")
    assert checkpoint["step"] == 2
    assert all(tensor.isfinite().all() for tensor in checkpoint["objective"].values())
    assert not (tmp_path / "run").exists()


def test_full_disk_error_names_the_directory_and_keeps_the_last_checkpoint(
    train_acrross, interrupt_training, monkeypatch, tmp_path, caplog
):
    def write_to_full_disk(path, data):
        path.write_text("truncated")
        raise OSError(errno.ENOSPC, "No space left on device")

    with interrupt_training(3):
        train_acrross(tmp_path / "run", max_steps=6, validate_every=2)
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(UserError, match=r"No space left.*run\.work"):
        train_acrross(tmp_path / "run", max_steps=6, validate_every=2)
    assert "No space" not in caplog.text
    assert torch.load(tmp_path / "run.work/checkpoint.pt")["step"] == 2


def test_early_stopping_restores_the_best_weights(train_acrross, monkeypatch, tmp_path):
    scores = iter([0.5] * 6 + [0.9] * 6 + [0.4] * 99)  # two scans and three targets per validation
    monkeypatch.setattr("octaseg.training.validation.compute_dice", lambda *_: next(scores))
    parser = train_acrross(tmp_path / "run", max_steps=20, validate_every=1, patience=2)
    assert parser.get_parsed_content("train#trainer").state.iteration == 4
    weights = torch.load(tmp_path / "run/models/model.pt")
    assert {int(value) for key, value in weights.items() if "num_batches" in key} == {2}


def test_incomplete_last_epoch_is_validated(train_acrross, tmp_path):
    parser = train_acrross(tmp_path / "run", max_steps=3, validate_every=2, patience=None)
    assert parser.get_parsed_content("selection").best["step"] == 3


def test_bundle_contains_no_scan_name_or_path(trained_bundle, cohort):
    for path in filter(Path.is_file, trained_bundle.rglob("*")):
        for private_text in ("eye001", "patient001", cohort.parent.name, trained_bundle.parent.name):
            assert private_text.encode() not in path.read_bytes(), path


def test_bundle_stores_its_settings_and_no_overlay(trained_bundle):
    assert read_config(trained_bundle, "train")["max_steps"] == 240
    expected_stems = {"train", "inference", "evaluate", "metadata", "logging"}
    assert {path.stem for path in (trained_bundle / "configs").iterdir()} == expected_stems


def test_bundle_has_an_export_of_its_weights(trained_bundle, cohort):
    scan = cohort.parent / "scans/eye006_1.png"
    actual, expected = (load_model(trained_bundle, backend=b).segment(scan, fov_mm=1.25) for b in ("runtime", "torch"))
    assert expected["vessel"].any()
    assert (actual["vessel"] != expected["vessel"]).mean() < 1e-3


def test_tensorboard_log_has_scalars_and_images(trained_bundle):
    tags = EventAccumulator(f"{trained_bundle}.work/tensorboard").Reload().Tags()
    assert {"segmentation", "reconstruction", "dice_vessel"} <= set(tags["scalars"])
    assert {"prediction", "conditioning", "reconstruction"} <= set(tags["images"])


def test_finished_run_is_not_overwritten(train_acrross, trained_bundle):
    with pytest.raises(UserError, match="is not empty"):
        train_acrross(trained_bundle)


@pytest.mark.parametrize("file_names", [[], [".DS_Store"]])
def test_existing_empty_output_directory_is_accepted(train_acrross, file_names, monkeypatch, tmp_path):
    def reject_existing_directory(rename):
        def rename_as_on_windows(source, destination):
            if Path(destination).is_dir():
                raise FileExistsError(errno.EEXIST, "File exists", str(destination))
            rename(source, destination)

        return rename_as_on_windows

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, reject_existing_directory(getattr(os, name)))
    (output_directory := tmp_path / "run").mkdir()
    for name in file_names:
        (output_directory / name).touch()
    train_acrross(output_directory, max_steps=1)
    assert {path.name for path in output_directory.iterdir()} == {"LICENSE", "configs", "docs", "models", *file_names}
    assert (output_directory / "models/model.pt").is_file()


def test_single_target_model_outputs_only_that_target(train_acrross, run_config, cohort, tmp_path):
    train_acrross(tmp_path / "run", targets="large_vessel")
    run_config(tmp_path / "run", "inference", manifest=cohort, output_dir=tmp_path / "results", masks_only=True)
    mask_columns = pd.read_csv(tmp_path / "results/results.csv").filter(like="_mask").dropna(axis=1)
    assert list(mask_columns) == ["large_vessel_mask"]


def test_training_without_field_of_view_stores_no_pixel_size(train_acrross, copy_cohort, tmp_path):
    train_acrross(tmp_path / "run", manifest=copy_cohort(lambda table: table.drop(columns="fov_mm")), max_steps=1)
    assert read_config(tmp_path / "run", "inference")["grid"]["pixel_size_um"] is None


@pytest.mark.parametrize(
    ("edit_table", "settings", "message"),
    [
        (lambda table: table.drop_duplicates("eye_id"), {}, "needs repeats"),
        (lambda table: table.assign(visit=range(len(table))), {}, "needs repeats"),
        (lambda table: table.drop(columns=table.filter(like="_label").columns), {}, "no training scan has a label"),
        (lambda table: table.assign(split=["train", "val"] * 6), {}, "two splits"),
        (lambda table: table.drop(columns="faz_label"), {"targets": "faz"}, "not for faz"),
        (lambda table: table, {"targets": "artery"}, "column artery_label"),
        (lambda table: table, {"max_steps": 0}, "1 or more"),
        (lambda table: table, {"label_patches": "some"}, "whole number"),
        (lambda table: table, {"targets": 3}, "invalid target name '3'"),
        (lambda table: table, {"label_patches": 10_000}, "label_patches"),
    ],
)
def test_invalid_input_raises_a_one_line_error_and_writes_nothing(
    train_acrross, copy_cohort, tmp_path, edit_table, settings, message
):
    with pytest.raises(UserError, match=message) as error:
        train_acrross(tmp_path / "run", manifest=copy_cohort(edit_table), pair_cache=None, **settings)
    assert "\n" not in str(error.value)
    assert not list(tmp_path.glob("run*"))


def test_one_error_lists_all_unreadable_scans(train_acrross, copy_cohort, tmp_path):
    manifest = copy_cohort()
    (manifest.parent / "scans/eye001_1.png").write_bytes(b"")
    (manifest.parent / "labels/faz/eye003_2.png").unlink()
    with pytest.raises(UserError, match=r"(?s)2 scans.*eye001_1.*eye003_2"):
        train_acrross(tmp_path / "run", manifest=manifest)


def test_validation_scan_that_duplicates_a_training_scan_is_rejected(train_acrross, copy_cohort, tmp_path):
    manifest = copy_cohort()
    shutil.copyfile(manifest.parent / "scans/eye001_1.png", manifest.parent / "scans/eye005_1.png")
    with pytest.raises(UserError, match="copy of a training scan"):
        train_acrross(tmp_path / "run", manifest=manifest)


def test_model_card_and_evaluation_disclose_simulated_scans(run_config, trained_bundle, cohort, tmp_path, capsys):
    assert "8 SIMULATED scans" in (trained_bundle / "docs/README.md").read_text()
    run_config(trained_bundle, "evaluate", manifest=cohort, output_dir=tmp_path, reproducibility=False)
    assert "SIMULATED" in capsys.readouterr().err
