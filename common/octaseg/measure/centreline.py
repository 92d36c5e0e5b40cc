"""The centrelines of a vessel mask, as a graph of edges between adjacent skeleton cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Mask
from .grid import Grid
from .settings import CELL_SIZE_UM, MeasureSettings

SMOOTHING_SIGMA_UM = 18.0  # along the centreline
SMOOTHING_PASS_COUNT = round(SMOOTHING_SIGMA_UM**2 / (2 / 3 * CELL_SIZE_UM**2))  # a 3-point mean has variance 2/3
Indices = NDArray[np.intp]
Lengths = NDArray[np.float64]
Points = NDArray[np.complex64]  # x + iy, in mm


@dataclass(frozen=True, kw_only=True)
class Centrelines:
    edge_cells: Indices  # the flat grid index of each edge
    edge_lengths_mm: Lengths
    arc_lengths_mm: Lengths  # of the branch that contains each edge
    chord_lengths_mm: Lengths  # of the same branch; 0 for a loop
    junction_cells: Indices


def trace_centrelines(skeleton: Mask, grid: Grid, settings: MeasureSettings) -> Centrelines:
    """Build the graph of `skeleton`, prune its spurs and smooth its nodes.

    Fixed weights for axial and diagonal edges have a length error of up to 5% at some angles; smoothing removes it.
    """
    rows, columns, edges = _find_edges(skeleton)
    cells = rows * skeleton.shape[1] + columns
    points = np.empty(len(cells), np.complex64)
    points.real, points.imag = columns * grid.cell_size_mm[1], rows * grid.cell_size_mm[0]

    is_spur_edge = _Graph(edges, len(cells)).find_spur_edges(points, settings.min_spur_um / 1000)
    graph = _Graph(edges.compress(~is_spur_edge, axis=0), len(cells))
    points = graph.smooth_points(points)
    edge_lengths_mm = _compute_distances(points, graph.edges)
    end_half_edges = graph.find_branch_ends()
    branch_labels = np.minimum(end_half_edges[::2], end_half_edges[1::2])
    arc_lengths_mm = np.bincount(branch_labels, edge_lengths_mm).astype(float, copy=False).take(branch_labels)
    end_nodes = graph.nodes.take(end_half_edges).reshape(-1, 2)
    is_cycle = graph.degrees.take(end_nodes[:, 0]) == 2
    junction_nodes = graph.merge_junctions(end_nodes.compress(arc_lengths_mm < settings.junction_merge_um / 1000, 0))
    return Centrelines(
        edge_cells=cells.take(graph.edges[:, 0]),
        edge_lengths_mm=edge_lengths_mm,
        arc_lengths_mm=arc_lengths_mm,
        chord_lengths_mm=_compute_distances(points, end_nodes) * ~is_cycle,
        junction_cells=cells[junction_nodes],
    )


def _find_edges(skeleton: Mask) -> tuple[Indices, Indices, Indices]:
    """The row and column of each node, and the adjacent pairs, [edge, 2], less diagonals that duplicate a corner."""
    stride = skeleton.shape[1] + 1
    padded = np.zeros((len(skeleton) + 1, stride), bool)
    padded[:-1, :-1] = skeleton
    indices = np.flatnonzero(padded)
    node_at_index = np.empty(padded.size, np.int32)
    node_at_index[indices] = np.arange(len(indices), dtype=np.int32)
    offsets = 1, stride, stride + 1, stride - 1
    east, south, south_east, south_west, west = (padded.take(indices + offset) for offset in (*offsets, -1))
    starts = [
        np.flatnonzero(has_edge) for has_edge in (east, south, south_east > (east | south), south_west > (west | south))
    ]
    end_indices = np.concatenate([indices.take(start) + offset for start, offset in zip(starts, offsets, strict=True)])
    rows = indices // stride
    return rows, indices - rows * stride, np.stack([np.concatenate(starts), node_at_index.take(end_indices)], axis=1)


def _compute_distances(points: Points, node_pairs: Indices) -> Lengths:
    point_pairs = points.take(node_pairs)
    return np.abs(point_pairs[:, 0] - point_pairs[:, 1]).astype(float)


class _Graph:
    """An undirected graph. A branch is a maximal path through nodes of degree 2.

    Edge i consists of the half-edges 2i and 2i + 1, each directed towards one of its nodes, so `h ^ 1` reverses h.
    """

    def __init__(self, edges: Indices, node_count: int) -> None:
        self.edges, self.nodes = edges, edges.ravel()
        self.degrees = np.bincount(self.nodes, minlength=node_count)
        # One scatter stores either half-edge of each degree-2 node, and their sum then gives the other.
        half_edges = np.arange(self.nodes.size)
        half_edge_at_node, half_edge_sums = np.zeros((2, node_count), np.intp)
        half_edge_at_node[self.nodes] = half_edges
        np.add.at(half_edge_sums, self.nodes, half_edges)
        self._path_nodes = np.flatnonzero(self.degrees == 2)
        first = half_edge_at_node.take(self._path_nodes)
        second = half_edge_sums.take(self._path_nodes) - first
        self._outgoing = first ^ 1, second ^ 1
        self._successors = half_edges  # the last half-edge of a branch is its own successor
        self._successors[second], self._successors[first] = self._outgoing

    def find_spur_edges(self, points: Points, max_length_mm: float) -> Mask:
        """Whether each edge is in a branch that has a node of degree 1 and is shorter than `max_length_mm`."""
        path = [np.flatnonzero((self.degrees == 1).take(self.nodes)) ^ 1]  # [step, terminal branch]
        lengths_mm, is_active = np.zeros(len(path[0])), np.ones(len(path[0]), bool)
        while is_active.any():
            lengths_mm += is_active * _compute_distances(points, self.edges.take(path[-1] >> 1, axis=0))
            path.append(self._successors.take(path[-1]))
            is_active = (path[-1] != path[-2]) & (lengths_mm < max_length_mm)
        is_spur_edge = np.zeros(len(self.edges), bool)
        is_spur_edge[np.compress(lengths_mm < max_length_mm, path, axis=1) >> 1] = True
        return is_spur_edge

    def find_branch_ends(self) -> Indices:
        """The last half-edge that is reached from each one, by pointer jumping; in a cycle, any of its half-edges."""
        is_end = (self.degrees != 2).take(self.nodes)
        pointers, previous_count = self._successors, -1
        while (resolved_count := int(np.count_nonzero(is_end.take(pointers, mode="wrap")))) > previous_count:
            pointers, previous_count = pointers.take(pointers, mode="wrap"), resolved_count
        return pointers

    def smooth_points(self, points: Points) -> Points:
        """Apply an iterated 3-point mean along each branch. Endpoints and junctions are fixed."""
        neighbours = np.stack([np.arange(len(points))] * 2)
        for neighbour_nodes, half_edges in zip(neighbours, self._outgoing, strict=True):
            neighbour_nodes[self._path_nodes] = self.nodes.take(half_edges)

        def apply_filter(values: Points) -> Points:
            for _ in range(SMOOTHING_PASS_COUNT):
                previous_values, next_values = values.take(neighbours, mode="wrap")  # faster than bounds checking
                values = values + previous_values
                values += next_values
                values.view(np.float32)[:] *= np.float32(1 / 3)
            return values

        # The filter shrinks curves. Adding the filtered residual restores their shape without the pixel staircase.
        smoothed_points = apply_filter(points)
        return smoothed_points + apply_filter(points - smoothed_points)

    def merge_junctions(self, node_pairs: Indices) -> Indices:
        """The lowest node in each cluster of junctions that `node_pairs` connect (union-find)."""
        junction_nodes = np.flatnonzero(self.degrees > 2)
        ranks = np.full(len(self.degrees), -1)
        ranks[junction_nodes] = roots = np.arange(len(junction_nodes))
        first, second = ranks.take(node_pairs).T
        is_link = (first >= 0) & (second >= 0)
        first, second = first[is_link], second[is_link]
        while not np.array_equal(first := roots[first], second := roots[second]):
            np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
            while not np.array_equal(ancestors := roots[roots], roots):
                roots = ancestors
        return junction_nodes[roots == np.arange(len(roots))]
