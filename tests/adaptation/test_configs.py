"""Published network sizes, and the settings that the baselines share with DCDA."""

import pytest
import torch

from octaseg.io.bundle_files import find_bundle, read_config


def count_parameters(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def test_baselines_share_the_segmenter_data_and_budget_of_dcda():
    for name, dcda_name in {
        "adaptation": "train",
        "adaptation_paper": "paper",
        "adaptation_imagenet": "imagenet",
    }.items():
        config, dcda_config = read_config(find_bundle("baselines"), name), read_config(find_bundle("dcda"), dcda_name)
        excluded_keys = {"objective", "train", "run", "size"} | ({"max_steps"} if dcda_name == "paper" else set())
        for key in config.keys() - excluded_keys:
            assert config[key] == dcda_config[key], key


def test_paper_overlay_builds_the_published_networks(build_method):
    with torch.device("meta"):
        method, _ = build_method(overlays=["paper"])
    transfer, drst = method.style_transfer, method.style_transfer.drst
    assert count_parameters(drst.content_encoders, drst.shared_encoder) == 9_005_568
    assert count_parameters(drst.style_encoders) == 2_684_064
    assert count_parameters(drst.generators, drst.shared_generator) == 9_564_386
    assert count_parameters(transfer.encoded_judges, transfer.random_judges) == 4 * 8_265_027
    assert count_parameters(transfer.content_discriminator) == 10_683_649
    assert 23e6 < count_parameters(method.network) < 25e6
    assert method.self_training is None and not transfer.loss_weights["structure"] and not method.warm_start


@pytest.mark.parametrize(
    ("name", "module_name", "expected_count"),
    [("adaptsegnet", "discriminators.0", 2_763_713), ("cycada", "generators.0", 11_365_633)],
)
def test_baselines_have_the_published_parameter_counts(build_method, name, module_name, expected_count):
    with torch.device("meta"):
        method, _ = build_method(name, overlays=["adaptation_paper"])
    assert count_parameters(method.get_submodule(module_name)) == expected_count
