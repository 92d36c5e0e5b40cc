import pandas as pd
import pytest


@pytest.fixture(scope="session")
def train_baseline(run_config, cohort, pair_cache):
    """A short run on the simulated cohort with the overlay of `method`; an empty name selects the default U-Net."""

    def run_training(output_dir, method="", **settings):
        defaults = {"max_steps": 40, "labelled_crops": 4, "crop_size": 32, "targets": "vessel", "patience": None}
        defaults |= {"manifest": cohort, "pair_cache": pair_cache, "overlays": [f"methods/{method}"] if method else []}
        return run_config("baselines", "train", output_dir=output_dir, **defaults | settings)

    return run_training


@pytest.fixture
def compute_test_kappa(run_config, cohort, tmp_path):
    def evaluate_bundle(bundle, **settings):
        directory = tmp_path / "scores"
        run_config(bundle, "evaluate", manifest=cohort, output_dir=directory, reproducibility=False, **settings)
        return pd.read_csv(directory / "summary.csv").query("metric == 'kappa'").set_index("target")["mean"]

    return evaluate_bundle
