"""A grader's changes to one scan. Each is measured first, and then committed together with its action."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.arrays import Mask
from ..core.record import Record
from ..core.targets import get_mask_column
from .audit_trail import Action, append_action, load_actions
from .decisions import DECISION
from .files import StagedFiles
from .overrides import OVERRIDE_FIELDS, Overrides
from .scan_state import ScanState, save_state
from .store import ScanStore


def get_mask_targets(state: ScanState) -> dict[str, str]:
    """By the field that an action names."""
    return {get_mask_column(target): target for target in state.masks}


def list_field_actions(store: ScanStore, action: Action) -> list[Action]:
    """The history of the field that `action` changes. Each grader has a decision of their own."""
    actions = load_actions(store.database, "scan_digest = ? AND field = ?", [action.scan_digest, action.field])
    return [each for each in actions if action.field != DECISION or each.grader == action.grader]


def get_current_value(store: ScanStore, state: ScanState | None, action: Action) -> Any:
    if state and (target := get_mask_targets(state).get(action.field)):
        return store.corrections.describe(state.masks[target].correction_id)
    return next((each.value for each in reversed(list_field_actions(store, action))), None)


def are_values_equal(first: Any, second: Any) -> bool:
    """A restored correction has a new id, so masks are compared by content."""
    if all(isinstance(value, dict) and "sha256" in value for value in (first, second)):
        return first["sha256"] == second["sha256"]
    return first == second


def apply_action(store: ScanStore, record: Record, state: ScanState | None, action: Action) -> None:
    """`action.value` of a mask is a stored correction, or None for the model's mask."""
    action = replace(action, previous_value=get_current_value(store, state, action))
    if state is None or not (action.field in OVERRIDE_FIELDS or action.field in get_mask_targets(state)):
        with store.database.transaction(is_durable=True):
            append_action(store.database, action)
        return
    with store.files.stage() as staged:
        if action.field in OVERRIDE_FIELDS:
            overrides = Overrides(**state.overrides.model_dump() | {action.field: action.value})
            state = state.model_copy(update={"overrides": overrides})
            masks = store.load_masks(state)
            store.measure_masks(record, state, masks, store.load_valid_mask(state), staged)
            _commit(store, state, staged, lambda: append_action(store.database, action))
        elif action.value is None:
            target = get_mask_targets(state)[action.field]
            model_mask = store.load_uncorrected_mask(state, target)
            store.write_mask(state, model_mask, staged[state.masks[target].path])
            _replace_mask(store, record, state, action, model_mask, staged, is_correction=False)
        else:
            target, correction_id = get_mask_targets(state)[action.field], action.value["correction_id"]
            mask = store.corrections.load_mask(state, target, correction_id)
            store.write_mask(state, mask, staged[state.masks[target].path])
            _replace_mask(store, record, state, action, mask, staged, is_correction=True)


def correct_mask(store: ScanStore, record: Record, state: ScanState, action: Action, mask: Mask) -> None:
    """Store `mask` as the correction of the mask that `action.field` names, in the format of its file."""
    action = replace(action, previous_value=get_current_value(store, state, action))
    with store.files.stage() as staged:
        store.write_mask(state, mask, staged[state.masks[get_mask_targets(state)[action.field]].path])
        _replace_mask(store, record, state, action, mask, staged, is_correction=True)


def _replace_mask(
    store: ScanStore,
    record: Record,
    state: ScanState,
    action: Action,
    mask: Mask,
    staged: StagedFiles,
    *,
    is_correction: bool,
) -> None:
    target = get_mask_targets(state)[action.field]
    masks, state = store.load_masks(state) | {target: mask}, state.model_copy(deep=True)
    mask_state = state.masks[target]
    content = staged[mask_state.path].read_bytes() if is_correction else None
    mask_state.correction_id, mask_state.is_pinned = store.corrections.get_next_id() if is_correction else None, False
    store.measure_masks(record, state, masks, store.load_valid_mask(state), staged)
    _commit(store, state, staged, lambda: store.corrections.insert(state, target, content, action))


def _commit(store: ScanStore, state: ScanState, staged: StagedFiles, append: Callable[[], object]) -> None:
    def save() -> None:
        append()
        save_state(store.database, state)

    store.files.publish(staged, save)
