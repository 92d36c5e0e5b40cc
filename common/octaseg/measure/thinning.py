"""Bit-parallel thinning, with 64 pixels in each word."""

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask

_ONE_BIT, _HIGHEST_BIT = np.uint64(1), np.uint64(63)


def thin_mask(mask: Mask, *, max_iterations: int) -> Mask | None:
    """The one-pixel-wide skeleton with the topology of `mask`, or None if `max_iterations` do not reach convergence.

    Guo and Hall (1989), algorithm A1. The result equals that of the much slower `skimage.morphology.thin`.
    """
    row_count, column_count = mask.shape
    words_per_row = column_count // 64 + 1  # at least one padding bit separates consecutive rows
    padded_mask = np.zeros((row_count + 2, 64 * words_per_row), bool)
    padded_mask[1:-1, :column_count] = mask
    words = np.packbits(padded_mask, bitorder="little").view("<u8")
    previous_pass_changed = True
    for pass_index in range(2 * max_iterations):
        changed = _delete_border_pixels(words, words_per_row, is_rotated=pass_index % 2 == 1)
        if not (changed or previous_pass_changed):
            bits = np.unpackbits(words.view(np.uint8), bitorder="little")
            return bits.view(bool).reshape(padded_mask.shape)[1:-1, :column_count]
        previous_pass_changed = changed
    return None


def _delete_border_pixels(words: NDArray[np.uint64], words_per_row: int, *, is_rotated: bool) -> bool:
    """Run one sub-iteration in place, rotated by 180° if `is_rotated`, and return whether it deleted any pixel."""
    east, west = words >> _ONE_BIT, words << _ONE_BIT
    east[:-1] |= words[1:] << _HIGHEST_BIT
    west[1:] |= words[:-1] >> _HIGHEST_BIT
    above, row, below = np.s_[: -2 * words_per_row, words_per_row:-words_per_row, 2 * words_per_row :]
    neighbours = [east[row], east[above], words[above], west[above], west[row], west[below], words[below], east[below]]
    e, ne, n, nw, w, sw, s, se = neighbours[4:] + neighbours[:4] if is_rotated else neighbours

    # The paper's conditions G3, G1 and G2, each simplified on the assumption that the preceding ones hold.
    arc_1, arc_2, arc_3, arc_4 = ne | n, (nw | w) & ~n, (sw | s) & ~w, se & ~s
    is_opposite_border = (arc_1 | ~se) & e
    has_several_arcs = (arc_1 & arc_2) | (arc_3 & arc_4) | ((arc_1 | arc_2) & (arc_3 | arc_4))
    is_not_endpoint = (w & (n | s)) | (nw & (ne | sw)) | (s & e) | (sw & se)
    is_enclosed = ne & n & w & s & se
    deleted = words[row] & is_not_endpoint & ~(is_opposite_border | has_several_arcs | is_enclosed)
    words[row] ^= deleted
    return bool(np.count_nonzero(deleted))
