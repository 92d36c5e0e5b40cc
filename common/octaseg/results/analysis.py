"""The check and the measurement of one scan."""

import json
import math

import numpy as np

from .. import __version__
from ..core.arrays import Mask, Masks
from ..core.orientation import orient_point
from ..core.record import Record
from ..core.scan import Scan
from ..core.targets import FAZ, GRADABLE
from ..measure import MeasureSettings, describe_columns
from ..quality import ANY_MODALITY, ScanContext, inspect_scan, measure_scan, select_measured_region
from .files import compute_value_digest
from .scan_result import complete_record
from .scan_state import ScanState
from .settings import StudySettings


class ScanAnalyzer:
    def __init__(self, study: StudySettings) -> None:
        self.modality = ANY_MODALITY if study.from_labels else study.run.get("modality", "OCTA")
        self.settings = MeasureSettings(**study.measure_settings or {})
        self.columns = describe_columns(study.targets, self.settings)
        self._digest = compute_value_digest([__version__, study.measure_settings, [c.name for c in self.columns]])

    def build_context(self, state: ScanState, record: Record) -> ScanContext:
        record = complete_record(record, state)
        return ScanContext(
            spacing_mm=state.get_spacing(),
            laterality=record.laterality,
            axial_length_mm=record.axial_length_mm,
            fovea=record.fovea and orient_point(record.fovea, state.shape, state.orientation),
            slab=state.slab,
            modality=state.modality,
            model_modality=self.modality,
            corrected_masks=state.get_corrected_targets(),
            overrides=record.override_checks,
        )

    def compute_digest(self, state: ScanState, record: Record) -> str:
        """Identifies the settings, the metadata and the corrections that the scan's measurements must come from."""
        correction_ids = [mask.correction_id for mask in state.masks.values()]
        context = json.loads(json.dumps(vars(self.build_context(state, record))), parse_int=float)  # 24 equals 24.0
        return compute_value_digest([self._digest, correction_ids, context])[:16]

    def update_findings(self, state: ScanState, scan: Scan, masks: Masks) -> Mask:
        """Inspect the scan's pixels, and return the gradable mask. It restricts only the masks of an OCTA model."""
        state.findings, gradable = inspect_scan(scan, masks)
        state.is_assessed = True
        if self.modality.upper() != "OCTA":
            return np.ones_like(gradable) if scan.valid is None else scan.valid
        return gradable

    def update_measurements(
        self, state: ScanState, record: Record, masks: Masks, valid: Mask | None, uncorrected_faz: Mask | None
    ) -> None:
        """Check and measure the scan without its pixels."""
        context = self.build_context(state, record)
        measurements = measure_scan(
            masks, state.findings, context, valid=valid, uncorrected_faz=uncorrected_faz, settings=self.settings
        )
        state.values = {name: round_value(value) for name, value in measurements.values.items()}
        state.notes, state.measurement_digest = list(measurements.notes), self.compute_digest(state, record)
        state.fovea, state.corrected_spacing_mm = measurements.fovea, measurements.spacing_mm
        if check := measurements.check:
            state.check, state.quality_score = check, round_value(check.score)
            state.quality_flags, state.quality_reasons = list(check.flags), list(check.reasons)

    def select_measured_masks(
        self, state: ScanState, record: Record, masks: Masks, valid: Mask | None
    ) -> tuple[Masks, Mask]:
        """The targets' masks as they were measured, and the region in which they were."""
        region = select_measured_region(masks, self.build_context(state, record), valid)
        targets = {target: mask for target, mask in masks.items() if target != GRADABLE}
        if FAZ in targets and state.check and not state.check.has_fovea:
            targets[FAZ] = np.zeros_like(targets[FAZ])
        return targets, np.ones(state.shape, bool) if region is None else region


def round_value(value: float | None) -> float | None:
    """`value` to six significant digits, or None if it is not finite."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None
