"""The anatomy of a simulated eye, rasterised at a higher resolution than any scan of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Mask, Masks, Pixels
from ..core.errors import UserError
from ..core.targets import FAZ, LARGE_VESSEL, VESSEL
from .canvas import PIXEL_SIZE_MM, Canvas, blur_layer, generate_speckle
from .geometry import FazOutline, Points, Segments, Values, generate_faz_outline, sample_scalar_field, split_coordinates
from .trees import LARGE_VESSEL_WIDTH_MM, generate_trees

MAX_FOV_MM = 8.0  # a wider field would include the optic disc, which is not simulated
MARGIN_FRACTION = 0.09  # of the field, on each side, for eye motion between repeats


@dataclass(frozen=True, kw_only=True)
class Eye:
    fov_mm: float
    laterality: str
    capillary_loss: float
    canvas: Canvas
    coverage: dict[str, Pixels]  # by target, the covered fraction of each canvas pixel
    large_vessel_flow: Pixels
    capillary_flow: Pixels
    deep_flow: Pixels  # signal from the deeper plexuses; never labelled

    def build_grid(self, size: int) -> Points:
        """The pixel centres of a scan without eye motion."""
        if size < 8:
            raise UserError(f"size must be at least 8 pixels, not {size}")
        axis = ((np.arange(size) + 0.5) / size - 0.5) * self.fov_mm
        return self.canvas.centre + axis + 1j * axis[:, None]

    def labels(self, size: int) -> Masks:
        return self.sample_labels(self.build_grid(size))

    def sample_labels(self, grid: Points) -> Masks:
        sigma_mm = 0.15 * self.fov_mm / len(grid)  # a wider kernel would erase isolated capillaries on a coarse grid
        masks = {name: self.canvas.sample_layer(layer, grid, sigma_mm) > 0.5 for name, layer in self.coverage.items()}
        masks[VESSEL] |= masks[LARGE_VESSEL]
        masks[FAZ] &= ~masks[VESSEL]
        return masks


def simulate_eye(seed: int, *, fov_mm: float = 3.0, capillary_loss: float = 0.0) -> Eye:
    """`capillary_loss` is the fraction of the field's capillary length to remove; it changes no other structure."""
    from .capillaries import generate_capillaries  # lazy, because importing SciPy is slow

    if not 0.5 <= fov_mm <= MAX_FOV_MM:
        raise UserError(f"fov_mm must be from 0.5 to {MAX_FOV_MM:g} in the simulator, not {fov_mm}")
    if not 0 <= capillary_loss <= 1:
        raise UserError(f"capillary_loss must be a fraction from 0 to 1, not {capillary_loss}")
    rng = np.random.default_rng(seed)
    nasal_sign = int(rng.choice([-1, 1]))
    faz = generate_faz_outline(rng)
    canvas = Canvas(complex(*rng.uniform(-0.04, 0.04, 2) * fov_mm), fov_mm * (0.5 + MARGIN_FRACTION))
    trees, is_artery = generate_trees(rng, canvas, faz, nasal_sign)
    is_large = trees.width_mm >= LARGE_VESSEL_WIDTH_MM
    capillaries = generate_capillaries(rng, canvas, faz, trees, is_artery) + trees[~is_large]
    in_field = np.abs(split_coordinates(capillaries.midpoint - canvas.centre)).max(axis=1) < fov_mm / 2
    is_lost = select_lost_segments(rng, faz, capillaries.midpoint, capillaries.length_mm * in_field, capillary_loss)

    large_coverage, large_vessel_flow = canvas.rasterise_segments(trees[is_large])
    capillary_coverage, capillary_flow = canvas.rasterise_segments(capillaries[~is_lost] + faz.generate_ring(rng))
    vessel_coverage = np.maximum(large_coverage, capillary_coverage)
    faz_interior = canvas.fill_polygon(faz.points)
    deep_flow = generate_deep_flow(rng, canvas, faz, capillaries, is_lost)
    return Eye(
        fov_mm=fov_mm,
        laterality="OD" if nasal_sign == 1 else "OS",
        capillary_loss=capillary_loss,
        canvas=canvas,
        coverage={VESSEL: vessel_coverage, LARGE_VESSEL: large_coverage, FAZ: faz_interior * (1 - vessel_coverage)},
        large_vessel_flow=large_vessel_flow,
        capillary_flow=capillary_flow * (1 - large_coverage),
        deep_flow=deep_flow * (1 - faz_interior) * (1 - large_coverage),
    )


def select_lost_segments(
    rng: np.random.Generator, faz: FazOutline, midpoints: Points, lengths: Values, fraction: float
) -> Mask:
    """Contiguous patches with `fraction` of the total length. The FAZ boundary ranks last, so it stays defined."""
    scores = sample_scalar_field(rng, midpoints, rng.uniform(1.2, 2.6), wave_count=14)
    scores = scores + 0.25 * sample_scalar_field(rng, midpoints, 0.4)
    order = np.argsort(scores + 6 * np.exp(-np.maximum(faz.compute_signed_distance(midpoints), 0) / 0.08))
    is_lost = np.empty(order.size, bool)
    is_lost[order] = np.cumsum(lengths[order]) <= fraction * lengths.sum()
    return is_lost & (fraction > 0)


def generate_deep_flow(
    rng: np.random.Generator, canvas: Canvas, faz: FazOutline, capillaries: Segments, is_lost: Mask
) -> Pixels:
    """A fine texture of about 1 under intact capillaries, attenuated near the FAZ and under lost segments."""
    bin_edges = np.linspace(0, canvas.size, canvas.size // 4 + 1)
    x, y = canvas.convert_to_pixels(capillaries.midpoint).T
    weights = capillaries.length_mm * np.where(is_lost, rng.uniform(0, 0.35), 1)
    weights *= 1 - 0.7 * np.exp(-faz.compute_signed_distance(capillaries.midpoint) / rng.uniform(0.02, 0.16))
    length_mm = np.histogram2d(y, x, (bin_edges, bin_edges), weights=weights)[0].astype(np.float32)
    length_density = blur_layer(length_mm, 2.5) / (4 * PIXEL_SIZE_MM) ** 2
    perfusion = cv2.resize(np.tanh(length_density / 13), (canvas.size, canvas.size))
    return perfusion * np.exp(0.24 * generate_speckle(rng, canvas.size, 0.009 / PIXEL_SIZE_MM))
