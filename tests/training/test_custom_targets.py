"""Targets that octaseg does not define, trained from manifest columns and a config alone."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import binary_dilation, gaussian_filter

from octaseg.cli import main
from octaseg.fine_tuning import fine_tune
from octaseg.io.bundle_files import read_config
from octaseg.metrics.scores import compute_dice

TARGETS = ["artery", "vein", "vessel"]  # not in channel order
MIN_DICE = {"artery": 0.6, "vein": 0.8}  # a mask of all pixels scores 0.40 and 0.72


def read_mask(path):
    return np.asarray(Image.open(path)) > 0


@pytest.fixture(scope="module")
def manifest(cohort, tmp_path_factory):
    """`artery` is the dense regions of `vessel`, and `vein` its dilation, so all three overlap and differ."""
    directory = tmp_path_factory.mktemp("custom")
    table = pd.read_csv(cohort).drop(columns=["faz_label", "large_vessel_label"]).assign(diagnosis_label="healthy")
    for column in ("image", "vessel_label"):
        table[column] = table[column].map(cohort.parent.joinpath)
    for index, vessels in table["vessel_label"].map(read_mask).items():
        labels = {"artery": gaussian_filter(vessels * 1.0, 1.5) > 0.5, "vein": binary_dilation(vessels)}
        for target, label in labels.items():
            table.loc[index, f"{target}_label"] = f"{target}_{index}.png"
            Image.fromarray(label).save(directory / f"{target}_{index}.png")
    table.to_csv(directory / "manifest.csv", index=False)
    table.query("split == 'test'").to_csv(directory / "test.csv", index=False)
    return directory / "manifest.csv"


@pytest.fixture(scope="module", params=["acrross", "baselines"])
def custom_bundle(request, run_config, manifest, pair_cache, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    (overlay := directory / "arteries.json").write_text(json.dumps({"targets": TARGETS}))
    settings = {"max_steps": 100, "labelled_crops": 4, "crop_size": 48, "capillary_loss": 0, "pair_cache": pair_cache}
    settings |= {"pair_crops": 1} if request.param == "acrross" else {}
    run_config(request.param, "train", overlays=[overlay], manifest=manifest, output_dir=directory / "run", **settings)
    return directory / "run"


def test_analysis_gives_accurate_overlapping_masks_and_area_densities(custom_bundle, manifest, tmp_path):
    test_manifest = manifest.with_name("test.csv")
    arguments = ["--manifest", test_manifest, "--bundle", custom_bundle, "--output_dir", tmp_path]
    assert main(["analyze", *map(str, arguments)]) == 0
    results, labels = pd.read_csv(tmp_path / "results.csv"), pd.read_csv(test_manifest)
    assert len(results) == 2
    for index, row in results.iterrows():
        masks = {target: read_mask(tmp_path / row[f"{target}_mask"]) for target in TARGETS}
        expected = {target: read_mask(manifest.parent / labels[f"{target}_label"][index]) for target in TARGETS}
        for target, other_target in (("artery", "vein"), ("vein", "artery")):
            dice = compute_dice(masks[target], expected[target])
            assert dice > MIN_DICE[target]
            assert dice > compute_dice(masks[target], expected[other_target]) + 0.07
            assert row[f"{target}_area_density"] == pytest.approx(masks[target].mean(), rel=0.03)
            assert row[f"{target}_area_density"] == pytest.approx(expected[target].mean(), rel=0.35)
        assert np.logical_and.reduce(list(masks.values())).sum() > 0.5 * masks["artery"].sum()


def test_bundle_declares_the_custom_targets(custom_bundle):
    assert read_config(custom_bundle, "inference")["targets"] == ["vessel", "artery", "vein"]
    output = read_config(custom_bundle, "metadata")["network_data_format"]["post_processed_outputs"]["pred"]
    assert (output["channel_def"]["4"], output["channel_def"]["5"]) == ("artery", "vein")


def test_fine_tuning_improves_a_custom_target_and_preserves_the_others(custom_bundle, manifest, tmp_path):
    table = pd.read_csv(manifest).drop(columns=["vessel_label", "vein_label"])
    for index, path in table["artery_label"].items():
        Image.fromarray(binary_dilation(read_mask(manifest.parent / path))).save(tmp_path / f"{index}.png")
    table.assign(artery_label=[f"{index}.png" for index in table.index]).to_csv(tmp_path / "wide.csv", index=False)
    result = fine_tune(custom_bundle, manifest=tmp_path / "wide.csv", output_dir=tmp_path / "run", max_steps=40)
    assert result.after["dice_artery"] > result.before["dice_artery"] + 0.05
    assert min(result.agreement["vein"], result.agreement["vessel"]) > 0.8
