"""Compare the masks and measurements of the runtime backend with PyTorch's, on the scans of the given manifests."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from octaseg.api import load_model
from octaseg.io.manifest import read_manifests
from octaseg.measure import SECTORS, measure_masks
from octaseg.metrics.scores import compute_dice

TOLERANCE = 0.001


def measure_sample(sample):
    scan = sample["scan"]
    return measure_masks(sample["masks"], spacing_mm=scan.spacing_mm, laterality="OD", valid=scan.valid).values


def compute_relative_difference(actual, expected):
    if actual == expected:
        return 0.0
    return np.inf if actual is None or not expected else abs(actual / expected - 1)


def compare_backends(bundle, records):
    """For each scan whose masks differ: the pixel count, the lowest Dice, and each column's relative difference."""
    segmenters = [load_model(bundle, backend=name, device="cpu").segmenter for name in ("runtime", "torch")]
    for record in records:
        actual, expected = (segmenter({"image": record.image, "record": record}) for segmenter in segmenters)
        mask_pairs = [(actual["masks"][name], mask) for name, mask in expected["masks"].items()]
        if mask_pairs := [pair for pair in mask_pairs if not np.array_equal(*pair)]:
            actual_values, expected_values = measure_sample(actual), measure_sample(expected)
            yield (
                max(np.count_nonzero(np.not_equal(*pair)) for pair in mask_pairs),
                min(compute_dice(*pair) for pair in mask_pairs),
                {
                    name: compute_relative_difference(actual_values[name], value)
                    for name, value in expected_values.items()
                },
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--bundle", default="acrross")
    parser.add_argument("--stride", type=int, default=1, help="use every Nth scan")
    parser.add_argument("--scanners", nargs="+", help="assign these names in turn, to exercise per-scanner stems")
    args = parser.parse_args()
    records = read_manifests(args.manifests)[:: args.stride]
    if args.scanners:
        records = [replace(record, scanner=args.scanners[i % len(args.scanners)]) for i, record in enumerate(records)]
    mismatches = list(compare_backends(args.bundle, records))
    print(f"{len(records) - len(mismatches)} of {len(records)} scans have identical masks.")
    if not mismatches:
        return
    pixel_counts, dice_scores, differences = zip(*mismatches, strict=True)
    print(f"The others differ in at most {max(pixel_counts)} pixels of a mask, with Dice ≥ {min(dice_scores):.5f}.")
    for scope, is_sector in ("Whole-scan", False), ("Sector", True):
        maxima = [
            max((value, name) for name, value in scan.items() if name.endswith(tuple(SECTORS)) == is_sector)
            for scan in differences
        ]
        outlier_count = sum(value > TOLERANCE for value, _ in maxima)
        print("{} columns: over 0.1% in {} scans; at most {:.3%} ({}).".format(scope, outlier_count, *max(maxima)))


if __name__ == "__main__":
    main()
