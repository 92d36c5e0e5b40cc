"""JSON files that are validated by typed models."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from .atomic import write_atomically
from .errors import UserError

Model = TypeVar("Model", bound=BaseModel)


def read_json_model(path: Path, model_type: type[Model]) -> Model:
    try:
        return model_type.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise UserError(f"cannot read {path}: {format_validation_error(error)}") from None
    except ValueError as error:
        raise UserError(f"cannot read {path}: invalid JSON: {error}") from None


def write_json_model(model: BaseModel, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        # Pydantic's own encoder rejects the surrogates of a file name that is not valid UTF-8.
        temporary_path.write_text(json.dumps(model.model_dump(mode="json"), indent=2) + "\n")


def format_validation_error(error: ValidationError) -> str:
    """The first invalid field and its cause, without the input value, which may identify a patient."""
    details = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, details["loc"])), details["msg"])))
