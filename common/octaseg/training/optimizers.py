"""Optimizers that PyTorch lacks."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
MIN_CHANNEL_COUNT = 8
ADAMW_UPDATE_RMS = 0.2  # Muon's update is scaled to this typical value, so that one learning rate suits both


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum (Jordan et al., 2024) for hidden kernels, and AdamW for all other parameters.

    `torch.optim.Muon` rejects convolution kernels and biases.
    """

    def __init__(self, params: Iterable[nn.Parameter], *, lr: float, weight_decay: float = 0.0) -> None:
        groups: list[dict[str, Any]] = [{"params": []}, {"params": []}]
        for parameter in params:
            is_hidden_kernel = parameter.ndim > 1 and min(parameter.shape[:2]) >= MIN_CHANNEL_COUNT
            groups[0 if is_hidden_kernel else 1]["params"].append(parameter)
        super().__init__(groups, lr=lr, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            if not (state := self.state[kernel]):
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(kernel)}  # AdamW requires `step`
            direction = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            step_size = group["lr"] * ADAMW_UPDATE_RMS * max(direction.shape) ** 0.5
            kernel.sub_(_orthogonalize_matrix(direction).reshape(kernel.shape), alpha=step_size)
            kernel.grad = None  # so that AdamW skips it
        super().step(closure)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move all singular values close to 1 with five Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class ClippedSgd(torch.optim.SGD):
    """SGD that clips the gradient norm to `max_norm`, as in nnU-Net."""

    def __init__(self, params: Any, *, max_norm: float, **options: Any) -> None:
        super().__init__(params, **options)
        self.register_step_pre_hook(lambda optimizer, *_: clip_gradients(optimizer, max_norm))


def clip_gradients(optimizer: torch.optim.Optimizer, max_norm: float) -> None:
    nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], max_norm)
