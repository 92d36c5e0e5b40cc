"""Metrics of whole scans, computed during training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from monai.engines import Evaluator

from ..core.record import Record
from ..inference.backend import Sample
from ..inference.engine import segment_records
from ..inference.segmenter import Segmenter
from ..io.record_labels import read_labels
from ..metrics.scores import compute_dice
from .distributed import gather_objects


class Validator(Evaluator):
    """Segments `records`, and stores the aggregate of their scores in `state.metrics`."""

    def __init__(self, *, segmenter: Segmenter, records: Sequence[Record]) -> None:
        super().__init__(device=segmenter.device, val_data_loader=[records], decollate=False)
        self.logger.disabled = True  # it would log a UserError a second time
        self.segmenter, self.records = segmenter, records

    def score_sample(self, sample: Sample) -> dict[str, float]:
        """Called from worker threads."""
        raise NotImplementedError

    def aggregate_scores(self, scores: list[dict[str, float]]) -> dict[str, float]:
        raise NotImplementedError

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if self.records:
            super().run(global_epoch)

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        scores: list[dict[str, float]] = []
        segment_records(self.segmenter, self.records, lambda sample: scores.append(self.score_sample(sample)))
        self.state.metrics = gather_objects(self.aggregate_scores(scores))[0]  # all processes must stop at one step
        return {}


class DiceValidator(Validator):
    """Computes `dice_TARGET`, the mean over the scans that have that label, and `dice`, the mean over `targets`."""

    def __init__(self, *, segmenter: Segmenter, records: Sequence[Record], targets: Sequence[str]) -> None:
        super().__init__(segmenter=segmenter, records=records)
        self.targets = list(targets)

    def score_sample(self, sample: Sample) -> dict[str, float]:
        labels, valid_mask = read_labels(sample["record"], sample["scan"], self.targets)
        return {name: compute_dice(sample["masks"][name], label >= 0.5, valid_mask) for name, label in labels.items()}

    def aggregate_scores(self, scores: list[dict[str, float]]) -> dict[str, float]:
        by_target = {target: [row[target] for row in scores if target in row] for target in self.targets}
        means = {f"dice_{target}": compute_mean_dice(values) for target, values in by_target.items() if values}
        return {"dice": float(np.mean(list(means.values())))} | means


def compute_mean_dice(values: Sequence[float]) -> float:
    """NaN (both masks empty) counts as 1. Sorting makes the sum independent of thread order."""
    return float(np.mean(np.sort(np.nan_to_num(values, nan=1))))
