"""Registration quality and speed on real repeats, the correlation of unrelated scans, and the error on known warps."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np
from data_sets import read_data_set
from scipy.ndimage import gaussian_filter

from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.io.reader import read_scan
from octaseg.registration import MIN_CORRELATION, Pair, Registration, register, register_repeats
from octaseg.registration.fields import build_coordinate_grid, is_in_bounds, sample_array
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

IMAGE_SIZE, SIMULATED_EYE_COUNT, UNRELATED_PAIR_COUNT = 304, 4, 40


def format_distribution(values: Sequence[float]) -> str:
    low, median, high = np.percentile(values, [5, 50, 95])
    return f"median {median:.3f} (5% {low:.3f}, 95% {high:.3f}, from {min(values):.3f} to {max(values):.3f})"


def compute_independent_correlation(pair: Pair) -> float:
    """A separate implementation of the package's score, with cubic interpolation, which suppresses less noise."""

    def apply_band_pass(pixels: np.ndarray) -> np.ndarray:
        band = gaussian_filter(pixels, 0.7) - gaussian_filter(pixels, 5.8)
        return band / np.sqrt(gaussian_filter(band**2, 5.8) + 1e-8)

    warped = sample_array(read_scan(pair.moving).pixels, pair.registration.source, cv2.INTER_CUBIC)
    overlap = pair.registration.overlap
    return np.corrcoef(apply_band_pass(read_scan(pair.fixed).pixels)[overlap], apply_band_pass(warped)[overlap])[0, 1]


def compute_min_jacobian(registration: Registration) -> float:
    """The smallest Jacobian determinant in the overlap; a value of 0 or less indicates folding."""
    (dx_drow, dx_dcolumn), (dy_drow, dy_dcolumn) = map(np.gradient, registration.source.transpose(2, 0, 1))
    return (dx_dcolumn * dy_drow - dx_drow * dy_dcolumn)[registration.overlap].min()


def compute_transitivity_errors(groups: Sequence[Sequence[Record]], pairs: Sequence[Pair]) -> Iterator[float]:
    """For the first three scans of each eye, the median distance in pixels between the warps A→B→C and A→C."""
    registrations = {(pair.fixed.image, pair.moving.image): pair.registration for pair in pairs}
    for group in groups:
        keys = [(fixed.image, moving.image) for fixed, moving in combinations(group[:3], 2)]
        if len(keys) == 3 and all(key in registrations for key in keys):
            a_to_b, a_to_c, b_to_c = (registrations[key] for key in keys)
            distances = np.linalg.norm(a_to_b.warp(b_to_c.source) - a_to_c.source, axis=2)
            yield np.median(distances[a_to_b.warp(b_to_c.overlap) & a_to_c.overlap])


def report_real_repeats(name: str, records: list[Record], cache_directory: Path | None) -> None:
    start_time = time.process_time()
    result = register_repeats(records, cache_dir=cache_directory)
    pairs = result.pairs + result.dropped
    print(f"{name}: {result.summary()}")
    print(f"  {(time.process_time() - start_time) / len(pairs):.3f} s per pair, including reading (invalid if cached)")
    correlations = [pair.registration.correlation for pair in pairs]
    print(f"  correlation of all {len(pairs)} pairs: {format_distribution(correlations)}")
    print(f"  independent correlation: {format_distribution(list(map(compute_independent_correlation, pairs)))}")
    for split in sorted({pair.fixed.split for pair in pairs}):
        correlations = [pair.registration.correlation for pair in pairs if pair.fixed.split == split]
        print(f"  {split}, {len(correlations)} pairs: median {np.median(correlations):.3f}")
    print(f"  mean overlap {np.mean([pair.registration.overlap.mean() for pair in pairs]):.1%}")
    print(f"  minimum Jacobian: {format_distribution([compute_min_jacobian(pair.registration) for pair in pairs])}")
    groups = group_repeats(records)
    if errors := list(compute_transitivity_errors(groups, pairs)):
        print(f"  transitivity error in px, {len(errors)} eyes: {format_distribution(errors)}")
    unrelated_pairs = sorted(
        (register(read_scan(fixed).pixels, read_scan(moving).pixels).correlation, fixed.eye_id, moving.eye_id)
        for fixed, moving in pairwise(group[0] for group in groups[: UNRELATED_PAIR_COUNT + 1])
    )
    correlations = [correlation for correlation, *_ in unrelated_pairs]
    print(f"  {len(unrelated_pairs)} pairs of different eyes: {format_distribution(correlations)}")
    # The eye IDs of these data sets were inferred, so a high correlation may indicate one eye with two IDs.
    for correlation, *eye_ids in unrelated_pairs[-2:]:
        print(f"    {' and '.join(eye_ids)}: {correlation:.3f}, against a threshold of {MIN_CORRELATION}")


def report_known_warps() -> None:
    rng, grid = np.random.default_rng(0), build_coordinate_grid((IMAGE_SIZE, IMAGE_SIZE))
    errors: dict[str, list[float]] = {scanner: [] for scanner in SCANNERS}
    for seed in range(100, 100 + SIMULATED_EYE_COUNT):
        eye = simulate_eye(seed)
        for scanner in SCANNERS:
            first, second = (scan_eye(eye, scanner=scanner, seed=2 * seed + repeat).pixels for repeat in (0, 1))
            matrix = cv2.getRotationMatrix2D((IMAGE_SIZE / 2,) * 2, rng.uniform(-6, 6), rng.uniform(0.96, 1.04))
            matrix[:, 2] += rng.uniform(-30, 30, 2)
            phase = 2 * np.pi * (grid / IMAGE_SIZE + rng.random(2))
            expected = cv2.transform(grid, matrix) + 2.5 * np.sin(1.3 * phase[..., ::-1]) + 1.5 * np.sin(phase)
            registration = register(sample_array(first, expected.astype(np.float32), cv2.INTER_CUBIC), second)
            distances = np.linalg.norm(registration.source - expected, axis=2)
            errors[scanner].append(distances[is_in_bounds(expected, second.shape)].mean())
    for scanner, values in errors.items():
        print(f"simulated, {scanner}: mean error {np.mean(values):.2f} px, max of {len(values)} {max(values):.2f} px")


def report_first_pair(records: Sequence[Record]) -> None:
    script = """
import sys
from octaseg.io.reader import read_scan
from octaseg.registration import register
register(*(read_scan(path).pixels for path in sys.argv[1:]))
"""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", script, *(record.image for record in records)], check=True)
    print(f"first pair in a new process, with start-up and reading: {time.perf_counter() - start_time:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--cache_dir", type=Path, help="the cache directory for registered pairs")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    report_first_pair(group_repeats(read_data_set(args.data, "rossa"))[0][:2])
    for name in ("octa25k", "rossa"):
        report_real_repeats(name, read_data_set(args.data, name), args.cache_dir)
    report_known_warps()


if __name__ == "__main__":
    main()
