"""The reproducibility test of the ACRROSS paper: agreement between the masks of registered repeats."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Mask, Masks
from ..core.record import Record
from ..core.repeats import group_repeats
from ..io.table_writer import write_table
from ..metrics.agreement import repeat_agreement
from ..registration import Pair, register_repeats

PAIR_METRICS = ("dice", "kappa", "density")
PAIR_COLUMNS = ("image", "repeat", "patient_id", "eye_id", "scanners", "target", *PAIR_METRICS)
SUMMARY_COLUMNS = ("target", "scanners", "metric", "mean", "sd", "pairs")


class Reproducibility:
    """Also reports `density`, the marked fraction of the scans, because over-segmented masks agree well."""

    def __init__(self, records: Sequence[Record], *, pair_cache: Path | None) -> None:
        self.pair_cache = pair_cache
        self._records_by_stem = {record.output_stem: record for group in group_repeats(records) for record in group}
        self._packed_masks: dict[str, tuple[tuple[int, ...], dict[str, np.ndarray]]] = {}

    def add_masks(self, record: Record, masks: Masks, valid: Mask | None) -> None:
        if record.output_stem in self._records_by_stem:
            shape = next(iter(masks.values())).shape
            layers = {**masks, "valid": np.ones(shape, bool) if valid is None else valid}
            self._packed_masks[record.output_stem] = shape, {name: np.packbits(mask) for name, mask in layers.items()}

    def write_tables(self, output_directory: Path) -> None:
        records = [record for stem, record in self._records_by_stem.items() if stem in self._packed_masks]
        if not group_repeats(records):
            return
        repeats = register_repeats(records, cache_dir=self.pair_cache)
        rows = [row for pair in repeats.pairs for row in self._score_pair(pair)]
        summary = _summarise_pairs(rows)
        write_table(rows, output_directory / "repeats.csv", columns=PAIR_COLUMNS)
        write_table(summary, output_directory / "reproducibility.csv", columns=SUMMARY_COLUMNS)
        template = "{target:>12} {metric:<8} {mean:.3f} ± {sd:.3f} ({pairs} pairs, {scanners} scanners)"
        print(f"{repeats.summary()}.", *(template.format(**row) for row in summary), sep="\n", file=sys.stderr)

    def _score_pair(self, pair: Pair) -> list[dict[str, Any]]:
        fixed_masks, moving_masks = self._unpack_masks(pair.fixed), self._unpack_masks(pair.moving)
        valid_masks = {"fixed_valid": fixed_masks.pop("valid"), "moving_valid": moving_masks.pop("valid")}
        identifiers = {
            "image": pair.fixed.name,
            "repeat": pair.moving.name,
            "patient_id": pair.fixed.patient_id,
            "eye_id": pair.fixed.eye_id,
            "scanners": _compare_scanners(pair.fixed.scanner, pair.moving.scanner),
        }
        return [
            identifiers
            | {"target": target, "density": (mask.mean() + moving_masks[target].mean()) / 2}
            | repeat_agreement(pair.registration, mask, moving_masks[target], **valid_masks)
            for target, mask in fixed_masks.items()
        ]

    def _unpack_masks(self, record: Record) -> Masks:
        shape, layers = self._packed_masks[record.output_stem]
        return {name: np.unpackbits(bits, count=np.prod(shape)).reshape(shape) > 0 for name, bits in layers.items()}


def _summarise_pairs(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Agreement is undefined for two empty masks, so each metric has its own count."""
    return [
        dict(zip(SUMMARY_COLUMNS, (*key, name, *group[name].agg(["mean", "std"]), group[name].count()), strict=True))
        for key, group in pd.DataFrame(rows, columns=PAIR_COLUMNS).groupby(["target", "scanners"])
        for name in PAIR_METRICS
    ]


def _compare_scanners(first: str, second: str) -> str:
    return "unnamed" if not (first and second) else "same" if first.casefold() == second.casefold() else "different"
