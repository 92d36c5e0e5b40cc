"""The history of corrected masks. A correction belongs to a scan's content, not to its name or to a model."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

from ..core.arrays import Mask
from ..core.errors import UserError
from ..core.output_directory import is_system_file
from ..core.targets import GRADABLE, get_mask_column
from ..io.reader import read_label
from . import layout
from .audit_trail import Action, append_action
from .database import Database
from .files import FileStatus, GeneratedFiles, get_suffix
from .scan_state import ScanState, load_model_mask, save_state


class Corrections:
    def __init__(self, database: Database, files: GeneratedFiles, *, from_labels: bool) -> None:
        self._database, self._files, self._from_labels = database, files, from_labels

    def find_current_id(self, state: ScanState, target: str) -> int | None:
        """The correction that this mask should contain, if any."""
        if state.masks[target].is_pinned:
            return state.masks[target].correction_id
        row = self._database.fetch_one(
            "SELECT iif(content IS NULL, NULL, id) FROM corrections "
            "WHERE scan_digest = ? AND target = ? AND label_digest = ? ORDER BY id DESC LIMIT 1",
            self._get_key(state, target),
        )
        return row and row[0]

    def has_same_key(self, first: ScanState, second: ScanState, target: str) -> bool:
        return self._get_key(first, target) == self._get_key(second, target)

    def get_content(self, correction_id: int) -> bytes:
        return self._database.fetch_one("SELECT content FROM corrections WHERE id = ?", [correction_id])[0]

    def get_next_id(self) -> int:
        return self._database.fetch_one("SELECT coalesce(max(id), 0) + 1 FROM corrections")[0]

    def describe(self, correction_id: int | None) -> dict[str, int | str] | None:
        """The value of a mask in the audit trail."""
        if correction_id is None:
            return None
        return {"correction_id": correction_id, "sha256": hashlib.sha256(self.get_content(correction_id)).hexdigest()}

    def insert(self, state: ScanState, target: str, content: bytes | None, action: Action) -> int | None:
        """Append a correction and its action, and return its id; None if `content` withdraws the previous one."""
        correction_id = self.get_next_id()
        self._database.execute(
            "INSERT INTO corrections (id, scan_digest, target, label_digest, content, is_exact) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [correction_id, *self._get_key(state, target), content, bool(action.grader)],
        )
        current_id = None if content is None else correction_id
        append_action(self._database, replace(action, value=self.describe(current_id)))
        return current_id

    def load_mask(self, state: ScanState, target: str, correction_id: int) -> Mask:
        row = self._database.fetch_one("SELECT content, is_exact FROM corrections WHERE id = ?", [correction_id])
        return self._decode(state, target, row[0], is_exact=row[1])

    def _decode(self, state: ScanState, target: str, content: bytes, *, is_exact: bool = False) -> Mask:
        path = state.masks[target].path
        reference = load_model_mask(self._database, state, target)
        with tempfile.TemporaryDirectory() as directory:
            temporary_path = Path(directory, f"mask{get_suffix(path)}")
            temporary_path.write_bytes(content)
            try:
                return read_label(
                    temporary_path,
                    state.shape,
                    reference,
                    orientation=state.orientation,
                    is_region=is_exact or target == GRADABLE,
                )
            except UserError as error:
                raise UserError(f"the corrected mask {path} is invalid; correct or delete it ({error})") from None

    def collect(self, state: ScanState, *, is_listed: bool) -> list[str]:
        """Store the user's changes to the scan's mask files, and return an error message for each invalid one.

        Deleting a corrected mask withdraws the correction. Deleting all masks of a scan, the whole directory, or a
        mask of a scan that is no longer listed does not.
        """
        statuses = {target: self._files.get_status(mask.path) for target, mask in state.masks.items()}
        deleted_names = {name for name, status in statuses.items() if status is FileStatus.DELETED}
        has_lost_all = len(deleted_names) > 1 and deleted_names >= statuses.keys() - {GRADABLE}
        if not is_listed and any(mask.is_pinned for mask in state.masks.values()):
            for mask in state.masks.values():
                mask.is_pinned = False
            save_state(self._database, state)
        errors, lost_paths = [], []
        for target, mask in state.masks.items():
            if statuses[target] is FileStatus.EDITED:
                try:
                    self._import_file(state, target, is_pinned=is_listed)
                except UserError as error:
                    errors.append(str(error))
            elif statuses[target] is FileStatus.DELETED and mask.correction_id is not None:
                if is_listed and not has_lost_all and self._has_any_mask():
                    self._append(state, target, None, mask.model_digest, is_pinned=False)
                else:
                    lost_paths.append(mask.path)
        if lost_paths:
            with self._database.transaction():
                for path in lost_paths:
                    self._files.mark_incomplete(path)
        return errors

    def _has_any_mask(self) -> bool:
        return any(
            path.is_file() and not is_system_file(path) for path in self._files.root.glob(f"{layout.MASKS}/**/*")
        )

    def _import_file(self, state: ScanState, target: str, *, is_pinned: bool) -> None:
        content = (self._files.root / state.masks[target].path).read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        if digest == state.masks[target].model_digest:
            self._append(state, target, None, digest, is_pinned=False)
        else:
            self._decode(state, target, content)
            self._append(state, target, content, digest, is_pinned=is_pinned)

    def _append(self, state: ScanState, target: str, content: bytes | None, digest: str, *, is_pinned: bool) -> None:
        mask = state.masks[target]
        if content is None and mask.correction_id is not None:
            self._files.preserve(mask.path, self.get_content(mask.correction_id))
        with self._database.transaction(is_durable=True):
            action = Action(
                scan_digest=state.inputs.scan_digest,
                field=get_mask_column(target),
                value=None,
                previous_value=self.describe(mask.correction_id),
                model_digest=state.model_digest,
            )
            mask.correction_id, mask.is_pinned = self.insert(state, target, content, action), is_pinned
            self._files.record(mask.path, digest)
            save_state(self._database, state)

    def _get_key(self, state: ScanState, target: str) -> list[str]:
        # Two rows can list different external masks for one scan, and each is corrected separately.
        return [state.inputs.scan_digest, target, state.masks[target].model_digest if self._from_labels else ""]
