"""A config value that depends on the network size, such as compact or published."""

from typing import Any

from ..core.errors import UserError


class Sizes:
    def __init__(self, **values: Any) -> None:
        self.values = values

    def __getitem__(self, size: str) -> Any:
        if size not in self.values:
            raise UserError(f"size must be {' or '.join(self.values)}, not {size!r}")
        return self.values[size]
