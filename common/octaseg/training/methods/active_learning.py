"""Active learning after PSL (Xu et al., MICCAI 2021): the network selects the cells whose labels are revealed."""

from typing import Any

import cv2
import numpy as np
import torch
from ignite.engine import Events
from torch import nn
from torch.nn import functional

from ...core.errors import UserError
from ...inference.inferer import ScanInferer
from ...transforms.grid import resize_image
from ...transforms.patches import compute_cell_indices
from ..batches import Batches
from ..cohort import Example
from ..trainer import StepTrainer
from .self_training import predict_logits

ROUND_COUNT = 3


def count_initial_patches(label_patches: int | None) -> int:
    """The number of patches that are sampled at random. The rounds divide the rest of the budget equally."""
    if not isinstance(label_patches, int) or label_patches <= ROUND_COUNT:
        raise UserError(f"active learning requires a label budget: set label_patches to {ROUND_COUNT + 1} or more")
    return label_patches - ROUND_COUNT * (label_patches // (ROUND_COUNT + 1))


class ActiveLearningHandler:
    """Each round reveals the held-out cells with the highest mean entropy, one per scan if there are enough scans.

    The rounds are evenly spaced up to `end_progress`. Each evaluates at most `max_scans` scans.
    """

    def __init__(
        self, network: nn.Module, batches: Batches, label_patches: int, end_progress: float = 0.45, max_scans: int = 48
    ) -> None:
        self.network, self.batches, self.end_progress = network, batches, end_progress
        self.patches_per_round = (label_patches - count_initial_patches(label_patches)) // ROUND_COUNT
        self.max_scan_count = max(max_scans, self.patches_per_round)
        self.revealed: list[tuple[int, int]] = []  # example index and cell index

    def attach(self, trainer: StepTrainer) -> None:
        for round_number in range(1, ROUND_COUNT + 1):
            step = 1 + int(trainer.max_steps * self.end_progress * round_number / ROUND_COUNT)
            trainer.add_event_handler(Events.ITERATION_STARTED(once=step), self._run_round, round_number)

    def _run_round(self, round_number: int) -> None:
        examples, rng = self.batches.examples, np.random.default_rng([self.batches.seed, round_number])
        indices = [index for index, e in enumerate(examples) if e.held_out_mask is not None and e.held_out_mask.any()]
        candidates = []
        for index in rng.permutation(indices)[: self.max_scan_count].tolist():
            entropies = self._compute_cell_entropies(examples[index])
            cells = sorted(entropies, key=entropies.__getitem__, reverse=True)
            candidates += [(rank, -entropies[cell], index, cell) for rank, cell in enumerate(cells)]
        self._reveal_cells([(index, cell) for *_, index, cell in sorted(candidates)[: self.patches_per_round]])

    def _compute_cell_entropies(self, example: Example) -> dict[int, float]:
        """The mean entropy of each cell with held-out pixels. The held-out labels are not read."""
        shape, mask = example.pixels.shape, example.held_out_mask
        height, width = np.rint(np.multiply(shape, example.zoom)).astype(int).tolist()
        pixels = resize_image(example.pixels, (height, width))
        image = torch.from_numpy(self.batches.grid.normalise(pixels, like=example.intensity_sample))[None, None]
        image = image.to(next(self.network.parameters()).device)
        logits = ScanInferer()(image, lambda padded_image: predict_logits(self.network, padded_image))
        entropy = functional.binary_cross_entropy_with_logits(logits, logits.sigmoid(), reduction="none").mean((0, 1))
        cells = compute_cell_indices(shape)[mask]
        sums = np.bincount(cells, cv2.resize(entropy.cpu().numpy(), shape[::-1])[mask])
        return {cell: sums[cell] / count for cell, count in enumerate(np.bincount(cells)) if count}

    def _reveal_cells(self, cells: list[tuple[int, int]]) -> None:
        for index, cell in cells:
            example = self.batches.examples[index]
            example.reveal_labels(compute_cell_indices(example.pixels.shape) == cell)
        self.revealed += cells
        self.batches.index_examples()

    def state_dict(self) -> dict[str, Any]:
        return {"revealed": self.revealed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._reveal_cells(state["revealed"])
