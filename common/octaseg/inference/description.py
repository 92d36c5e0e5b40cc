"""The description of a model that a result directory and an evaluation record. Both backends give the same."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from ..core.errors import UserError
from ..core.stored_json import format_validation_error
from ..io.bundle_files import read_config

MODEL_SETTINGS = ("targets", "grid", "to_masks", "network_def", "inferer")


class BundleMetadata(BaseModel):
    """The fields of `metadata.json` that analysis reads."""

    name: str
    version: str
    references: list[str]
    warning: str | None = None
    modality: str = Field(validation_alias=AliasPath("network_data_format", "inputs", "image", "modality"))


def build_model_description(
    config: Mapping[str, Any], metadata: Mapping[str, Any], weights_sha256: str | None
) -> dict[str, Any]:
    """Also prints the bundle's warning. A method without weights takes its name from the config's `method`."""
    fields = _parse_metadata({**metadata, **({} if weights_sha256 else config.get("method", {}))})
    if fields.warning:
        print(f"WARNING about this model: {fields.warning}", file=sys.stderr)
    return {
        "modality": fields.modality,
        "model": f"{fields.name} {fields.version}",
        "citation": " ".join(fields.references),
        "weights_sha256": weights_sha256,
        "settings": {name: config[name] for name in MODEL_SETTINGS},
    }


def read_modality(bundle: Path) -> str:
    """The modality of the input that the bundle expects."""
    return _parse_metadata(read_config(bundle, "metadata")).modality


def _parse_metadata(metadata: Mapping[str, Any]) -> BundleMetadata:
    try:
        return BundleMetadata.model_validate(metadata)
    except ValidationError as error:
        raise UserError(f"cannot read the bundle's metadata.json: {format_validation_error(error)}") from None
