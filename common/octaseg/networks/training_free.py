"""An `nn.Module` adapter for the classical methods, so that they share inference and evaluation with the networks."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import classical
from ..core.errors import UserError
from .layers import reject_tracing


class TrainingFree(nn.Module):
    """Calls the function `method` of `octaseg.classical` with `kwargs`, and returns its scores as logits."""

    def __init__(self, *, method: str, **kwargs: Any) -> None:
        super().__init__()
        if method not in classical.__all__:
            raise UserError(f"method must be one of {', '.join(classical.__all__)}, not {method!r}")
        self.method, self.settings = getattr(classical, method), kwargs
        setting_names = list(inspect.signature(self.method).parameters)[1:]
        if unknown_names := [name for name in kwargs if name not in setting_names]:
            raise UserError(f"{method} has no setting {unknown_names[0]}; it has {', '.join(setting_names)}")

    def forward(self, images: Tensor) -> Tensor:
        reject_tracing()
        scores = [self.method(image[0].cpu().numpy(), **self.settings) for image in images]
        return torch.from_numpy(np.stack(scores))[:, None].to(images)
