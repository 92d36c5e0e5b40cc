"""The changes that the page requests, their validation, and the detection of conflicts."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, StringConstraints

from ..core.errors import UserError
from ..core.orientation import restore_point
from ..core.record import Record, parse_check_names, parse_fov, parse_laterality
from ..core.targets import GRADABLE, get_mask_column
from ..results.audit_trail import Action, load_actions
from ..results.decisions import ACCEPTED, ADJUDICATION, DECISION, REJECTED
from ..results.edits import (
    apply_action,
    are_values_equal,
    correct_mask,
    get_current_value,
    get_mask_targets,
    list_field_actions,
)
from ..results.overrides import OVERRIDE_FIELDS
from ..results.scan_state import ScanState
from ..results.sources import format_fov
from ..results.store import ScanStore
from .strokes import Coordinate, Stroke

GraderName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
Identifier = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)]


class SetDecision(BaseModel):
    kind: Literal["decision", "adjudication"]
    status: Literal["accepted", "rejected"] | None
    reason: Text = ""


class SetMetadata(BaseModel):
    kind: Literal["laterality", "fov_mm", "override_checks"]
    value: Text  # empty returns to the manifest's or the header's


class SetFovea(BaseModel):
    kind: Literal["fovea"]
    point: tuple[Coordinate, Coordinate] | None  # row, column, in the standard view


class EditMask(BaseModel):
    kind: Literal["mask"]
    target: Text
    stroke: Stroke | None  # None returns to the model's mask


class Revert(BaseModel):
    """Undo a previous request. Reverting a revert is a redo."""

    kind: Literal["revert"]
    request_id: Identifier


class ChangeRequest(BaseModel):
    request_id: Identifier  # PAGE-NUMBER, where PAGE is unique to one load of the page
    grader: GraderName
    scan_id: Identifier
    revision: int = Field(ge=0, lt=2**63)  # the last action, and the model, when the page loaded the scan
    model_digest: Text
    change: SetDecision | SetMetadata | SetFovea | EditMask | Revert = Field(discriminator="kind")
    is_confirmed: bool = False  # the grader has seen the conflict


class ConflictError(Exception):
    """The page's version of the field is outdated."""


def apply_change(
    store: ScanStore,
    record: Record,
    scan_digest: str,
    state: ScanState | None,
    request: ChangeRequest,
    *,
    is_masked: bool,
) -> None:
    """A request that was applied before has no effect. `state` is None if the scan could not be segmented."""
    if load_actions(store.database, "request_id = ?", [request.request_id]):
        return
    change = request.change
    if state is None and change != SetMetadata(kind="fov_mm", value=""):  # a wrong field size can be the cause
        raise UserError("the scan has no results to review")
    action = Action(
        scan_digest=scan_digest,
        field=get_mask_column(change.target) if isinstance(change, EditMask) else change.kind,
        value=None,
        grader=request.grader,
        is_masked=is_masked,
        model_digest=store.model_digest,
        request_id=request.request_id,
    )
    if isinstance(change, Revert):
        action = _build_reverting_action(store, state, action, change, is_confirmed=request.is_confirmed)
    elif not request.is_confirmed:
        _validate_revision(store, action, request)
    if is_masked and action.field in (ADJUDICATION, "override_checks"):
        raise UserError(f"{action.field} is not available in masked grading")
    if action.field not in (DECISION, ADJUDICATION, *OVERRIDE_FIELDS, *(get_mask_targets(state) if state else ())):
        raise UserError(f"the scan has no {action.field}")
    if state and isinstance(change, EditMask) and change.stroke:
        _apply_stroke(store, record, state, action, change.stroke)
    elif state and isinstance(change, SetDecision | SetMetadata | SetFovea):
        apply_action(store, record, state, replace(action, value=_parse_value(change, state)))
    else:
        apply_action(store, record, state, action)


def _parse_value(change: SetDecision | SetMetadata | SetFovea, state: ScanState) -> Any:
    if isinstance(change, SetDecision):
        if change.status == REJECTED and not change.reason:
            raise UserError(f"give a reason; only an {ACCEPTED} scan needs none")
        return change.status and {"status": change.status, "reason": change.reason}
    if isinstance(change, SetFovea):
        if change.point is None:
            return None
        if not all(-0.5 <= value <= size - 0.5 for value, size in zip(change.point, state.shape, strict=True)):
            raise UserError("the fovea must be inside the scan")
        point = np.clip(change.point, 0, np.subtract(state.shape, 1))
        return [round(float(value), 2) for value in restore_point(tuple(point), state.shape, state.orientation)]
    if change.kind == "laterality":
        return parse_laterality(change.value)
    if change.kind == "fov_mm":
        return format_fov(parse_fov(change.value)) or None
    return list(parse_check_names(change.value)) or None


def _apply_stroke(store: ScanStore, record: Record, state: ScanState, action: Action, stroke: Stroke) -> None:
    """The stroke changes the mask as the grader sees it, which the scan check can make differ from its file."""
    assert store.analyzer is not None
    masks, region = store.analyzer.select_measured_masks(state, record, store.load_masks(state), None)
    correct_mask(
        store, record, state, action, stroke.apply((masks | {GRADABLE: region})[get_mask_targets(state)[action.field]])
    )


def _validate_revision(store: ScanStore, action: Action, request: ChangeRequest) -> None:
    """The page's own actions are no conflict, because it can queue several before the first is answered."""
    if request.model_digest != store.model_digest:
        raise ConflictError("Another model has segmented this scan since you opened it.")
    page_id = request.request_id.rpartition("-")[0]
    for other in reversed(list_field_actions(store, action)):
        if other.id > request.revision and (other.request_id or "").rpartition("-")[0] != page_id:
            raise ConflictError(_describe_conflict(other))


def _build_reverting_action(
    store: ScanStore, state: ScanState | None, action: Action, change: Revert, *, is_confirmed: bool
) -> Action:
    condition = "request_id = ? AND grader = ? AND scan_digest = ?"
    if not (actions := load_actions(store.database, condition, [change.request_id, action.grader, action.scan_digest])):
        raise UserError("that change was never saved, so there is nothing to undo")
    action = replace(action, field=actions[0].field, value=actions[0].previous_value, reverted_id=actions[0].id)
    if not (is_confirmed or are_values_equal(get_current_value(store, state, action), actions[0].value)):
        raise ConflictError(_describe_conflict(list_field_actions(store, action)[-1]))
    return action


def _describe_conflict(other: Action) -> str:
    subject = {"fov_mm": "field size", "laterality": "eye", "faz_mask": "FAZ"}.get(other.field, other.field)
    value = f" to {other.value['status']}" if other.field in (DECISION, ADJUDICATION) and other.value else ""
    author = f"{other.grader}, in another tab," if other.grader else "An edit of the mask file"
    return f"{author} changed the {subject.replace('_', ' ')}{value} at {other.created_at[11:19]} UTC."
