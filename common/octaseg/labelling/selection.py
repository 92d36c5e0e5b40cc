"""Selection of representative scans and patches for annotation."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

import cv2
import numpy as np

from ..core.record import Record
from ..core.scan import Scan
from ..transforms.patches import PATCH_GRID_SIZE

Box = tuple[int, int, int, int]  # top, bottom, left, right


def shuffle_stratified(records: Sequence[Record], *, seed: int) -> list[Record]:
    """A random order, round-robin over scanners, in which no eye repeats until every eye has occurred."""
    records_by_scanner = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(records)).tolist():
        records_by_scanner[records[index].scanner.casefold()].append(records[index])
    first_by_eye: dict[tuple[str, str], Record] = {}
    repeats = []
    while any(records_by_scanner.values()):
        for stack in records_by_scanner.values():
            while stack:
                record = stack.pop()
                if (eye_key := (record.patient_id, record.eye_id or record.output_stem)) not in first_by_eye:
                    first_by_eye[eye_key] = record
                    break
                repeats.append(record)
    return [*first_by_eye.values(), *repeats]


def select_representative_cells(scan: Scan, cell_count: int) -> list[Box]:
    """Up to `cell_count` valid cells of the patch grid, by greedy k-medoids on brightness and texture features."""
    boxes = [box for box in _list_grid_cells(scan) if scan.valid is None or scan.valid[get_slices(box)].all()]
    if not boxes:
        return []
    field_height = scan.pixels[scan.field].shape[0]
    fine, coarse = (cv2.GaussianBlur(scan.pixels, (0, 0), field_height / divisor) for divisor in (300, 100))
    bands = scan.pixels - fine, fine - coarse, coarse  # noise, capillaries, and large vessels or the FAZ
    cells = map(get_slices, boxes)
    features = np.array([[coarse[cell].mean(), *(band[cell].std() for band in bands)] for cell in cells])
    features = (features - features.mean(0)) / (features.std(0) + 1e-9)
    distances = ((features[:, None] - features) ** 2).sum(2)
    selected_indices: list[int] = []
    medoid_distances = np.full(len(boxes), np.inf)
    for _ in range(min(cell_count, len(boxes))):
        costs = np.minimum(distances, medoid_distances).sum(1)
        costs[selected_indices] = np.inf
        selected_indices.append(int(costs.argmin()))
        medoid_distances = np.minimum(medoid_distances, distances[selected_indices[-1]])
    return [boxes[index] for index in selected_indices]


def get_slices(box: Box) -> tuple[slice, slice]:
    return slice(*box[:2]), slice(*box[2:])


def _list_grid_cells(scan: Scan) -> list[Box]:
    bounds = [axis_slice.indices(size)[:2] for axis_slice, size in zip(scan.field, scan.pixels.shape, strict=True)]
    row_edges, column_edges = (np.linspace(*span, PATCH_GRID_SIZE + 1).round().astype(int).tolist() for span in bounds)
    return [(*rows, *columns) for rows, columns in product(pairwise(row_edges), pairwise(column_edges))]
