"""The modules that each loss term and each optimizer updates."""

import pytest
import torch

from octaseg.networks.drst import DOMAINS
from octaseg.training.methods.style_transfer import compute_structure_loss
from octaseg.training.methods.synthetic_vessels import ShadowSelfTraining

MAX_STEPS, SOURCE_STEP, TRANSLATION_STEP, JOINT_STEP = 10, 1, 4, 6
DRST = "style_transfer.drst."
CONTENT_PATH = {f"{DRST}{name}" for name in ("content_encoders", "shared_encoder", "shared_generator", "generators")}
DRST_UPDATES = {
    "discriminators": {"style_transfer.encoded_judges", "style_transfer.random_judges"},
    "content_discriminator": {"style_transfer.content_discriminator"},
    "translator": CONTENT_PATH | {f"{DRST}style_encoders"},
    "content_path": CONTENT_PATH,
}


@pytest.fixture(autouse=True)
def disable_accuracy_threshold(monkeypatch):
    monkeypatch.setattr("octaseg.training.losses.MIN_DISCRIMINATOR_ACCURACY", -1)


def generate_updates(method, batches, step):
    return method.generate_updates(batches[1], step, step / MAX_STEPS)


def get_module_name(parameter_name):
    depth = 3 if parameter_name.startswith(DRST) else 2 if parameter_name.startswith("style_transfer") else 1
    return ".".join(parameter_name.split(".")[:depth])


def find_modules_with_gradient(loss, method):
    names, parameters = zip(*method.named_parameters(), strict=True)
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
    return {get_module_name(name) for name, g in zip(names, gradients, strict=True) if g is not None and g.any()}


