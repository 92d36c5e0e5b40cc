"""The main job: from scans to masks, measurements and a report."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.arrays import Pixels
from ..core.errors import UserError
from ..core.record import Record
from ..io.bundle_files import read_config
from ..io.sources import list_scans
from ..measure import MeasureSettings
from ..results import ResultFolder
from .backend import Backend, Sample
from .description import build_model_description
from .engine import segment_records
from .runtime import RuntimeSegmenter
from .specification import get_arguments, read_specification, resolve_references

OPTIONS = ("masks_only", "save_probabilities", "update_model", "replace_scans", "show_scan_images")


@dataclass(kw_only=True)
class Analysis:
    """Segments only the scans that `output_dir` lacks. A failed scan gets a row, and an error is raised at the end.

    Under `torchrun` the processes divide the scans, and the main process writes the tables.
    """

    segmenter: Backend
    records: Sequence[Record]
    outputs: Sequence[str]
    output_dir: Path
    model: dict[str, Any]
    measure_settings: MeasureSettings | None = None
    masks_only: bool = False
    save_probabilities: bool = False
    update_model: bool = False
    replace_scans: bool = False
    show_scan_images: bool | None = None

    def run(self) -> None:
        group = self.segmenter.process_group
        if group.rank != 0:
            if (shared_run := group.gather(None)[0]) is not None:
                with ResultFolder.attach(shared_run) as results:
                    self._segment_records(results, shared_run.records)
                group.gather(results.progress())
            return
        with ExitStack() as stack:
            shared_run = None
            try:
                results = stack.enter_context(self._open_results())
                pending_records = results.pending()
                shared_run = results.share(pending_records) if group.size > 1 else None
            finally:
                group.gather(shared_run)  # None after an error, which ends the other processes
            self._segment_records(results, pending_records)
            for progress in group.gather(None)[1:]:
                results.merge(progress)
            summary = results.finish()
        print(summary.text, file=sys.stderr)
        if summary.failed:
            raise UserError(f"{summary.failed} of the scans failed; their rows in results.csv give the causes")

    def _open_results(self) -> ResultFolder:
        return ResultFolder(
            self.output_dir,
            self.records,
            targets=self.outputs,
            run=self.model,
            measure_settings=self.measure_settings,
            analyse=not self.masks_only,
            save_probabilities=self.save_probabilities,
            update_model=self.update_model,
            replace_scans=self.replace_scans,
            show_scan_images=self.show_scan_images,
        )

    def _segment_records(self, results: ResultFolder, pending_records: Sequence[Record]) -> None:
        def save_sample(sample: Sample) -> None:
            probabilities = _compute_probabilities(sample["logits"]) if results.settings.save_probabilities else {}
            results.add(sample["record"], sample["scan"], sample["masks"], probabilities)

        group = self.segmenter.process_group
        assigned_records = pending_records[group.rank :: group.size]
        segment_records(self.segmenter, assigned_records, save_sample, results.fail, show_progress=group.rank == 0)


def build_runtime_analysis(bundle: Path, **settings: Any) -> Analysis:
    """The `evaluator` of the bundle's `inference.json`, on the runtime backend and without MONAI."""
    specification = read_specification(bundle, **settings)
    config = specification.config
    measure_arguments = get_arguments(config, "measure_settings", "octaseg.measure.MeasureSettings")
    return Analysis(
        segmenter=RuntimeSegmenter(specification),
        records=list_scans(**get_arguments(config, "dataset", "octaseg.io.sources.list_scans")),
        outputs=specification.to_masks.outputs,
        output_dir=Path(config["output_dir"]).expanduser(),
        model=build_model_description(config, read_config(bundle, "metadata"), specification.weights_sha256),
        measure_settings=MeasureSettings(**measure_arguments),
        **resolve_references(config, {name: value for name, value in config["evaluator"].items() if name in OPTIONS}),
    )


def _compute_probabilities(logits: dict[str, Pixels]) -> dict[str, Pixels]:
    from scipy.special import expit  # slow to import

    return {target: expit(values) for target, values in logits.items()}
