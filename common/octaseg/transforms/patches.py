"""Label budgets: keeping only a few cells of the labels, as the ACRROSS paper does."""

import numpy as np

from ..core.arrays import Mask
from ..core.errors import UserError

PATCH_GRID_SIZE = 8
DEFAULT_SCAN_COUNT = 4


def select_labelled_scans(label_masks: list[Mask], scan_count: int, *, seed: int) -> list[Mask]:
    """Keep the labels of `scan_count` scans: those from which `select_labelled_patches` takes its cells."""
    selected_indices = np.random.default_rng(seed).permutation(len(label_masks))[:scan_count]
    return [mask if index in selected_indices else np.zeros_like(mask) for index, mask in enumerate(label_masks)]


def select_labelled_patches(
    label_masks: list[Mask], patch_count: int, *, scans: int = DEFAULT_SCAN_COUNT, seed: int
) -> list[Mask]:
    """Restrict `label_masks` to `patch_count` cells of an 8×8 grid in total, distributed evenly over `scans` scans.

    More scans are used if those have too few labelled cells. The selection depends only on the masks and the seed.
    """
    rng = np.random.default_rng(seed)
    cells_by_scan: dict[int, list[int]] = {}
    for index in rng.permutation(len(label_masks)).tolist():
        if len(cells_by_scan) >= scans and sum(map(len, cells_by_scan.values())) >= patch_count:
            break
        mask = label_masks[index]
        cells_by_scan[index] = rng.permutation(np.unique(compute_cell_indices(mask.shape)[mask])).tolist()
    candidates = sorted(
        (rank, index, cell) for index, cells in cells_by_scan.items() for rank, cell in enumerate(cells)
    )
    if not (isinstance(patch_count, int) and 0 < patch_count <= len(candidates)):
        raise UserError(f"label_patches must be between 1 and {len(candidates)}, the number of labelled training cells")
    selected_masks = [np.zeros_like(mask) for mask in label_masks]
    for _, index, cell in candidates[:patch_count]:
        selected_masks[index] |= label_masks[index] & (compute_cell_indices(label_masks[index].shape) == cell)
    return selected_masks


def compute_cell_indices(shape: tuple[int, ...]) -> np.ndarray:
    """The index of each pixel's cell, in row-major order."""
    rows, columns = (np.arange(size) * PATCH_GRID_SIZE // size for size in shape)
    return rows[:, None] * PATCH_GRID_SIZE + columns
