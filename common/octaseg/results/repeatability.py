"""repeatability.csv: the repeatability of each measurement in this study."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.record import Record
from ..core.repeats import group_repeats
from ..measure import MeasurementColumn
from ..measure.repeatability import OneWayAnova
from .analysis import round_value
from .scan_result import ScanResult

STATISTIC_NAMES = ("mean", "within_eye_sd", "cov_percent", "icc", "limit_of_agreement")
COLUMN_NAMES = ("measurement", "unit", "groups", "scans", *STATISTIC_NAMES)
METHODS_TEXT = (
    "Repeatability was estimated from scans of the same eye, visit, slab and field size, by one-way analysis of "
    "variance: the coefficient of variation is the within-eye standard deviation Sw over the mean, the intraclass "
    "correlation is ICC(1,1), and the 95% limits of agreement are ±1.96 √2 Sw. Flagged scans were included; "
    "identical files counted once."
)


class RepeatabilityTable:
    def __init__(
        self,
        records: Sequence[Record],
        load_result: Callable[[Record], ScanResult],
        columns: Sequence[MeasurementColumn],
    ) -> None:
        primary_names = {column.base_name for column in columns if column.is_primary}
        columns = [column for column in columns if column.base_name in primary_names]
        self.group_indices: dict[str, int] = {}  # by output stem
        group_values: list[np.ndarray] = []  # [scan, column] for each group
        records_by_eye = defaultdict(list)
        for record in (record for record in records if record.eye_id and not record.exclude):
            records_by_eye[record.manifest, record.eye_id].append(record)
        for candidates in (candidates for candidates in records_by_eye.values() if len(candidates) > 1):
            for group in _group_distinct_scans(map(load_result, candidates)):
                self.group_indices |= dict.fromkeys(group, len(group_values))
                group_values.append(np.array([[scan.get(c.name) for c in columns] for scan in group.values()], float))
        self.rows: list[dict[str, Any]] = []
        if not group_values:
            return
        indices = np.repeat(np.arange(len(group_values)), list(map(len, group_values)))
        for column, values in zip(columns, np.concatenate(group_values).T, strict=True):
            anova = OneWayAnova(values, indices)
            if (sd := anova.compute_sd()) is not None:
                cov = anova.compute_cov()
                metrics = (anova.values.mean(), sd, cov and 100 * cov, anova.compute_icc(), anova.compute_limit())
                cells = (column.name, column.unit, len(anova.sizes), len(anova.values), *map(round_value, metrics))
                self.rows.append(dict(zip(COLUMN_NAMES, cells, strict=True)))


def _group_distinct_scans(results: Iterable[ScanResult]) -> Iterator[dict[str, dict[str, float | None]]]:
    """Each group's values by output stem, without duplicate files, and with the metadata of the headers."""
    records, values, scan_digests = [], {}, set()
    for result in results:
        if result.state and result.is_included and result.state.inputs.scan_digest not in scan_digests:
            scan_digests.add(result.state.inputs.scan_digest)
            values[result.record.output_stem] = result.values
            records.append(replace(result.record, fov_mm=result.fov_mm))
    return ({record.output_stem: values[record.output_stem] for record in group} for group in group_repeats(records))