def clone_state(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def apply_updates(method, batches, step):
    """Backpropagate each loss to all parameters, and return the modules that each optimizer changes."""
    changed_modules = {}
    for update in generate_updates(method, batches, step):
        state = clone_state(method)
        method.zero_grad()
        sum(update.losses.values()).backward()
        update.optimizer.step()
        name = next(name for name, optimizer in method.optimizers.items() if optimizer is update.optimizer)
        changed_modules[name] = {
            get_module_name(key) for key, p in method.named_parameters() if not p.equal(state[key])
        }
    return changed_modules


def test_each_update_changes_only_its_modules(build_method):
    method, batches = build_method()
    source_update = {"source_segmenter": {"source_network"}}
    assert apply_updates(method, batches, SOURCE_STEP) == source_update
    assert apply_updates(method, batches, TRANSLATION_STEP) == DRST_UPDATES
    assert apply_updates(method, batches, JOINT_STEP) == DRST_UPDATES | source_update | {"segmenter": {"network"}}


def test_each_loss_term_has_gradients_only_in_its_modules(build_method):
    method, batches = build_method()
    modules = {
        name: find_modules_with_gradient(loss, method)
        for update in generate_updates(method, batches, JOINT_STEP)
        for name, loss in update.losses.items()
    }
    assert modules["segmentation"] == modules["consistency"] == modules["self_training"] == {"network"}
    assert modules["source_segmentation"] == modules["source_self_training"] == {"source_network"}
    for name in ("discriminators", "content_discriminator"):
        assert modules[name] == DRST_UPDATES[name]
    for name in ("cycle", "reconstruction", "structure"):
        assert modules[name] == DRST_UPDATES["translator"]
    assert modules["style_kl"] == {f"{DRST}style_encoders"}
    assert modules["content_size"] == {f"{DRST}content_encoders", f"{DRST}shared_encoder"}
    assert modules["content_adversarial"] == modules["content_size"] | DRST_UPDATES["content_discriminator"]
    assert modules["mode_seeking"] == CONTENT_PATH


def test_domains_have_only_the_shared_layers_in_common(build_method):
    method, batches = build_method()
    drst, image, used_parameters = method.style_transfer.drst, batches[1]["source"]["image"], []
    for domain in DOMAINS:
        drst.zero_grad()
        drst.generate_image(
            drst.encode_content(image, domain), drst.encode_style(image, domain), domain
        ).sum().backward()
        used_parameters.append({parameter for parameter in drst.parameters() if parameter.grad is not None})
    expected = {*drst.shared_encoder.parameters(), *drst.shared_generator.parameters()}
    assert used_parameters[0] & used_parameters[1] == expected != set()


@pytest.mark.parametrize(
    ("settings", "expected_terms", "is_source_trained"),
    [
        ({}, {"segmentation", "consistency", "self_training"}, True),
        ({"freeze_source": True}, {"segmentation", "consistency", "self_training"}, False),
        ({"overlays": ["ablations/no_consistency_loss"]}, {"segmentation", "self_training"}, True),
        ({"overlays": ["ablations/no_segmentation_loss"]}, {"consistency", "self_training"}, False),
        ({"overlays": ["ablations/no_self_training"]}, {"segmentation", "consistency"}, True),
        (
            {"overlays": ["ablations/no_source_segmenter"]},
            {"segmentation", "source_segmentation", "self_training"},
            False,
        ),
    ],
)
def test_ablations_select_the_joint_phase_losses(build_method, settings, expected_terms, is_source_trained):
    method, batches = build_method(**settings)
    initial_state = clone_state(method.source_network)  # includes the batch statistics
    assert set(list(generate_updates(method, batches, JOINT_STEP + 1))[-1].losses) == expected_terms
    assert ("source_segmenter" in apply_updates(method, batches, JOINT_STEP + 1)) == is_source_trained
    is_unchanged = all(tensor.equal(initial_state[name]) for name, tensor in method.source_network.state_dict().items())
    assert is_unchanged != is_source_trained


def test_content_rounds_update_only_the_content_discriminator(build_method):
    method, batches = build_method(**{"objective#content_rounds": 3})
    assert list(apply_updates(method, batches, JOINT_STEP + 1)) == ["content_discriminator"]


def test_warm_start_equals_the_source_segmenter_on_inverted_input(build_method):
    method, batches = build_method()
    next(generate_updates(method.eval(), batches, JOINT_STEP))
    image = batches[1]["target"]["clean"]
    assert torch.allclose(method.network(image), method.source_network(-image), atol=1e-5)


def test_structure_loss_penalizes_shifted_vessels_and_wrong_polarity(build_method):
    image = build_method()[1][1]["source"]["image"]
    assert compute_structure_loss(image, 0.3 - 0.5 * image, -1) < 0.01
    assert compute_structure_loss(image, -image.roll((5, 5), (2, 3)), -1) > 0.5
    assert compute_structure_loss(image, image, -1) > 1.9


def test_synthetic_vessels_match_their_label_and_the_target_polarity():
    torch.manual_seed(0)
    zeros, vessels = torch.zeros(2, 16, 1, 32, 32)
    vessels[:, :, 10:14] = 1
    self_training = ShadowSelfTraining(vessel_probability=1, clutter_probability=0, reflex_probability=0)
    image, label, _ = self_training.synthesize_crops(zeros, zeros, vessels, -1)
    assert image[label == 1].max() < 0 and image[label == 1].mean() < 10 * image[label == 0].mean()


def test_clutter_changes_the_image_and_not_the_label():
    torch.manual_seed(0)
    zeros = torch.zeros(8, 1, 32, 32)
    image, label, weight = ShadowSelfTraining(clutter_probability=1).synthesize_crops(zeros, zeros, zeros, -1)
    assert image.std() > 0.2 and not label.any() and weight.all()


@pytest.mark.parametrize("invert_target", [False, True])
def test_cycada_has_an_identity_loss_only_for_equal_polarities(build_method, invert_target):
    method, batches = build_method("cycada", invert_target=invert_target)
    assert ("source_identity" in next(generate_updates(method, batches, 1)).losses) == invert_target


def test_adda_updates_only_the_encoder(build_method):
    method, batches = build_method("adda")
    initial_state = clone_state(method.network)
    assert apply_updates(method, batches, 8) == {"discriminator": {"discriminator"}, "encoder": {"network"}}
    changed_names = [
        name for name, tensor in method.network.state_dict().items() if not tensor.equal(initial_state[name])
    ]
    assert {name.split(".")[0] for name in changed_names} == {"first", "down"}


@pytest.mark.parametrize(
    ("name", "aligned"), [("adaptsegnet", "probability"), ("advent", "entropy"), ("advent", "minimum_entropy")]
)
def test_output_alignment_backpropagates_into_the_segmenter(build_method, name, aligned):
    method, batches = build_method(name, **{"objective#aligned": aligned})
    segmenter_update, *other_updates = generate_updates(method, batches, 1)
    assert "network" in find_modules_with_gradient(segmenter_update.losses["main_alignment"], method)
    assert "auxiliary_head" in find_modules_with_gradient(segmenter_update.losses["auxiliary_alignment"], method)
    modules = [find_modules_with_gradient(sum(update.losses.values()), method) for update in other_updates]
    assert modules == ([] if aligned == "minimum_entropy" else [{"discriminators"}])


def test_cycada_runs_its_phases_in_order(build_method):
    options = {"source_share": 0.1, "segmentation_share": 0.3, "semantic_weight": 1, "identity_weight": 5}
    method, batches = build_method("cycada", **{f"objective#{name}": value for name, value in options.items()})
    assert [apply_updates(method, batches, step) for step in (1, 2, 6, 10)] == [
        {"segmenter": {"network"}},
        {"generators": {"generators"}, "discriminators": {"discriminators"}},
        {"segmenter": {"network"}},
        {"logit_discriminator": {"logit_discriminator"}, "alignment": {"network"}},
    ]
