"""The capillary bed: a mesh that drains into the vessel trees."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree, Voronoi

from ..core.arrays import Mask
from .canvas import Canvas
from .geometry import (
    FazOutline,
    Points,
    Segments,
    Values,
    generate_jittered_grid,
    sample_scalar_field,
    sample_vector_field,
    split_coordinates,
)

Indices = NDArray[np.intp]


def generate_capillaries(
    rng: np.random.Generator, canvas: Canvas, faz: FazOutline, trees: Segments, is_artery: Mask
) -> Segments:
    """Prune a Voronoi mesh to elongated loops, and smooth it along the paths with the highest flow."""
    cell_size_mm = rng.uniform(0.054, 0.065)
    nodes, edges = _generate_mesh(rng, canvas, faz, cell_size_mm)
    start, end = nodes[edges.T]
    faz_proximity = np.exp(-faz.compute_signed_distance(start) / 0.2)
    # The preferred orientation is tangential near the FAZ and random elsewhere.
    tangential_field = -np.exp(2j * np.angle(start)) * (0.5 + 5 * faz_proximity)
    orientation = np.angle(tangential_field + sample_vector_field(rng, start, 0.9)) / 2
    misalignment = np.sin(np.angle(end - start) - orientation) ** 2
    tree_distance, nearest_segment = KDTree(split_coordinates(trees.midpoint)).query(split_coordinates(nodes))
    is_on_ring = faz.compute_signed_distance(nodes) < 1e-6
    sinks = np.flatnonzero((tree_distance < 0.02) | is_on_ring & (rng.random(nodes.size) < 0.2))
    costs = (np.abs(end - start) + 1e-4) * (0.3 + misalignment) * rng.uniform(0.5, 1.5, len(edges))
    parents, node_flow = _accumulate_flow(edges, costs, sinks, nodes.size)

    is_on_path = (parents[edges[:, 0]] == edges[:, 1]) | (parents[edges[:, 1]] == edges[:, 0])
    edge_flow = np.where(is_on_path, node_flow[edges].min(axis=1), 1)
    # Arteries oxygenate the adjacent tissue, which therefore has few capillaries.
    tree_width = trees.width_mm[nearest_segment]
    is_periarterial = is_artery[nearest_segment] & (tree_distance < 1.25 * tree_width) & (tree_width > 0.028)
    drop_probability = misalignment * np.where(is_on_path, 0.25 + 0.6 * faz_proximity, 0.75 + 0.8 * faz_proximity)
    drop_probability = np.where(is_periarterial[edges].any(axis=1), 0.8, drop_probability)
    is_kept = (edge_flow > 3) | (rng.random(len(edges)) > drop_probability)
    edges, edge_flow = edges[is_kept], edge_flow[is_kept]

    nodes = _smooth_mesh(nodes, edges, edge_flow, is_fixed=is_on_ring)
    log_flow = np.log(np.minimum(edge_flow, 12)) + rng.normal(0, 0.6, len(edges))
    width = cell_size_mm * rng.uniform(0.25, 0.27) + 0.0011 * log_flow
    brightness = 0.33 * np.exp(0.15 * log_flow + 0.08 * sample_scalar_field(rng, nodes[edges[:, 0]], 0.6))
    # Each edge is subdivided into three segments, so that it can curve.
    paths = np.linspace(nodes[edges[:, 0]], nodes[edges[:, 1]], 4, axis=1, dtype=np.complex128)
    paths = paths + 0.0032 * sample_vector_field(rng, paths, 0.085) + 0.006 * sample_vector_field(rng, paths, 0.22)
    paths = faz.project_interior_points(paths)
    return Segments(paths[:, :-1].ravel(), paths[:, 1:].ravel(), np.repeat(width, 3), np.repeat(brightness, 3))


def _generate_mesh(
    rng: np.random.Generator, canvas: Canvas, faz: FazOutline, cell_size_mm: float
) -> tuple[Points, Indices]:
    half_width_mm = canvas.half_width_mm + 0.1
    sites = generate_jittered_grid(rng, canvas.centre, half_width_mm, cell_size_mm)
    sites = sites[rng.random(sites.size) > 0.4 * np.exp(-np.abs(faz.compute_signed_distance(sites)) / 0.2)]
    diagram = Voronoi(split_coordinates(sites))
    nodes = diagram.vertices @ np.array([1, 1j])
    edges = np.array(diagram.ridge_vertices)
    edges = edges[(edges >= 0).all(axis=1)]
    in_bounds = np.abs(split_coordinates(nodes - canvas.centre)).max(axis=1) < half_width_mm
    edges = edges[in_bounds[edges].all(axis=1) & (faz.compute_signed_distance(nodes)[edges] > 0.02).any(axis=1)]
    return faz.project_interior_points(nodes), edges


def _accumulate_flow(edges: Indices, costs: Values, sinks: Indices, node_count: int) -> tuple[Indices, Values]:
    """Each node's parent in the shortest-path forest rooted at `sinks`, and the size of its subtree."""
    graph = coo_matrix((costs, tuple(edges.T.astype(np.int32))), shape=(node_count, node_count)).tocsr()
    _, parents, _ = dijkstra(graph, directed=False, indices=sinks, return_predecessors=True, min_only=True)
    flow = np.zeros(node_count)
    ancestors = np.arange(node_count)
    while ancestors.size:
        flow += np.bincount(ancestors, minlength=node_count)
        ancestors = parents[ancestors]
        ancestors = ancestors[ancestors >= 0]
    return parents, flow


def _smooth_mesh(nodes: Points, edges: Indices, weights: Values, *, is_fixed: Mask) -> Points:
    """Two iterations of weighted Laplacian smoothing. Leaf nodes do not move."""
    adjacency = coo_matrix((weights, tuple(edges.T)), shape=(nodes.size, nodes.size)).tocsr()
    adjacency = adjacency + adjacency.T
    total_weight = np.maximum(adjacency @ np.ones(nodes.size), 1)
    is_movable = ~is_fixed & (np.bincount(edges.ravel(), minlength=nodes.size) > 1)
    for _ in range(2):
        nodes = np.where(is_movable, 0.55 * nodes + 0.45 * (adjacency @ nodes) / total_weight, nodes)
    return nodes
