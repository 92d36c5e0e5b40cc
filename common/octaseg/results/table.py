"""The rows and columns of results.csv."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core.record import Record
from ..core.targets import BUILTIN_TARGETS, FAZ, GRADABLE, get_custom_targets, get_mask_column
from ..measure import MeasurementColumn
from .analysis import round_value
from .cohort import redact_source_path
from .scan_result import HEADER_FIELDS, ScanResult


class Column(NamedTuple):
    """A row of the data dictionary."""

    column: str
    unit: str
    definition: str


STATUS_COLUMNS = (
    Column("image", "", "The scan: its study_id, or else its path in the directory or manifest."),
    Column("status", "", "ok or failed. A failed scan has no masks and no measurements."),
    Column("message", "", "Why the scan failed, why cells are empty, and which masks were corrected."),
)
QUALITY_SCORE = Column("quality_score", "0 to 1", "Higher is better: signal, sharpness and freedom from artefacts.")
GRADABLE_FRACTION = Column(
    "gradable_fraction", "fraction", "The fraction of the field that is gradable. Only it is measured."
)
QUALITY_COLUMNS = (
    Column(get_mask_column(GRADABLE), "", "Path of the mask of the region that is clear enough to measure."),
    GRADABLE_FRACTION,
    Column("detected_fov_mm", "mm", "The field's width, estimated from the anatomy. It only checks fov_mm."),
    Column("detected_slab", "", "The slab that the image resembles; empty if that is unclear."),
    QUALITY_SCORE,
    Column("quality_flags", "", "The quality problems detected in the scan, separated by semicolons."),
    Column("quality_reasons", "", "The description of each flag."),
)
REVIEW_COLUMNS = (
    Column("review_status", "", "accepted, rejected or empty. Summaries and statistics omit a rejected scan."),
    Column("review_reason", "", "The graders' reasons for the status, and whether they disagree."),
)
OVERRIDE_LABELS = {"laterality": "the eye", "fov_mm": "the field size", "fovea": "the fovea"}
TEXT_FIELDS = {
    "patient_id": "The patient",
    "eye_id": "The eye; scans with the same eye_id, visit, slab and field size are repeats",
    "visit": "The visit",
    "split": "train, val or test",
    "scanner": "The scanner",
}
MANIFEST_COLUMNS = (
    *(Column(name, "", f"{definition}. From the manifest.") for name, definition in TEXT_FIELDS.items()),
    Column("slab", "", "The slab, from the manifest or the file's header."),
    Column("modality", "", "The modality that the file's header states."),
    Column("exclude", "", "true if the manifest excludes the scan from summaries, plots and statistics."),
    Column("override_checks", "", "The checks that the manifest or a grader overrides, separated by semicolons."),
    Column("fov_mm", "mm", "Field size as given (width, or width x height); empty if it came from the file's header."),
    Column("laterality", "", "OD (right eye) or OS (left eye), from a grader, the manifest or the header."),
    Column("axial_length_mm", "mm", "From the manifest or the header. Where given, sizes are corrected for it."),
    Column("fovea_x", "px", "The fovea's distance from the left edge, where the manifest or a grader sets it."),
    Column("fovea_y", "px", "The fovea's distance from the top edge, where the manifest or a grader sets it."),
)


class ResultTable:
    def __init__(
        self, records: Sequence[Record], targets: Sequence[str], measurements: Sequence[MeasurementColumn] | None
    ) -> None:
        """`measurements` is None for a masks-only run, which has no quality columns either."""
        self.records, self.measurements, self.columns = records, measurements or [], list(STATUS_COLUMNS)
        for target in (*BUILTIN_TARGETS, *get_custom_targets(targets)):
            definition = f"Path of the {target} mask within the output directory; empty without one."
            self.columns.append(Column(get_mask_column(target), "", definition))
        self.columns += [Column(column.name, column.unit, column.definition) for column in self.measurements]
        self.columns += [*(() if measurements is None else (*QUALITY_COLUMNS, *REVIEW_COLUMNS)), *MANIFEST_COLUMNS]
        self.whole_scan_measurements = [column for column in self.measurements if not column.sector]
        self._extra_column_names: dict[str, str] = {}  # by manifest heading
        reserved_names = {column.column.casefold() for column in (*self.columns, *QUALITY_COLUMNS, *REVIEW_COLUMNS)}
        for heading in dict.fromkeys(heading for record in records for heading in record.extra):
            name = heading
            while name.casefold() in reserved_names:
                name = f"manifest_{name}"
            reserved_names.add(name.casefold())
            self._extra_column_names[heading] = name
            self.columns.append(Column(name, "", f"The manifest's column {heading}, unchanged."))

    def build_row(self, result: ScanResult) -> dict[str, Any]:
        record, state, failure, review = result
        row = {"image": record.name, **self.get_metadata_cells(record)}
        if state is None:
            return {**row, "status": "failed", "message": failure}
        return {
            **row,
            "status": "ok",
            "message": "; ".join(get_row_notes(result)),
            **{get_mask_column(target): mask.path for target, mask in state.masks.items()},
            **state.values,
            "gradable_fraction": round_value(result.gradable_fraction),
            "detected_fov_mm": state.check and state.check.detected_fov_mm,
            "detected_slab": state.check and state.check.detected_slab,
            "quality_score": state.quality_score,
            "quality_flags": ";".join(state.quality_flags),
            "quality_reasons": "; ".join(state.quality_reasons),
            "review_status": review.status,
            "review_reason": review.reason,
        }

    def get_metadata_cells(self, record: Record) -> dict[str, Any]:
        fovea_y, fovea_x = record.fovea or (None, None)
        return {
            **{name: getattr(record, name) for name in TEXT_FIELDS},
            "fov_mm": "x".join(f"{side:g}" for side in dict.fromkeys(reversed(record.fov_mm or ()))),  # 3 or 15x9
            **{name: getattr(record, name) for name in HEADER_FIELDS},
            "exclude": "true" if record.exclude else "",
            "override_checks": ";".join(record.override_checks),
            "fovea_y": fovea_y,
            "fovea_x": fovea_x,
            **{self._extra_column_names[name]: redact_source_path(text, record) for name, text in record.extra.items()},
        }


def get_row_notes(result: ScanResult) -> list[str]:
    if (state := result.state) is None:
        return []
    corrected_targets, suffix = state.get_corrected_targets(), " and measured again" if state.measurement_digest else ""
    notes = [f"the {target} mask was corrected{suffix}" for target in corrected_targets]
    if state.measurement_digest and state.findings is None and FAZ in corrected_targets:
        notes.append("quality flags are those of the FAZ before correction")
    notes += [f"{label} was set in review" for name, label in OVERRIDE_LABELS.items() if getattr(state.overrides, name)]
    if result.needs_segmentation:
        notes.append("the masks were segmented at another scale (run octaseg analyze again)")
    if result.review.is_outdated(state.model_digest):
        notes.append("the review was of another model's masks")
    if result.spacing_mm is None:
        notes.append("the scale is unknown (give fov_mm)")
    return notes + state.notes
