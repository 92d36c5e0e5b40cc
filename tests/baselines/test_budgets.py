"""Label budgets, and independence from held-out labels."""

import numpy as np
import pandas as pd
import pytest

from octaseg.bundle import open_workflow
from octaseg.training import Cohort


@pytest.fixture
def load_labelled_masks(cohort, tmp_path):
    def load_masks(bundle, **settings):
        parser = open_workflow(bundle, "train", manifest=cohort, output_dir=tmp_path / "run", **settings).parser
        return np.array([example.labelled_mask for example in parser.get_parsed_content("cohort").train])

    return load_masks


def corrupt_labels(monkeypatch, get_mask):
    """Make each new cohort invert its vessel labels inside `get_mask(example, index)`."""
    initialize_cohort = Cohort.__init__

    def initialize_and_corrupt(self, *args, **settings):
        initialize_cohort(self, *args, **settings)
        for index, example in enumerate(self.train):
            example.labels["vessel"][get_mask(example, index)] ^= 255

    monkeypatch.setattr(Cohort, "__init__", initialize_and_corrupt)


def test_seed_selects_the_same_patches_for_every_method(load_labelled_masks):
    masks = load_labelled_masks("acrross", label_patches=32, seed=1)
    assert sorted(masks.mean((1, 2)) * 64) == [0] * 4 + [8] * 4
    assert np.array_equal(masks, load_labelled_masks("baselines", overlays=["methods/csnet"], label_patches=32, seed=1))
    assert not np.array_equal(masks, load_labelled_masks("baselines", label_patches=32, seed=2))
    assert np.array_equal(masks.any((1, 2)), load_labelled_masks("baselines", label_scans=4, seed=1).all((1, 2)))


def test_label_scans_distributes_the_patches(load_labelled_masks):
    assert list(load_labelled_masks("baselines", label_patches=16, label_scans=8).mean((1, 2)) * 64) == [2] * 8


@pytest.mark.parametrize("method", ["", "mean_teacher", "mixmatch"])
def test_weights_are_independent_of_held_out_labels(train_baseline, have_equal_weights, method, monkeypatch, tmp_path):
    settings = {"label_patches": 16, "unlabelled_crops": 2, "max_steps": 4}
    train_baseline(tmp_path / "original", method, **settings)
    corrupt_labels(monkeypatch, lambda example, _: ~example.labelled_mask)
    train_baseline(tmp_path / "corrupted", method, **settings)
    assert have_equal_weights(tmp_path / "original", tmp_path / "corrupted")


def test_active_learning_uses_its_budget_and_reads_no_held_out_label(train_baseline, monkeypatch, tmp_path):
    settings = {"label_patches": 18, "unlabelled_crops": 2, "max_steps": 8}
    parser = train_baseline(tmp_path / "original", "psl", **settings)
    examples, revealed = parser.get_parsed_content("cohort").train, parser.get_parsed_content("active_patches").revealed
    assert sum(example.labelled_mask.mean() for example in examples) * 64 == 18
    assert len({index for index, _ in revealed[:4]}) == 4
    corrupt_labels(monkeypatch, lambda _, index: ~examples[index].labelled_mask)
    parser = train_baseline(tmp_path / "corrupted", "psl", **settings)
    assert parser.get_parsed_content("active_patches").revealed == revealed


@pytest.mark.parametrize(
    ("bundle", "overlays", "expected_scanners"),
    [("acrross", [], ["labelled", "paired"]), ("baselines", ["methods/vicce"], ["paired"])],
)
def test_scanner_without_training_signal_gets_no_stem(bundle, overlays, expected_scanners, cohort, tmp_path):
    table = pd.read_csv(cohort).query("split == 'train'")[["image", "eye_id", "vessel_label"]][:4]
    table[["image", "vessel_label"]] = table[["image", "vessel_label"]].map(cohort.parent.joinpath)
    table = table.assign(scanner=["paired", "paired", "labelled", "neither"], eye_id=list("aabc"), split="train")
    table.assign(vessel_label=table.vessel_label[2:3]).to_csv(manifest := tmp_path / "scans.csv", index=False)
    parser = open_workflow(bundle, "train", overlays=overlays, manifest=manifest, output_dir=tmp_path / "run").parser
    assert parser.get_parsed_content("cohort").scanners == expected_scanners
