"""The options that the study-level commands share."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import UserError
from ..measure import MeasurementColumn
from ..results.study import Study


def convert_to_list(names: str | Path | Sequence[str | Path]) -> list[str]:
    """A caller in Python may give one name in place of a list."""
    return [str(names)] if isinstance(names, str | Path) else list(map(str, names))


def select_columns(study: Study, names: Sequence[str]) -> dict[str, MeasurementColumn]:
    """The measurements in `names`, or all those of the whole scan."""
    columns = {column.name: column for column in study.columns}
    if unknown_names := [name for name in names if name not in columns]:
        raise UserError(f"{unknown_names[0]!r} is not a measurement of this study; data_dictionary.csv lists them")
    return {name: columns[name] for name in names or (name for name, column in columns.items() if column.is_primary)}
