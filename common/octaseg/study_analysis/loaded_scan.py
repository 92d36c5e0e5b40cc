"""A scan of a study with its pixels and masks, which can be measured again on another region or with other masks."""

from dataclasses import replace

from ..core.arrays import Mask, Masks
from ..core.targets import FAZ, GRADABLE
from ..quality import measure_scan
from ..results.scan_result import ScanResult
from ..results.scan_state import load_model_mask
from ..results.study import Study


class LoadedScan:
    """Raises SourceUnavailableError if the scan's file is not reachable."""

    def __init__(self, study: Study, result: ScanResult) -> None:
        state, analyzer = result.state, study.store.analyzer
        assert state is not None and analyzer is not None
        self.result, self.source = result, study.read_source_scan(result)
        self.valid = study.load_valid_mask(result)
        self.masks, self.region = analyzer.select_measured_masks(
            state, result.record, study.load_masks(result), self.valid
        )
        self._findings, self._settings = state.findings, analyzer.settings
        self._context = analyzer.build_context(state, result.record)
        is_faz_corrected = FAZ in self._context.corrected_masks
        self._uncorrected_faz = load_model_mask(study.store.database, state, FAZ) if is_faz_corrected else None
        self.corrected_masks = self._context.corrected_masks
        self.spacing_mm = state.corrected_spacing_mm

    def measure(self, *, region: Mask | None = None, masks: Masks | None = None) -> dict[str, float | None]:
        """`region` and `masks` replace the scan's own. A cell that is empty in results.csv stays empty."""
        measurements = measure_scan(
            {**self.masks, **(masks or {}), GRADABLE: self.region if region is None else region},
            self._findings,
            replace(self._context, corrected_masks=[*self._context.corrected_masks, GRADABLE]),
            valid=self.valid,
            uncorrected_faz=self._uncorrected_faz,
            settings=self._settings,
        )
        stored_values = self.result.values
        return {name: None if stored_values.get(name) is None else value for name, value in measurements.values.items()}
