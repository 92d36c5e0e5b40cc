"""The methods and training conditions, and a runner that trains and evaluates each combination once."""

import math
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from octaseg.bundle import open_workflow
from octaseg.core.targets import LARGE_VESSEL, VESSEL


@dataclass(frozen=True)
class MethodSpec:
    bundle: str
    overlays: tuple[str, ...] = ()
    uses_repeats: bool = False  # whether it also trains on the second manifest of a condition
    is_trainable: bool = True
    uses_default_schedule: bool = False  # instead of the common step count
    settings: dict[str, Any] = field(default_factory=dict)


def _define_baseline(name: str, **options: Any) -> MethodSpec:
    return MethodSpec("baselines", (f"methods/{name}",), **options)


def _define_acrross(*overlays: str) -> MethodSpec:
    return MethodSpec("acrross", overlays, uses_repeats=True)


_MUON = {"_target_": "octaseg.training.Muon", "params": "$@objective.parameters()", "lr": 0.01, "weight_decay": 0.01}
METHODS = {
    "Compact U-Net": MethodSpec("baselines"),
    "Compact U-Net, default length": MethodSpec("baselines", uses_default_schedule=True),
    "Compact U-Net, one_scanner": MethodSpec("baselines", ("one_scanner",), uses_default_schedule=True),
    "U-Net": _define_baseline("unet"),
    "R2U-Net": _define_baseline("r2unet"),
    "CS-Net": _define_baseline("csnet"),
    "nnU-Net-style": _define_baseline("nnunet"),
    "nnU-Net-style, our optimiser": _define_baseline("nnunet", settings={"optimizer": _MUON}),
    "OCTA-Net": _define_baseline("octanet"),
    "FRNet-style": _define_baseline("frnet"),
    "Mean Teacher": _define_baseline("mean_teacher"),
    "MixMatch": _define_baseline("mixmatch"),
    "PSL-style": _define_baseline("psl"),
    "VICCE-style": _define_baseline("vicce", uses_repeats=True),
    "ACRROSS, default": _define_acrross(),
    "ACRROSS as published": _define_acrross("as_published"),
    "ACRROSS(CS-Net) as published": _define_acrross("as_published", "csnet"),
    "AE (no KL)": _define_acrross("as_published", "autoencoder"),
    "No per-scanner stems": _define_acrross("as_published", "one_stem"),
    "Otsu": _define_baseline("otsu", is_trainable=False),
    "Local mean": _define_baseline("local_mean", is_trainable=False),
    "Frangi": _define_baseline("frangi", is_trainable=False),
    "Díaz": _define_baseline("diaz", is_trainable=False),
    "Lu-style": _define_baseline("lu", is_trainable=False),
}

_OCTA500 = {"manifests": ("octa500_3mm", "repeats"), "targets": LARGE_VESSEL}
_SIMULATED = {"targets": LARGE_VESSEL, "label_patches": 32}
CONDITIONS: dict[str, dict[str, Any]] = {
    **{f"P = {patch_count}": _OCTA500 | {"label_patches": patch_count} for patch_count in (32, 64, 128)},
    **{f"N = {scan_count}": _OCTA500 | {"label_scans": scan_count} for scan_count in (4, 20)},
    "N = 140": _OCTA500,
    "P = 128 from 32 scans": _OCTA500 | {"label_patches": 128, "label_scans": 32},
    "capillaries": {"manifests": ("kreitner", "repeats"), "targets": VESSEL, "label_patches": 47, "label_scans": 22},
    "one scanner": _SIMULATED | {"manifests": ("simulated_labels", "one_scanner")},
    "four scanners": _SIMULATED | {"manifests": ("simulated_labels", "four_scanners")},
}


@dataclass(frozen=True, kw_only=True)
class ExperimentRunner:
    """Trains and evaluates on demand. Results that already exist in `directory` are reused."""

    directory: Path
    manifests: dict[str, Path]
    step_count: int
    pair_cache: Path

    def evaluate_run(
        self, method: str, condition: str, seed: int = 0, *, test_set: str = "octa500_3mm", **settings: Any
    ) -> Path:
        """Return the directory of the evaluation on `test_set`."""
        spec = METHODS[method]
        bundle = self._train_bundle(method, condition, seed) if spec.is_trainable else spec.bundle
        name = _build_directory_name(test_set, *(f"{key} {value}" for key, value in settings.items()))
        directory = self._get_run_directory(method, condition, seed) / name
        if not (directory / "done").exists():
            paths = {"manifest": self.manifests[test_set], "output_dir": directory, "pair_cache": self.pair_cache}
            overlays = () if spec.is_trainable else spec.overlays
            open_workflow(bundle, "evaluate", overlays=overlays, **paths | settings).run()
            (directory / "done").touch()
        return directory

    def read_scores(
        self,
        method: str,
        condition: str,
        seed: int = 0,
        *,
        target: str = LARGE_VESSEL,
        file_name: str = "scores.csv",
        **settings: Any,
    ) -> pd.DataFrame:
        table = pd.read_csv(self.evaluate_run(method, condition, seed, **settings) / file_name)
        return table[table.target == target]

    def read_cpu_seconds(self, method: str, condition: str, seed: int = 0) -> float:
        """The CPU time of a training run, including data loading; NaN if it was resumed."""
        path = self._get_run_directory(method, condition, seed) / "seconds"
        return float(path.read_text()) if path.exists() else math.nan

    def _train_bundle(self, method: str, condition: str, seed: int) -> Path:
        spec, directory = METHODS[method], self._get_run_directory(method, condition, seed)
        if (bundle := directory / "bundle").exists():
            return bundle
        settings = CONDITIONS[condition] | spec.settings | {"seed": seed, "pair_cache": self.pair_cache}
        manifests = [self.manifests[name] for name in settings.pop("manifests")[: 2 if spec.uses_repeats else 1]]
        if not spec.uses_default_schedule:  # the final weights are used, so that validation labels select nothing
            settings |= {"max_steps": self.step_count, "validate_every": self.step_count, "patience": None}
        print(f"\n{method}; {condition}; seed {seed}", file=sys.stderr)
        is_resumed, start_time = (directory / "bundle.work/checkpoint.pt").exists(), time.process_time()
        settings |= {"manifest": manifests, "output_dir": bundle}
        open_workflow(spec.bundle, "train", overlays=spec.overlays, **settings).run()
        if not is_resumed:
            (directory / "seconds").write_text(str(time.process_time() - start_time))
        return bundle

    def _get_run_directory(self, method: str, condition: str, seed: int) -> Path:
        return self.directory / _build_directory_name(condition, method, seed)


def _build_directory_name(*components: object) -> str:
    return re.sub(r"\W+", "_", " ".join(map(str, components)).lower())
