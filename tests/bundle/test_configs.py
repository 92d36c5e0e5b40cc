"""Each config is complete on its own, so these tests keep their shared sections consistent."""

import pytest

from octaseg.io.bundle_files import SHIPPED_BUNDLES_DIRECTORY, read_config

BUNDLES = sorted(path.name for path in SHIPPED_BUNDLES_DIRECTORY.iterdir())
STEPS = ("preprocessing", "inferer", "postprocessing", "segmenter", "network", "initialize")


def read_shipped_config(bundle, name):
    return read_config(SHIPPED_BUNDLES_DIRECTORY / bundle, name)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_evaluation_scores_the_model_that_inference_runs(bundle):
    inference, evaluation = read_shipped_config(bundle, "inference"), read_shipped_config(bundle, "evaluate")
    for key in ("dataset", "targets", "grid", "to_masks", "network_def", *STEPS):
        assert inference[key] == evaluation[key], key


@pytest.mark.parametrize("bundle", BUNDLES)
def test_all_bundles_use_the_same_inference_steps(bundle):
    for key in STEPS:
        assert read_shipped_config(bundle, "inference")[key] == read_shipped_config("acrross", "inference")[key], key
