import pytest
import torch

from octaseg.inference import ScanInferer
from octaseg.networks import CompactUNet


@pytest.mark.parametrize("shape", [(200, 331), (160, 40)])
@torch.no_grad()
def test_tiles_match_the_untiled_output_and_bound_the_input_size(shape):
    torch.manual_seed(0)
    network, image = CompactUNet(in_channels=1, out_channels=2, widths=(4, 4, 4)).eval(), torch.randn(1, 1, *shape)
    expected = ScanInferer()(inputs=image, network=network)
    tile_sizes = []
    network.register_forward_pre_hook(lambda _, inputs: tile_sizes.extend(inputs[0].shape[2:]))
    tiled = ScanInferer(tile=64, margin=32)(image, network)
    assert tiled.shape == (1, 2, *shape)
    assert max(tile_sizes) <= 128
    torch.testing.assert_close(tiled, expected)
