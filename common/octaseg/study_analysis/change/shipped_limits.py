"""The limits of agreement of the shipped model, which `benchmarks/change.py --fit` generates from real repeats."""

from importlib.resources import as_file, files

from pydantic import BaseModel

from ...core.stored_json import read_json_model
from ...results.files import compute_value_digest
from ...results.settings import StudySettings
from ...statistics.agreement import Limit
from ...statistics.scans import UNKNOWN, Protocol

FILE_NAME = "shipped_limits.json"
SLABS = ("superficial", UNKNOWN)


class FieldLimits(BaseModel):
    source: str  # the repeats, in words
    fov_range_mm: tuple[float, float]
    limits: dict[str, Limit]


class ShippedLimits(BaseModel):
    weights_sha256: str
    settings_digest: str
    fields: list[FieldLimits]

    def select_field(self, settings: StudySettings, protocol: Protocol) -> FieldLimits | None:
        """None unless the study has the model, settings, slab and about the field size of the limits."""
        identity = settings.run.get("weights_sha256"), compute_settings_digest(settings)
        if identity != (self.weights_sha256, self.settings_digest) or protocol.slab not in SLABS:
            return None
        sides = [] if protocol.fov_mm == UNKNOWN else [float(side) for side in protocol.fov_mm.split("x")]
        for field in self.fields:
            if sides and field.fov_range_mm[0] <= min(sides) and max(sides) <= field.fov_range_mm[1]:
                return field
        return None


def compute_settings_digest(settings: StudySettings) -> str:
    """Covers the settings that change the noise of a measurement."""
    measure_settings = {**(settings.measure_settings or {}), "reference_axial_length_mm": None}
    return compute_value_digest([settings.run.get("settings"), measure_settings])[:16]


def load_shipped_limits() -> ShippedLimits:
    with as_file(files(__package__) / FILE_NAME) as path:
        return read_json_model(path, ShippedLimits)
