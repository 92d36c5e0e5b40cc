import copy

import pytest
import torch

from octaseg.networks import Acrross, CompactUNet
from octaseg.networks.layers import ContrastViews, fold_normalisation
from octaseg.networks.stems import get_stem_indices


@pytest.fixture
def network():
    torch.manual_seed(0)
    unet = CompactUNet(in_channels=16, out_channels=4, widths=(8, 8, 8))
    return Acrross(targets=["vessel"], conditioning_network=unet, conditioning_channels=4, scanners=["a", "b"])


def test_known_scanners_use_dedicated_stems_and_unknown_scanners_the_shared_stem(network):
    network.conditioning_network = torch.nn.Conv2d(16, 4, 1)
    for stem in network.stems:  # the initial weights are identical
        stem[0].reset_parameters()
    images = torch.rand(1, 1, 16, 16).repeat(4, 1, 1, 1)
    outputs = network.eval()(images, get_stem_indices(network, ["A", "b", "other", ""]))
    shared_output = network(images[:1])[0]
    assert [torch.allclose(output, shared_output, atol=1e-6) for output in outputs] == [False, False, True, True]
    assert not torch.allclose(outputs[0], outputs[1], atol=1e-6)


def test_folding_removes_normalisation_and_preserves_output(network):
    images = torch.randn(4, 1, 21, 30)
    network(images)  # updates the running statistics
    folded = copy.deepcopy(network)
    fold_normalisation(folded)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in folded.modules())
    torch.testing.assert_close(folded(images), network.eval()(images))


def test_local_z_score_is_nearly_invariant_to_attenuation():
    image = torch.rand(1, 1, 32, 32, generator=torch.Generator().manual_seed(0)) * 2
    torch.testing.assert_close(ContrastViews()(image / 2)[:, 2], ContrastViews()(image)[:, 2], rtol=0.05, atol=0.01)
