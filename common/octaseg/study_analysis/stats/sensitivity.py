"""The group comparison repeated with vessel masks from Otsu's threshold."""

from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from ...classical.thresholds import otsu
from ...core.errors import UserError
from ...core.targets import VESSEL
from ...measure import describe_columns
from ...results.study import Study
from ...statistics.comparison import COMPARISON_COLUMNS, STRATUM_COLUMNS, Row
from ...statistics.groups import GroupComparison, GroupDesign, compare_groups
from ...statistics.scans import ScanRow
from ..loaded_scan import LoadedScan

SENSITIVITY_COLUMNS = (*COMPARISON_COLUMNS, "model_difference", "model_p_adjusted", "same_conclusion")


def compare_otsu_masks(study: Study, rows: Sequence[ScanRow], design: GroupDesign, main: GroupComparison) -> list[Row]:
    """The measurements that depend on the vessel mask, with the same scans, gradable areas, FAZ and large vessels."""
    other_targets = [target for target in study.settings.targets if target != VESSEL]
    unaffected_names = {column.name for column in describe_columns(other_targets)}
    if not (measurements := [name for name in main.measurements if name not in unaffected_names]):
        raise UserError("--otsu needs a measurement of the vessel mask, but this comparison has none")
    otsu_rows = []
    for row, result in zip(tqdm(rows, desc="Otsu masks", unit="scan", disable=None), study.scans, strict=True):
        if not row.exclusion:
            scan = LoadedScan(study, result)
            row = replace(row, values=scan.measure(masks={VESSEL: otsu(scan.source.pixels, valid=scan.region) > 0}))
        otsu_rows.append(row)
    model_rows = {_get_key(row): row for row in main.comparisons}
    comparisons = compare_groups(otsu_rows, replace(design, measurements=measurements)).comparisons
    for comparison in comparisons:
        model_row = model_rows[_get_key(comparison)]
        comparison |= {f"model_{name}": model_row.get(name) for name in ("difference", "p_adjusted")}
        if "p_value" in comparison and "p_value" in model_row:
            comparison["same_conclusion"] = str(_get_conclusion(comparison) == _get_conclusion(model_row)).lower()
    return comparisons


def _get_key(row: Row) -> tuple[str, ...]:
    return tuple(row[name] for name in ("measurement", "group", *STRATUM_COLUMNS))


def _get_conclusion(row: Row) -> int:
    """1 or -1 if the interval lies above or below 0; otherwise 0. Adjusted p-values have different families."""
    return int(row["ci_low"] > 0) - int(row["ci_high"] < 0)
