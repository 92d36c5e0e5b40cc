import numpy as np
import pandas as pd
import pytest
import torch
from monai.losses import DiceLoss
from PIL import Image
from scipy.ndimage import gaussian_filter

from octaseg.bundle import open_workflow
from octaseg.core.record import Record
from octaseg.io.manifest import read_manifests
from octaseg.training.figures import disentangle_scans
from octaseg.training.losses import compute_segmentation_loss
from octaseg.training.storage import load_weights


@pytest.fixture
def open_training_parser(cohort, pair_cache, tmp_path):
    defaults = {"manifest": cohort, "pair_cache": pair_cache, "crop_size": 48, "wide_crop_size": 96}
    defaults["output_dir"] = tmp_path / "run"
    return lambda **settings: open_workflow("acrross", "train", **defaults | settings).parser


def test_short_training_reaches_minimum_dice(trained_bundle, cohort, run_config, tmp_path):
    run_config(trained_bundle, "evaluate", manifest=cohort, output_dir=tmp_path)
    dice = pd.read_csv(tmp_path / "summary.csv").query("metric == 'dice'").set_index("target")["mean"]
    assert dice["vessel"] > 0.7
    assert dice["large_vessel"] > 0.6
    assert dice["faz"] > 0.8


def test_each_loss_term_has_gradients_only_in_its_modules(open_training_parser):
    parser = open_training_parser()
    method = parser.get_parsed_content("objective")
    losses = method(parser.get_parsed_content("train#dataset")[1], 1.0)
    for term, expected_modules in {
        "segmentation": {"stems", "conditioning_network", "segmenter"},
        "reconstruction": {"stems", "conditioning_network", "encoder", "expander", "merger"},
        "kl": {"encoder"},
        "faz": {"faz_network"},
    }.items():
        method.zero_grad()
        losses[term].backward(retain_graph=True)
        modules = {name.split(".")[1] for name, p in method.named_parameters() if p.grad is not None and p.grad.any()}
        assert modules == expected_modules, term


def test_unlabelled_pixels_and_targets_have_zero_gradient():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, 48, 48, generator=generator, requires_grad=True)
    label = (torch.rand(2, 3, 48, 48, generator=generator) > 0.5).float()
    weight = torch.zeros_like(label)
    weight[0, :2, 8:30, 4:20] = 1
    compute_segmentation_loss(logits, label, weight, dice_weight=1).backward()
    assert torch.equal(logits.grad != 0, weight == 1)


def test_soft_dice_loss_matches_monai():
    logits, label, weight = torch.randn(3, 2, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    label, weight = label.sigmoid(), (weight > 0).float()
    expected = DiceLoss(batch=True, smooth_nr=1, smooth_dr=1)(logits.sigmoid() * weight, label * weight)
    actual = compute_segmentation_loss(logits, label, weight, dice_weight=1, cross_entropy_weight=0)
    torch.testing.assert_close(actual, expected)


def test_loss_is_independent_of_held_out_labels(open_training_parser):
    parser = open_training_parser(label_patches=8, targets="vessel")
    method, batches = parser.get_parsed_content("objective"), parser.get_parsed_content("train#dataset")
    method.eval()  # otherwise each call would update the batch statistics, and so the pseudo-labels

    def compute_loss():
        torch.manual_seed(0)
        return method(batches[1], 0.0)["segmentation"].item()

    examples, original_loss = parser.get_parsed_content("cohort").train, compute_loss()
    assert sum(example.labelled_mask.mean() for example in examples) == pytest.approx(8 / 64)
    for example in examples:
        example.labels["vessel"][~example.labelled_mask] ^= 255
    assert compute_loss() == original_loss
    for example in examples:
        example.labels["vessel"][example.labelled_mask] ^= 255
    assert compute_loss() != original_loss


def test_pair_crops_are_aligned_and_not_identical(open_training_parser):
    pairs = open_training_parser(pair_crops=24, **{"appearance#tone": 0}).get_parsed_content("train#dataset")[1][
        "pairs"
    ]
    correlations = [
        np.corrcoef(image[overlap > 0], partner[overlap > 0])[0, 1]
        for image, partner, overlap in zip(pairs["image"], pairs["partner"], pairs["overlap"], strict=True)
    ]
    assert np.median(correlations) > 0.6
    assert max(correlations) < 0.99


def test_latent_encodes_shading_and_conditioning_encodes_vessels(trained_bundle, cohort, tmp_path):
    parser = open_workflow(trained_bundle, "inference").parser
    cvae = load_weights(parser.get_parsed_content("cvae"), trained_bundle / "models/cvae.pt")
    records = []
    for record, gain_range in zip(read_manifests(cohort)[::2], ((0.3, 1), (1, 0.3)), strict=False):  # two eyes
        pixels = np.asarray(Image.open(record.image)) * np.linspace(*gain_range, 128)
        Image.fromarray(pixels.astype(np.uint8)).save(path := tmp_path / record.image.name)
        records.append(Record(image=path, name=path.name, output_stem="", fov_mm=record.fov_mm))
    result = disentangle_scans(parser.get_parsed_content("segmenter"), cvae, records)

    def compute_slope(image):
        return image[:, -32:].mean() - image[:, :32].mean()

    def correlate_high_pass(*images):
        return np.corrcoef(*((image - gaussian_filter(image, 4)).ravel() for image in images))[0, 1]

    for index in (0, 1):
        output, anatomy, style = result.reconstructions[index][1 - index], result.scans[index], result.scans[1 - index]
        assert compute_slope(output) * compute_slope(style) > 0 > compute_slope(output) * compute_slope(anatomy)
        assert correlate_high_pass(output, anatomy) > 0.5 > correlate_high_pass(output, style) + 0.2


def test_paper_overlay_has_the_published_modules_and_no_extension(train_acrross, tmp_path):
    parser = train_acrross(tmp_path / "run", overlays=["paper"], max_steps=1, labelled_crops=2, wide_crops=0)
    network, metrics = parser.get_parsed_content("network"), parser.get_parsed_content("train#trainer").state.output
    assert sum(p.numel() for p in network.stems[0].parameters()) == 7120
    assert 7.7e6 < sum(p.numel() for p in network.conditioning_network.parameters()) < 7.9e6
    assert set(metrics) == {"loss", "segmentation", "reconstruction", "kl"}
    assert open_workflow(tmp_path / "run", "inference").parser.get_parsed_content("network").faz_network is None
