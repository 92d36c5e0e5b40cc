"""The experiments of the tables, and a runner that trains and evaluates each of them once."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from tasks import TASK_NAMES, TaskManifests, write_task_manifests

from octaseg.bundle import open_workflow
from octaseg.io.bundle_files import compute_weights_digest, find_bundle, read_config

METHODS = ("source_only", "adda", "adaptsegnet", "advent", "cycada", "dcda", "oracle")
ALL_TASK_METHODS = ("source_only", "cycada", "dcda", "oracle")
ABLATIONS = ("no_source_segmenter", "no_segmentation_loss", "no_consistency_loss", "no_self_training")
HELD_OUT_METHODS = ("shipped_dcda", "shipped_acrross", "rossa_source_only")  # not trained on OCTA-500
OCT_TASK, CHASE_TASK = "octa_to_oct", "octa_to_chase"


@dataclass(frozen=True)
class ExperimentSpec:
    task: str
    method: str
    is_inverted: bool = False  # whether the target intensities are inverted
    seed: int = 0
    is_headline: bool = False  # whether it trains for the bundle's default number of steps

    @property
    def label(self) -> str:
        return self.method + ("_inverted" if self.is_inverted else "") + (f"_seed{self.seed}" if self.seed else "")

    @property
    def name(self) -> str:
        return f"{'headline/' if self.is_headline else ''}{self.task}/{self.label}"


def list_experiments() -> list[ExperimentSpec]:
    specs = [
        *(ExperimentSpec(OCT_TASK, method, invert) for method in (*METHODS, *ABLATIONS) for invert in (False, True)),
        *(ExperimentSpec(task, method) for task in TASK_NAMES[1:] for method in ALL_TASK_METHODS),
        *(ExperimentSpec(task, "source_only", is_inverted=True) for task in TASK_NAMES[1:]),
    ]
    headline_specs = [
        *(ExperimentSpec(OCT_TASK, "dcda", seed=seed) for seed in range(3)),
        *(ExperimentSpec(CHASE_TASK, method) for method in ("dcda", "oracle")),
        *(ExperimentSpec(task, "source_only", is_inverted=True) for task in (OCT_TASK, CHASE_TASK)),
        *(ExperimentSpec(OCT_TASK, method, is_inverted=method != "shipped_dcda") for method in HELD_OUT_METHODS),
    ]
    specs += [replace(spec, is_headline=True) for spec in headline_specs]
    return [spec for spec in specs if not (spec.method == "oracle" and spec.is_inverted)]


@dataclass(frozen=True)
class ExperimentRunner:
    data_directory: Path
    output_directory: Path
    step_count: int
    headline_step_count: int

    def run_experiment(self, spec: ExperimentSpec) -> None:
        directory = self._get_evaluation_directory(spec)
        if (directory / "done").exists():
            return
        task = self._get_manifests(spec.task)
        test_manifests = [test for _, test in task.oracle_folds] if spec.method == "oracle" else [task.test]
        for fold, manifest in enumerate(test_manifests):
            bundle = self._get_bundle_path(spec, fold)
            if not bundle.exists():
                self._train_bundle(_get_training_spec(spec), fold, bundle)
            # The six OCT test scans are also the unlabelled training target. No model is trained on a test label.
            settings: dict[str, Any] = {"split": "all", "reproducibility": False, "grid#invert": spec.is_inverted}
            open_workflow(bundle, "evaluate", manifest=manifest, output_dir=directory / str(fold), **settings).run()
        (directory / "done").touch()

    def read_scores(self, spec: ExperimentSpec) -> pd.DataFrame | None:
        """One row for each test scan, or None if the experiment has not completed."""
        directory = self._get_evaluation_directory(spec)
        if not (directory / "done").exists():
            return None
        return pd.concat(map(pd.read_csv, sorted(directory.glob("*/scores.csv"))), ignore_index=True)

    def read_cpu_minutes(self, spec: ExperimentSpec) -> float | None:
        """The CPU time since training was last resumed, excluding cached pre-training."""
        path = self._get_bundle_path(spec).with_suffix(".minutes")
        return float(path.read_text()) if path.exists() else None

    def has_collapse_warning(self, spec: ExperimentSpec) -> bool:
        return bool(read_config(self._get_bundle_path(spec), "metadata").get("warning"))

    def _get_manifests(self, task_name: str) -> TaskManifests:
        return write_task_manifests(task_name, self.data_directory, self.output_directory / "data")

    def _get_step_count(self, spec: ExperimentSpec) -> int:
        return self.headline_step_count if spec.is_headline else self.step_count

    def _get_evaluation_directory(self, spec: ExperimentSpec) -> Path:
        if spec.method.startswith("shipped"):
            digest = compute_weights_digest(self._get_bundle_path(spec))
            return self.output_directory / "shipped" / f"{spec.method}_{digest[:12]}"
        return self.output_directory / f"{self._get_step_count(spec)}_steps/scores/{spec.task}/{spec.label}"

    def _get_bundle_path(self, spec: ExperimentSpec, fold: int = 0) -> Path:
        if spec.method.startswith("shipped"):
            return find_bundle(spec.method.removeprefix("shipped_"))
        spec = _get_training_spec(spec)
        return self.output_directory / f"{self._get_step_count(spec)}_steps/runs/{spec.task}/{spec.label}_{fold}"

    def _train_bundle(self, spec: ExperimentSpec, fold: int, bundle: Path) -> None:
        task = self._get_manifests(spec.task)
        settings: dict[str, Any] = {
            "manifest": task.oracle_folds[fold][0] if spec.method == "oracle" else task.source,
            "target_manifest": task.target,
            "invert_target": spec.is_inverted,
            "max_steps": self._get_step_count(spec),
            "seed": spec.seed,
        }
        if spec.method in ("dcda", *ABLATIONS):
            base_bundle, overlays = "dcda", [f"ablations/{spec.method}"] if spec.method in ABLATIONS else []
            settings["pretraining_cache"] = self.output_directory / "pretraining"
        else:
            base_bundle, overlays = "baselines", ["adaptation", f"methods/{spec.method}"]
        start_time = time.process_time()
        open_workflow(base_bundle, "train", overlays=overlays, output_dir=bundle, **settings).run()
        bundle.with_suffix(".minutes").write_text(f"{(time.process_time() - start_time) / 60:.2f}")


def _get_training_spec(spec: ExperimentSpec) -> ExperimentSpec:
    """A source-only model is independent of the target, so it is reused across targets and inversion settings."""
    if spec.method == "rossa_source_only":
        spec = replace(spec, task=CHASE_TASK, method="source_only")
    return replace(spec, is_inverted=False) if spec.method == "source_only" else spec
