"""The rows of the last finished table, stored without their source paths."""

import json
from collections.abc import Iterable

from pydantic import BaseModel

from ..core.record import Record
from .database import Database
from .scan_state import ScanInputs, load_state

PATH_FIELDS = ("image", "labels", "label_mask")


class CohortRow(BaseModel):
    record: Record
    failure: str | None  # why the scan could not be segmented
    inputs: ScanInputs | None = None


def has_study_id(record: Record) -> bool:
    """Also true of a record from Python whose name is not its file's."""
    name, file_name = (f"/{text}".replace("\\", "/") for text in (record.name, record.image.name))
    return record.has_study_id or not name.endswith(file_name)


def redact_source_path(text: str, record: Record) -> str:
    """Replace the scan's paths with its study_id, because file names can contain a patient's name and birth date."""
    if not has_study_id(record):
        return text
    for path in filter(None, (record.image, *record.labels.values(), record.label_mask)):
        text = text.replace(str(path), record.name) if path.is_absolute() else text
        # A DICOM file named `1` or `OD` identifies nobody, and that substring has other meanings in `text`.
        if (path.suffix or len(path.name) >= 8) and path.name in text and path.name not in record.name:
            text = record.name + text.rpartition(path.name)[2]  # the prefix may contain its directories
    return text


def save_cohort(database: Database, rows: Iterable[tuple[Record, str | None, ScanInputs | None]]) -> None:
    """`rows` has the fields of `CohortRow`."""
    manifest_indices: dict[str, int] = {}
    with database.transaction():
        database.execute("DELETE FROM cohort")
        for record, failure, inputs in rows:
            fields = {name: value for name, value in vars(record).items() if name not in PATH_FIELDS} | {
                "manifest": str(manifest_indices.setdefault(record.manifest, len(manifest_indices))),
                "extra": {name: redact_source_path(text, record) for name, text in record.extra.items()},
            }
            row = {"record": fields, "failure": failure, "inputs": inputs and vars(inputs)}
            database.execute("INSERT INTO cohort (json) VALUES (?)", [json.dumps(row)])


def load_cohort(database: Database) -> list[CohortRow]:
    return [parse_cohort_row(text) for (text,) in database.execute("SELECT json FROM cohort ORDER BY row_index")]


def has_current_state(database: Database, row: CohortRow, model_digest: str) -> bool:
    """False if an unfinished run has since changed the model, or replaced the row's results."""
    state = load_state(database, row.record.output_stem)
    return state is not None and (state.inputs, state.model_digest) == (row.inputs, model_digest)


def parse_cohort_row(text: str | bytes) -> CohortRow:
    row = json.loads(text)  # pydantic's parser rejects the surrogates that stand for undecodable bytes in a file name
    row["record"]["image"] = row["record"]["name"]
    return CohortRow.model_validate(row)
