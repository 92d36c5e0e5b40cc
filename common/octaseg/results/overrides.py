"""The metadata that a grader set for a scan. It takes precedence over the manifest and the header."""

from pydantic import BaseModel, ConfigDict

from .audit_trail import load_actions
from .database import Database


class Overrides(BaseModel):
    model_config = ConfigDict(frozen=True)

    laterality: str | None = None
    fov_mm: str | None = None  # as `parse_fov` reads it, in the standard view
    fovea: tuple[float, float] | None = None  # row, column, in the file's pixel order
    override_checks: tuple[str, ...] | None = None  # in addition to the manifest's


OVERRIDE_FIELDS = tuple(Overrides.model_fields)


def load_overrides(database: Database, scan_digest: str) -> Overrides:
    condition = f"scan_digest = ? AND field IN ({', '.join('?' * len(OVERRIDE_FIELDS))})"
    actions = load_actions(database, condition, [scan_digest, *OVERRIDE_FIELDS])
    return Overrides(**{action.field: action.value for action in actions})
