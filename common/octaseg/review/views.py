"""What the page is told about a study. In masked grading each view has only the fields that are listed here."""

import json
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from ..core.errors import UserError
from ..core.targets import GRADABLE
from ..results import ScanResult, Study, layout
from ..results.audit_trail import load_actions
from ..results.files import FileStatus, compute_value_digest
from ..results.grading import build_audit_rows, compute_grader_agreement
from ..results.overrides import load_overrides
from ..results.report.images import encode_mask_thumbnail, pack_layers, redact_excluded_text
from ..results.report.serialization import serialize_geometry, serialize_scan, serialize_study
from .workspace import Workspace

MASKED_FAILURE = "this scan cannot be shown; the study's coordinator can see why"
HIDDEN_NOTICE = "Only the masks are shown, because this study has study IDs and a scan can contain a burnt-in name."


@dataclass(frozen=True)
class ScanImage:
    content: bytes
    media_type: str
    notice: str = ""  # why this is not the source scan


@dataclass
class StudyViews:
    """The caller holds the workspace's lock, except for `build_image`."""

    workspace: Workspace
    is_masked: bool = False
    show_scan_images: bool = False
    _json_cache: dict[int, tuple[ScanResult, str]] = field(default_factory=dict)  # by row index

    @property
    def hides_scan_images(self) -> bool:
        return self.workspace.study.settings.hides_scan_images and not self.show_scan_images

    def encode_study(self, grader: str) -> str:
        """The study and its scans as JSON, without the sectors' values. A masked order differs between graders."""
        workspace, study = self.workspace, self.workspace.study
        description = serialize_study([] if self.is_masked else study.columns) | {
            "isMasked": self.is_masked,
            "isSimulated": bool(study.settings.run["simulated"]),
            "hidesScanImages": self.hides_scan_images,
            "revision": workspace.revision,
            "commandCount": workspace.command_count,
        }
        if self.is_masked:
            indices = [index for index, scan in enumerate(study.scans) if scan.state and not scan.record.exclude]
            indices.sort(key=lambda index: compute_value_digest([grader, workspace.scan_ids[index]]))
            description["measurements"] = []
            scans = [json.dumps(self.build_scan(index, grader)) for index in indices]
        else:
            scans = [self._encode_scan(index) for index in range(len(study.scans))]
        return f'{{"study":{json.dumps(description)},"scans":[{",".join(scans)}]}}'

    def build_scan(self, index: int, grader: str, *, has_sectors: bool = False) -> dict[str, Any]:
        scan, scan_id = self.workspace.study.scans[index], self.workspace.scan_ids[index]
        decisions = {name: action.value for name, action in scan.review.decisions.items()}
        if not self.is_masked:
            adjudication = scan.review.adjudication
            fields = serialize_scan(scan, self.workspace.study.table, has_sectors=has_sectors)
            return fields | {"id": scan_id, "decisions": decisions, "adjudication": adjudication and adjudication.value}
        return {
            "id": scan_id,
            "decisions": {name: value for name, value in decisions.items() if name == grader},
            "failure": scan.failure and MASKED_FAILURE,
            **serialize_geometry(scan),
            **{"values": [], "flags": [], "reasons": [], "notes": [], "metadata": {}},
        }

    def build_detail(self, index: int, grader: str) -> dict[str, Any]:
        workspace, study = self.workspace, self.workspace.study
        scan, digest = study.scans[index], workspace.get_scan_digest(index)
        overrides = load_overrides(workspace.database, digest).model_dump(exclude_none=True)
        detail = {
            "scan": self.build_scan(index, grader, has_sectors=True),
            "revision": workspace.revision,
            "modelDigest": study.store.model_digest,
            "overrides": {k: v for k, v in overrides.items() if not (self.is_masked and k == "override_checks")},
            "needsSegmentation": scan.needs_segmentation,
            "targets": list(scan.state.masks) if scan.state else [],
            "correctedTargets": scan.state.get_corrected_targets() if scan.state else [],
            "overlay": pack_layers(self._build_layers(scan)) if scan.state else None,
        }
        if not self.is_masked:
            detail["history"] = list(
                build_audit_rows(load_actions(workspace.database, "scan_digest = ?", [digest]), {})
            )
        return detail

    def build_changes(self, revision: int, grader: str) -> dict[str, Any]:
        """The scans with an action after `revision`, each with the id of its last action."""
        workspace, query = self.workspace, "SELECT max(id) FROM actions WHERE scan_digest = ?"
        scans = [
            self.build_scan(index, grader)
            | {"revision": workspace.database.fetch_one(query, [workspace.get_scan_digest(index)])[0]}
            for index in workspace.list_changed_rows(revision)
        ]
        return {"revision": workspace.revision, "commandCount": workspace.command_count, "scans": scans}

    def build_image(self, study: Study, scan: ScanResult) -> ScanImage:
        """The source scan at full resolution, or else the report's thumbnail, or else an image of the masks."""
        notice = HIDDEN_NOTICE
        if scan.state is None:
            raise UserError("the scan has no image")
        if not self.hides_scan_images:
            try:
                source = study.read_source_scan(scan)
            except UserError as error:
                notice = f"{str(error)[0].upper()}{str(error)[1:]}."
            else:
                valid = redact_excluded_text({}, source.valid)[1] if self._redacts_text else source.valid
                pixels = cv2.convertScaleAbs(source.pixels if valid is None else source.pixels * valid, alpha=255)
                return ScanImage(cv2.imencode(".png", pixels)[1].tobytes(), "image/png")
        with self.workspace.lock():
            path = layout.get_report_file_path(scan.record.output_stem, ".jpg")
            has_thumbnail = scan.state.has_scan_thumbnail and study.store.files.get_status(path) is FileStatus.CURRENT
            if has_thumbnail and not (self.hides_scan_images or self.is_masked):  # it outlines excluded text
                return ScanImage(
                    (study.root / path).read_bytes(), "image/jpeg", f"{notice} This is the report's preview."
                )
            masks, valid = redact_excluded_text(study.load_masks(scan), study.load_valid_mask(scan))
        masks.pop(GRADABLE, None)
        suffix = " Only the masks are shown."
        if self.hides_scan_images:
            suffix = " Start octaseg review with --show_scan_images to see the scans." if self.is_masked else ""
        return ScanImage(encode_mask_thumbnail(masks, valid), "image/jpeg", notice + suffix)

    def build_agreement(self) -> list[dict[str, Any]]:
        reviews = {scan.state.inputs.scan_digest: scan.review for scan in self.workspace.study.scans if scan.state}
        return compute_grader_agreement(reviews.values())

    def build_audit_trail(self) -> list[dict[str, Any]]:
        rows = reversed(self.workspace.study.rows)
        names = {row.inputs.scan_digest: row.record.name for row in rows if row.inputs}
        return list(build_audit_rows(load_actions(self.workspace.database), names))

    @property
    def _redacts_text(self) -> bool:
        return self.is_masked or self.workspace.study.settings.has_study_ids

    def _build_layers(self, scan: ScanResult) -> dict[str, np.ndarray]:
        study, analyzer = self.workspace.study, self.workspace.study.store.analyzer
        assert analyzer is not None and scan.state is not None
        valid = study.load_valid_mask(scan)
        masks, region = analyzer.select_measured_masks(scan.state, scan.record, study.load_masks(scan), valid)
        if self._redacts_text:
            masks, valid = redact_excluded_text(masks, valid)
            region = region if valid is None else region & valid
        return {**masks, "excluded": ~region}

    def _encode_scan(self, index: int) -> str:
        scan, (cached_scan, text) = self.workspace.study.scans[index], self._json_cache.get(index, (None, ""))
        if cached_scan is not scan and cached_scan != scan:
            text = json.dumps(self.build_scan(index, ""), separators=(",", ":"))
        self._json_cache[index] = scan, text
        return text
