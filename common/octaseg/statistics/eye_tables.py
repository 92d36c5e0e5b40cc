"""Tables with one row per eye and visit: the averaged measurements, and their z-scores."""

from collections.abc import Mapping, Sequence

from .characteristics import get_category
from .comparison import MIN_PATIENT_COUNT, STRATUM_COLUMNS, Row, Samples, summarize_sample
from .observations import Observation, Stratum

EYE_COLUMNS = ("patient_id", "eye_id", "laterality", "image", "scan_count", "group", *STRATUM_COLUMNS, "exclusion")


def list_eye_values(observations: Sequence[Observation], covariate_columns: Mapping[str, str]) -> list[Row]:
    """`covariate_columns` maps each covariate to its column in the table."""
    rows = []
    for observation in (observation for observation in observations if observation.usable_scans):
        cells = {column: observation.variables[name] for name, column in covariate_columns.items()}
        covariates = {column: get_category(cell) if isinstance(cell, dict) else cell for column, cell in cells.items()}
        rows.append(_describe_observation(observation) | covariates | observation.values)
    return rows


def compute_z_scores(
    observations: Sequence[Observation], strata: Mapping[Stratum, Samples], control: str, measurements: Sequence[str]
) -> list[Row]:
    """(value − mean) / SD of the control eyes in the same stratum, without adjustment for covariates."""
    summaries = {
        (stratum, name): summary
        for stratum, samples in strata.items()
        for name in measurements
        if (summary := summarize_sample(samples[control], name))["patient_count"] >= MIN_PATIENT_COUNT
        and summary["minimum"] < summary["maximum"]
    }
    rows = []
    for observation in (observation for observation in observations if observation.usable_scans):
        rows.append(_describe_observation(observation))
        for name, value in observation.values.items():
            if value is not None and (controls := summaries.get((observation.stratum, name))):
                rows[-1][name] = (value - controls["mean"]) / controls["sd"]
    return rows


def _describe_observation(observation: Observation) -> Row:
    scans = observation.usable_scans
    row: Row = {name: max(scan.get_cell(name) for scan in scans) for name in ("patient_id", "eye_id", "laterality")}
    row |= {"image": scans[0].get_cell("image"), "scan_count": len(scans), "group": observation.group}
    return row | observation.stratum.get_cells() | {"exclusion": observation.exclusion}
