"""Scoring a model against labels, and against itself on repeats."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.errors import UserError
from ..core.output_directory import validate_output_directory, validate_same_run
from ..core.record import Record
from ..core.repeats import group_repeats
from ..core.stored_json import read_json_model, write_json_model
from ..io.bundle_files import read_trained_on
from ..io.manifest import attach_custom_labels
from ..io.record_labels import compute_fingerprint, read_labels
from ..io.table_writer import write_table
from ..metrics.comparison import EvaluationMetadata
from ..metrics.scores import METRICS, score_mask
from ..results.provenance import count_simulated_scans
from .backend import Backend, Sample
from .engine import segment_records
from .reproducibility import Reproducibility

SPLITS = ("test", "val", "train", "all")
RUN_FILE, SCORES_FILE, SUMMARY_FILE = "evaluation.json", "scores.csv", "summary.csv"
SCORE_COLUMNS = ("image", "status", "message", "patient_id", "eye_id", "scanner", "target", *METRICS, "fingerprint")


class Evaluation:
    """Writes `scores.csv`, a row for each scan and target, and `summary.csv`, their mean and SD.

    With `reproducibility`, the split's repeats, labelled or not, also give `repeats.csv` and `reproducibility.csv`.
    `split` defaults to the test split, else the validation split, else all rows. Scans that trained the model are
    excluded unless `split` is `train` or `all`.
    """

    def __init__(
        self,
        *,
        segmenter: Backend,
        records: Sequence[Record],
        outputs: Sequence[str],
        output_dir: Path,
        bundle_root: Path,
        model: dict[str, Any],
        split: str | None = None,
        reproducibility: bool = False,
        pair_cache: Path | None = None,
    ) -> None:
        self.segmenter, self.outputs, self.output_directory = segmenter, list(outputs), Path(output_dir)
        self.split, self.records = _select_records(
            attach_custom_labels(records, outputs), outputs, split, reproducibility
        )
        self.reproducibility = Reproducibility(self.records if reproducibility else (), pair_cache=pair_cache)
        excludes_training_scans = model["weights_sha256"] and split not in ("train", "all")
        self.training_fingerprints = read_trained_on(Path(bundle_root)) if excludes_training_scans else set()
        is_simulated, scan_names = bool(count_simulated_scans(self.records)), [record.name for record in self.records]
        self.metadata = EvaluationMetadata(**model, simulated=is_simulated, split=self.split, scans=scan_names)
        if validate_output_directory(self.output_directory, marker=RUN_FILE, output_names=(SCORES_FILE, SUMMARY_FILE)):
            stored_run = read_json_model(self.output_directory / RUN_FILE, EvaluationMetadata).model_dump()
            validate_same_run(self.output_directory, stored_run, self.metadata.model_dump(mode="json"))
        self.rows_by_stem: dict[str, list[dict[str, Any]]] = {}
        self.excluded_records: list[Record] = []

    def run(self) -> None:
        if self.segmenter.process_group.rank != 0:  # comparing repeats needs all masks in one process
            return
        segment_records(self.segmenter, self.records, self._score_sample, self._record_failure, show_progress=True)
        if len(self.excluded_records) == len(self.records):
            raise UserError("every one of these scans trained the model; to score them regardless, give --split all")
        rows = [row for record in self.records for row in self.rows_by_stem.get(record.output_stem, ())]
        summary = _summarise_scores(pd.DataFrame(rows, columns=SCORE_COLUMNS))
        write_json_model(self.metadata, self.output_directory / RUN_FILE)
        write_table(rows, self.output_directory / SCORES_FILE, columns=SCORE_COLUMNS)
        write_table(summary, self.output_directory / SUMMARY_FILE, columns=["target", "metric", "mean", "sd", "scans"])
        self._print_summary(summary)
        self.reproducibility.write_tables(self.output_directory)
        if failure_count := sum(row["status"] == "failed" for row in rows):
            raise UserError(f"{failure_count} of the scans failed; their rows in {SCORES_FILE} give the causes")

    def _score_sample(self, sample: Sample) -> None:
        record = sample["record"]
        if (fingerprint := compute_fingerprint(sample["scan"])) in self.training_fingerprints:
            self.excluded_records.append(record)
            return
        try:
            labels, label_mask = read_labels(record, sample["scan"], self.outputs)
        except UserError as error:
            self._record_failure(record, str(error))
            return
        self.reproducibility.add_masks(record, sample["masks"], sample["scan"].valid)
        self.rows_by_stem[record.output_stem] = [
            _get_identifiers(record)
            | {"status": "ok", "target": target, "fingerprint": fingerprint}
            | score_mask(sample["logits"][target], sample["masks"][target], label >= 0.5, where=label_mask)
            for target, label in labels.items()
        ]

    def _record_failure(self, record: Record, message: str) -> None:
        self.rows_by_stem[record.output_stem] = [_get_identifiers(record) | {"status": "failed", "message": message}]

    def _print_summary(self, summary: list[dict[str, Any]]) -> None:
        lines = [f"Split: {self.split}{', SIMULATED' if self.metadata.simulated else ''}."]
        if not summary:
            lines.append(f"No scan was scored against a label for {', '.join(self.outputs)}.")
        if self.excluded_records:
            lines.append(f"Excluded {len(self.excluded_records)} scans that trained the model.")
        lines += ["{target:>12} {metric:<8} {mean:.3f} ± {sd:.3f} ({scans} scans)".format(**row) for row in summary]
        print(*lines, f"Each scan's scores are in {self.output_directory / SCORES_FILE}", sep="\n", file=sys.stderr)


def _select_records(
    records: Sequence[Record], outputs: Sequence[str], split: str | None, include_repeats: bool
) -> tuple[str, list[Record]]:
    """The labelled records determine the default split; without any, the repeats do."""
    labelled = [record for record in records if any(target in record.labels for target in outputs)]
    repeated = [record for group in group_repeats(records) for record in group] if include_repeats else []
    if split is None:
        available_splits = {record.split for record in labelled or repeated}
        split = next((name for name in ("test", "val") if name in available_splits), "all")
    if split not in SPLITS:
        raise UserError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
    scorable_stems = {record.output_stem for record in labelled + repeated}
    selected = [record for record in records if record.output_stem in scorable_stems and split in ("all", record.split)]
    if not selected:
        scope = "" if split == "all" else f" of the {split} split"
        raise UserError(f"no scan{scope} has a label for what this model segments: {', '.join(outputs)}")
    return split, selected


def _get_identifiers(record: Record) -> dict[str, Any]:
    return {"image": record.name, "patient_id": record.patient_id, "eye_id": record.eye_id, "scanner": record.scanner}


def _summarise_scores(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """Undefined scores are skipped, so each metric has its own count."""
    return [
        {
            "target": target,
            "metric": name,
            "mean": rows[name].mean(),
            "sd": rows[name].std(),
            "scans": rows[name].count(),
        }
        for target, rows in scores.groupby("target", sort=False)
        for name in METRICS
    ]
