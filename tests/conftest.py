"""Small simulated cohorts, and helpers that drive the real configs in this process."""

import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from playwright.sync_api import sync_playwright

from octaseg.bundle import open_workflow
from octaseg.core.errors import UserError, get_user_error_message
from octaseg.simulation import write_cohort
from octaseg.training import Batches

BROWSER_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

torch.set_num_threads(1)  # at these sizes more threads only add synchronisation overhead


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """The manifest of six eyes with two repeats each: four eyes train, one validates and one tests."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), eyes=6, repeats=2, size=128, fov_mm=1.25, seed=7)


@pytest.fixture(scope="session")
def pair_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("pairs")


@pytest.fixture(scope="session")
def run_config():
    """Run a bundle's config and return its parser. A UserError is raised without MONAI's wrapper."""

    def run_workflow(bundle, config, **settings):
        try:
            workflow = open_workflow(bundle, config, **settings)
            workflow.run()
        except RuntimeError as error:
            if message := get_user_error_message(error):
                raise UserError(message) from None
            raise
        return workflow.parser

    return run_workflow


@pytest.fixture(scope="session")
def train_acrross(run_config, cohort, pair_cache):
    """A short ACRROSS run on the cohort."""

    def run_training(output_dir, **settings):
        small_config = {"max_steps": 4, "labelled_crops": 4, "pair_crops": 2, "crop_size": 48, "wide_crop_size": 96}
        defaults = small_config | {"manifest": cohort, "pair_cache": pair_cache, "wide_crops": 2}
        return run_config("acrross", "train", output_dir=output_dir, **defaults | settings)

    return run_training


@pytest.fixture(scope="session")
def trained_bundle(train_acrross, tmp_path_factory):
    """A bundle that has trained long enough to segment the cohort and to reconstruct its scans."""
    bundle = tmp_path_factory.mktemp("trained") / "run"
    train_acrross(bundle, max_steps=240, validate_every=120, pair_crops=4, wide_crops=1, cvae_weight=1.0)
    return bundle


@pytest.fixture
def interrupt_training():
    """A context manager that expects a `KeyboardInterrupt`, which it raises when the batch of `step` is requested."""

    @contextmanager
    def interrupt_at_step(step):
        get_batch = Batches.__getitem__

        def get_batch_or_interrupt(self, index):
            if index == step:
                raise KeyboardInterrupt
            return get_batch(self, index)

        with patch.object(Batches, "__getitem__", get_batch_or_interrupt), pytest.raises(KeyboardInterrupt):
            yield

    return interrupt_at_step


@pytest.fixture(scope="session")
def have_equal_weights():
    def compare_weights(*bundles):
        first, second = (torch.load(bundle / "models/model.pt") for bundle in bundles)
        return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)

    return compare_weights


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        assert "CI" not in os.environ, "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_ARGUMENTS)
