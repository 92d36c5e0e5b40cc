"""The three registration stages. Each estimates a displacement field on the grid of the fixed image."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Pixels
from .fields import build_coordinate_grid, compose_fields, downsample_array, get_extent, resize_field, warp_image
from .similarity import Band, apply_band_pass

KERNEL_RADIUS_SIGMAS = 2.5


@dataclass(frozen=True)
class GlobalSearch:
    """A grid search over translation, rotation and scale, which needs no initial estimate."""

    band: Band = (1.5, 8.0)
    max_shift_fraction: float = 1 / 3  # of the shorter side
    angles_degrees: tuple[float, ...] = (0, -2, 2, -4, 4, -6, 6, -8, 8, -10, 10)
    scales: tuple[float, ...] = (1, 0.97, 1.03, 0.94, 1.06)

    def estimate_displacement(self, fixed: Pixels, moving: Pixels) -> Pixels:
        target, source = (downsample_array(apply_band_pass(image, self.band), 2) for image in (fixed, moving))
        height, width = target.shape
        margin = int(self.max_shift_fraction * min(height, width))
        padded_target = np.pad(target, margin)
        centre = (get_extent(target.shape) - 1) / 2

        def fit_translation(angle: float, scale: float) -> tuple[float, np.ndarray]:
            matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, scale)
            rotated = cv2.warpAffine(source, matrix, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            # Unnormalised cross-correlation, because a small overlap can have a spuriously high normalised score.
            _, score, _, location = cv2.minMaxLoc(cv2.matchTemplate(padded_target, rotated, cv2.TM_CCORR))
            matrix[:, 2] += matrix[:, :2] @ (margin - np.array(location))
            return score, matrix

        best_angle = max(self.angles_degrees, key=lambda angle: fit_translation(angle, 1)[0])
        candidates = [fit_translation(best_angle + offset, scale) for scale in self.scales for offset in (0, -1, 1)]
        _, matrix = max(candidates, key=lambda candidate: candidate[0])
        grid = build_coordinate_grid(target.shape)
        return resize_field(np.asarray(cv2.transform(grid, matrix), np.float32) - grid, fixed.shape)


@dataclass(frozen=True)
class StripSearch:
    """A translation for each strip of rows, since saccades exceed the capture range of the deformable stage."""

    band: Band = (1.0, 6.0)
    strip_height: int = 4  # in pixels at half resolution, as is max_shift
    max_shift: int = 16
    jump_cost: float = 0.06  # correlation penalty per pixel of shift between adjacent strips

    def estimate_update(self, fixed: Pixels, moving: Pixels, displacement: Pixels) -> tuple[Pixels, float]:
        """The field to compose with `displacement`, and its mean correlation minus the penalty."""
        target = downsample_array(apply_band_pass(fixed, self.band), 2)
        warped, _ = warp_image(apply_band_pass(moving, self.band), displacement)
        source = np.pad(downsample_array(warped, 2), self.max_shift)
        height, width = target.shape
        search_height = self.strip_height + 2 * self.max_shift
        scores = [
            cv2.matchTemplate(source[top : top + search_height], target[top : top + self.strip_height], cv2.TM_CCORR)
            for top in range(0, height, self.strip_height)
        ]
        offsets = np.arange(2 * self.max_shift + 1, dtype=np.float32)
        jumps = np.abs(offsets[:, None] - offsets)
        cost_x = self.jump_cost * jumps
        cost_y = np.where(jumps <= self.strip_height / 2, cost_x, np.inf)  # a larger jump would fold the field
        path, total_score = _find_viterbi_path(np.array(scores) / (self.strip_height * width), cost_x, cost_y)
        shifts = np.repeat(np.array(path, np.float32) - self.max_shift, self.strip_height, axis=0)[:height, None]
        smoothed = cv2.GaussianBlur(shifts, (1, 0), 0, sigmaY=self.strip_height / 2, borderType=cv2.BORDER_REPLICATE)
        return resize_field(np.repeat(smoothed, width, axis=1).astype(np.float32), fixed.shape), total_score / len(path)


def _find_viterbi_path(scores: Pixels, cost_x: Pixels, cost_y: Pixels) -> tuple[list[tuple[int, int]], float]:
    """The (x, y) for each strip that maximises the sum of `scores[strip, y, x]` minus transition costs; and the sum."""
    totals = [scores[0]]
    for strip_scores in scores[1:]:
        best_over_x = (totals[-1][:, None, :] - cost_x).max(axis=2)
        totals.append(strip_scores + (best_over_x[None] - cost_y[:, :, None]).max(axis=1))
    path: list[tuple[int, int]] = []
    transition_cost = np.zeros_like(cost_x)
    for total in reversed(totals):
        y, x = divmod(int((total - transition_cost).argmax()), len(total))
        path.append((x, y))
        transition_cost = cost_y[y, :, None] + cost_x[x]
    return path[::-1], float(totals[-1].max())


@dataclass(frozen=True, kw_only=True)
class DemonsLevel:
    """One pyramid level of compositive demons with symmetric forces (Vercauteren et al., NeuroImage 45, 2009)."""

    downsampling: int
    band: Band
    iteration_count: int
    smoothing_sigma: tuple[float, float]  # of the field in (x, y), in downsampled pixels

    def estimate_update(self, fixed: Pixels, moving: Pixels, displacement: Pixels) -> Pixels:
        warped, in_bounds = warp_image(apply_band_pass(moving, self.band), displacement)
        target = downsample_array(apply_band_pass(fixed, self.band) * in_bounds, self.downsampling)
        source = downsample_array(warped, self.downsampling)
        field = np.zeros((*target.shape, 2), np.float32)
        for _ in range(self.iteration_count):
            field = self._smooth_field(compose_fields(field, _compute_demons_step(target, source, field)))
        return resize_field(field, fixed.shape)

    def _smooth_field(self, field: Pixels) -> Pixels:
        sigma_x, sigma_y = self.smoothing_sigma
        kernel_size = 2 * round(KERNEL_RADIUS_SIGMAS * sigma_x) + 1, 2 * round(KERNEL_RADIUS_SIGMAS * sigma_y) + 1
        smoothed = cv2.GaussianBlur(field, kernel_size, sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_REPLICATE)
        return np.asarray(smoothed, np.float32)


def _compute_demons_step(target: Pixels, source: Pixels, field: Pixels) -> Pixels:
    """A Gauss-Newton step for each pixel, damped by its residual so that no step exceeds one pixel."""
    warped, in_bounds = warp_image(source, field)
    warped = np.where(in_bounds, warped, target)
    residual, total = target - warped, target + warped
    gradient_x, gradient_y = (
        cv2.Sobel(total, cv2.CV_32F, *order, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    gain = 2 * residual / (gradient_x**2 + gradient_y**2 + residual**2 + 1e-9)
    return np.asarray(cv2.merge([gain * gradient_x, gain * gradient_y]), np.float32)
