"""The study's model and settings. A later command keeps every setting that it does not give."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..core.errors import UserError
from ..core.output_directory import validate_same_run
from ..measure import MeasureSettings
from .database import Database
from .files import compute_value_digest

LABEL_MODEL_NAME = "the manifest's label columns"


class StudySettings(BaseModel):
    run: dict[str, Any]  # the caller's description of the model
    targets: list[str]
    versions: dict[str, str | None]  # of the libraries that segmented the first scans
    from_labels: bool = False
    measure_settings: dict[str, float] | None = None  # None while the study has masks only
    save_probabilities: bool = False
    default_fov_mm: str | None = ""  # as `format_fov` writes it; None if unknown, since format 1 did not store it
    has_study_ids: bool = False
    show_scan_images: bool = False  # in spite of `has_study_ids`

    @property
    def hides_scan_images(self) -> bool:
        """A scan can contain a patient's name as burnt-in text."""
        return self.has_study_ids and not self.show_scan_images

    def get_identity(self) -> dict[str, Any]:
        """The values that determine the masks."""
        identity = {name: self.run.get(name) for name in ("model", "weights_sha256")}
        return identity | {"targets": self.targets} | flatten_settings(self.run.get("settings", {}), "settings.")

    def compute_model_digest(self) -> str:
        return compute_value_digest(self.get_identity())


def load_settings(database: Database) -> StudySettings | None:
    row = database.fetch_one("SELECT json FROM settings ORDER BY id DESC LIMIT 1")
    return row and StudySettings.model_validate_json(row[0])


def count_commands(database: Database) -> int:
    return database.fetch_one("SELECT count(*) FROM settings")[0]


def save_settings(database: Database, settings: StudySettings) -> None:
    with database.transaction(is_durable=True):
        database.execute("INSERT INTO settings (json) VALUES (?)", [settings.model_dump_json()])


def validate_same_model(root: Path, stored: StudySettings, requested: StudySettings, *, update_model: bool) -> None:
    can_update = not (stored.from_labels or requested.from_labels)
    if update_model and can_update:
        return
    try:
        validate_same_run(root, stored.get_identity(), requested.get_identity())
    except UserError as error:
        remedy = ". To segment the study again with this model and keep its corrections, add --update_model"
        raise UserError(f"{error}{remedy if can_update else ''}") from None


def merge_measure_settings(
    stored: Mapping[str, float] | None, requested: MeasureSettings | Mapping[str, float] | None
) -> dict[str, float]:
    """A mapping overrides the stored values that it names; a `MeasureSettings` those that are not its defaults."""
    defaults = asdict(MeasureSettings())
    if isinstance(requested, MeasureSettings):
        requested = {name: value for name, value in asdict(requested).items() if value != defaults[name]}
    known_values = {name: value for name, value in (stored or {}).items() if name in defaults}
    return asdict(MeasureSettings(**{**known_values, **(requested or {})}))


def merge_settings(stored: StudySettings, requested: StudySettings) -> StudySettings:
    """`requested`, with the stored value of each option that it leaves unset."""
    has_same_masks = (
        stored.get_identity() == requested.get_identity()
        and stored.versions["octaseg"] == requested.versions["octaseg"]
    )
    stored_values = {
        "versions": stored.versions if has_same_masks else requested.versions,
        "save_probabilities": requested.save_probabilities or stored.save_probabilities,
        "default_fov_mm": requested.default_fov_mm or stored.default_fov_mm,
    }
    return requested.model_copy(update=stored_values)


def flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings, keyed by dotted name."""
    flattened: dict[str, Any] = {}
    for name, value in settings.items():
        flattened |= flatten_settings(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flattened
