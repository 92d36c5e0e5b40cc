"""The rows of change.csv."""

from collections.abc import Iterator, Mapping, Sequence

from ...statistics.comparison import Row
from ...statistics.scans import Protocol, ScanRow
from .limits import SourcedLimit
from .scan_pair import ScanPair

COLUMNS = (
    *("eye_id", "baseline_image", "followup_image", "measurement", "baseline", "followup", "change", "limit"),
    *("exceeds_limit", "limit_source", "patient_id", "laterality", "baseline_visit", "followup_visit", "fov_mm"),
    *("slab", "correlation", "common_fraction", "map", "message"),
)


def describe_pair(baseline: ScanRow, followup: ScanRow, protocol: Protocol) -> Row:
    """The cells that all rows of a pair share."""
    row = {name: baseline.get_cell(name) or followup.get_cell(name) for name in ("eye_id", "patient_id", "laterality")}
    for role, scan in (("baseline", baseline), ("followup", followup)):
        row |= {f"{role}_{name}": scan.get_cell(name) for name in ("image", "visit")}
    return row | protocol._asdict()


def build_change_rows(pair: ScanPair, measurements: Sequence[str], limits: Mapping[str, SourcedLimit]) -> Iterator[Row]:
    """A patch is new by definition, so its baseline is 0."""
    values = {name: pair.values[name] for name in measurements}
    values |= {name: (0.0, patches.largest_area_mm2) for name, patches in pair.patches.items()}
    for name, (before, after) in values.items():
        row: Row = {"measurement": name, "baseline": before, "followup": after}
        if before is None or after is None:
            row["message"] = "not measurable on the common gradable area of both scans"
        elif name not in limits:
            row |= {"change": after - before, "message": "no limit applies; add repeat scans to the study"}
        else:
            limit = limits[name].limit.compute_at(name, before, after)
            row |= {"change": after - before, "limit": limit, "limit_source": limits[name].source}
            row["exceeds_limit"] = "true" if abs(after - before) > limit else "false"
        yield row
