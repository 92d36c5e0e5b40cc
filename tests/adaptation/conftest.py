import pandas as pd
import pytest
import torch

from octaseg.bundle import open_workflow
from octaseg.simulation import write_cohort


@pytest.fixture(scope="session")
def oct_cohort(tmp_path_factory):
    """Five eyes that are not in `cohort`: three for training, one for validation and one for testing."""
    directory = tmp_path_factory.mktemp("oct")
    return write_cohort(directory, eyes=5, repeats=1, size=128, fov_mm=1.25, seed=8, modality="oct")


@pytest.fixture(scope="session")
def get_small_config(cohort, oct_cohort):
    """Returns the bundle name and the settings for ten small steps of a method."""

    def get_config(method="dcda", *, overlays=(), **overrides):
        settings = {"manifest": cohort, "target_manifest": oct_cohort, "max_steps": 10, "crop_size": 32, "crops": 4}
        settings |= {"grid#image_size": 128, "mixed_precision": False}
        if method == "dcda":
            settings |= {"source_share": 0.3, "translation_share": 0.25, "joint_crops": 2, "style_transfer#crops": 2}
            return "dcda", settings | {"overlays": overlays} | overrides
        return "baselines", settings | {"overlays": ["adaptation", f"methods/{method}", *overlays]} | overrides

    return get_config


@pytest.fixture(scope="session")
def run_adaptation(run_config, get_small_config):
    def run_training(output_dir, method="dcda", **overrides):
        bundle, settings = get_small_config(method, **overrides)
        return run_config(bundle, "train", output_dir=output_dir, **settings)

    return run_training


@pytest.fixture
def build_method(get_small_config, tmp_path):
    """Returns an untrained method and its batch source."""

    def build_from_config(method="dcda", **overrides):
        bundle, settings = get_small_config(method, **overrides)
        parser = open_workflow(bundle, "train", output_dir=tmp_path / "unused", **settings).parser
        torch.manual_seed(0)
        return parser.get_parsed_content("objective"), parser.get_parsed_content("train#dataset")

    return build_from_config


@pytest.fixture(scope="session")
def adapted_bundle(run_adaptation, tmp_path_factory):
    """A DCDA bundle that is trained long enough to segment simulated OCT."""
    bundle = tmp_path_factory.mktemp("adapted") / "run"
    run_adaptation(bundle, max_steps=200, joint_crops=3)
    return bundle


@pytest.fixture
def compute_oct_dice(run_config, oct_cohort, tmp_path_factory):
    def evaluate_bundle(bundle, **settings):
        directory = tmp_path_factory.mktemp("scores")
        run_config(bundle, "evaluate", manifest=oct_cohort, output_dir=directory, reproducibility=False, **settings)
        return pd.read_csv(directory / "scores.csv").dice.mean()

    return evaluate_bundle
