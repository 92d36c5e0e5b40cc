"""The append-only log of what people did to each scan. An action belongs to a scan's content, not to its name."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from .database import Database


@dataclass(frozen=True, kw_only=True)
class Action:
    """One change of one field. A `value` of None withdraws the field's previous value."""

    scan_digest: str
    field: str  # "decision", "adjudication", a name in `Overrides`, or a mask's column
    value: Any
    previous_value: Any = None
    grader: str = ""  # empty for a mask file that was edited in another program
    is_masked: bool = False
    model_digest: str = ""  # of the model whose masks the grader saw
    reverted_id: int | None = None  # the action that this one undoes
    request_id: str | None = None  # chosen by the client, so that a repeated request is applied once
    id: int = 0  # assigned by the database, like `created_at`
    created_at: str = ""


def append_action(database: Database, action: Action) -> int:
    """Return the new action's id. The caller provides the transaction."""
    cells = {name: value for name, value in asdict(action).items() if name not in ("id", "created_at")}
    cells |= {name: json.dumps(cells[name]) for name in ("value", "previous_value")}
    placeholders = ", ".join("?" * len(cells))
    database.execute(f"INSERT INTO actions ({', '.join(cells)}) VALUES ({placeholders})", list(cells.values()))
    return database.fetch_one("SELECT last_insert_rowid()")[0]


def load_actions(database: Database, condition: str = "TRUE", parameters: Sequence[Any] = ()) -> list[Action]:
    """The actions that satisfy the SQL `condition`, oldest first."""
    names = list(Action.__dataclass_fields__)
    rows = database.execute(f"SELECT {', '.join(names)} FROM actions WHERE {condition} ORDER BY id", parameters)
    actions = []
    for cells in (dict(zip(names, row, strict=True)) for row in rows):
        cells |= {name: json.loads(cells[name]) for name in ("value", "previous_value")}
        cells["is_masked"] = bool(cells["is_masked"])
        actions.append(Action(**cells))
    return actions


def get_last_action_id(database: Database) -> int:
    return database.fetch_one("SELECT coalesce(max(id), 0) FROM actions")[0]


def list_changed_digests(database: Database, action_id: int) -> set[str]:
    """The scans that have an action after `action_id`."""
    return {digest for (digest,) in database.execute("SELECT scan_digest FROM actions WHERE id > ?", [action_id])}
