"""The training loss of the check network."""

import torch
from torch import Tensor
from torch.nn import functional

from ...quality.network_io import ARTEFACT_MAPS, CLASSES, OUTPUT_NAMES, SEVERITIES
from .examples import LABEL_NAMES

LOSS_WEIGHTS = {
    "class": 1.0,
    "fov": 7.0,
    "fov_error": 0.2,
    "fovea": 1.5,
    "severity": 5.0,
    "artefact": 24.0,
    "landmark": 30.0,
}


def compute_losses(vector: Tensor, maps: Tensor, labels: Tensor, target_maps: Tensor) -> dict[str, Tensor]:
    """The terms of LOSS_WEIGHTS. The error of the field size is learned as the scale of a Laplace distribution."""
    outputs = dict(zip(OUTPUT_NAMES, vector.flatten(1).T, strict=True))
    targets = dict(zip(LABEL_NAMES, labels.T, strict=True))
    has_fov = targets["log_fov"].isfinite()
    fov_error = (outputs["log_fov"][has_fov] - targets["log_fov"][has_fov]).abs()
    log_error_scale = outputs["log_fov_error"][has_fov]
    return {
        "class": functional.cross_entropy(vector.flatten(1)[:, : len(CLASSES)], targets["class_index"].long()),
        "fov": fov_error.sum() / len(labels),
        "fov_error": (fov_error.detach() * (-log_error_scale).exp() + log_error_scale).sum() / len(labels),
        "fovea": _compute_cross_entropy(outputs["fovea"], targets["fovea"]),
        "severity": torch.stack(
            [_compute_cross_entropy(outputs[f"{n}_severity"], targets[n]) for n in SEVERITIES]
        ).mean(),
        "artefact": _compute_cross_entropy(maps[:, : len(ARTEFACT_MAPS)], target_maps[:, : len(ARTEFACT_MAPS)]),
        "landmark": _compute_cross_entropy(maps[:, len(ARTEFACT_MAPS) :], target_maps[:, len(ARTEFACT_MAPS) :]),
    }


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """A NaN target contributes nothing."""
    return functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), targets.isfinite().float())
