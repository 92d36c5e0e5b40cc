"""Routing of scans to the per-scanner modules of a network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

SHARED_STEM = 0


def get_stem_indices(network: nn.Module, scanners: Sequence[str]) -> Tensor:
    """The 1-based position of each of `scanners` in `network.scanners`, or `SHARED_STEM` if it is not listed."""
    index_by_name = {name: index for index, name in enumerate(getattr(network, "scanners", ()), start=SHARED_STEM + 1)}
    indices = [index_by_name.get(name.casefold(), SHARED_STEM) for name in scanners]
    return torch.tensor(indices, device=next(network.parameters()).device)


def get_routing_arguments(network: nn.Module, scanners: Sequence[str]) -> list[Tensor]:
    """The arguments of `network.forward` after the images; empty unless it has per-scanner modules."""
    return [get_stem_indices(network, scanners)] if scanners and getattr(network, "scanners", None) else []
