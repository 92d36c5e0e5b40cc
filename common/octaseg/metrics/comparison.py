"""Statistical comparison of several evaluations of the same scans."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict
from scipy import stats

from ..core.errors import UserError
from ..core.stored_json import read_json_model
from ..statistics.multiplicity import apply_holm_correction
from .scores import METRICS

SCAN_KEY = ["target", "image", "fingerprint"]
P_VALUE_COLUMNS = ("p_wilcoxon", "p_t")


class EvaluationMetadata(BaseModel):
    """`evaluation.json`. The extra fields are the model's description."""

    model_config = ConfigDict(extra="allow")

    split: str = ""
    scans: list[str] = []
    simulated: bool = False


class Comparison:
    """Evaluations with the same name are seeds of one method, and the score of a scan is its mean over the seeds.

    Neither seeds nor the scans of one subject are independent samples, so the tests use one mean difference for each
    subject: the patient if known, else the eye, else the scan.
    """

    def __init__(self, directories: Sequence[Path], names: Sequence[str]) -> None:
        tables = [_read_scores(path).assign(method=name) for path, name in zip(directories, names, strict=True)]
        self.run_counts = Counter(names)
        self.methods = list(self.run_counts)
        common_targets = set.intersection(*(set(table.target) for table in tables))
        self.targets = [target for target in tables[0].target.unique() if target in common_targets]
        if not self.targets:
            raise UserError("the evaluations have no target in common")
        tables = [table[table.target.isin(self.targets)] for table in tables]
        scan_sets = [set(table[SCAN_KEY].itertuples(index=False)) for table in tables]
        for directory, scans in zip(directories, scan_sets, strict=True):
            if unmatched_scans := scans ^ scan_sets[0]:
                raise UserError(
                    f"{directories[0]} and {directory} did not score the same scans ({min(unmatched_scans).image} "
                    "differs); evaluate all models on one manifest and split that none of them trained on"
                )
        paths = [directory / "evaluation.json" for directory in directories]
        self.is_simulated = any(read_json_model(path, EvaluationMetadata).simulated for path in paths if path.exists())
        rows = pd.concat(tables)
        self.subjects = rows.groupby(SCAN_KEY).subject.first()
        self.scores = rows.groupby(["method", *SCAN_KEY])[list(METRICS)].mean()

    def summarize_scores(self) -> list[dict[str, Any]]:
        return [
            {"target": target, "method": method, "metric": metric, "runs": self.run_counts[method]}
            | {"mean": values.mean(), "sd": values.std(), "scans": values.count()}
            for target, method in product(self.targets, self.methods)
            for metric, values in self.scores.loc[method, target].items()
        ]

    def run_tests(self) -> list[dict[str, Any]]:
        """Test each method against the first. Holm's correction is applied over methods, per target and metric."""
        reference, *methods = self.methods
        rows = []
        for target, metric in product(self.targets, METRICS):
            family: list[dict[str, Any]] = []
            for method in methods:
                differences = (self.scores.loc[method, metric] - self.scores.loc[reference, metric]).loc[target]
                differences = differences.dropna().groupby(self.subjects.loc[target]).mean()
                family.append(
                    {"target": target, "metric": metric, "method": method, "reference": reference}
                    | {"difference": differences.mean(), "subjects": len(differences), **run_paired_tests(differences)}
                )
            for column in P_VALUE_COLUMNS:
                for row, p_value in zip(family, apply_holm_correction([row[column] for row in family]), strict=True):
                    row[f"{column}_holm"] = p_value
            rows += family
        return rows


def run_paired_tests(differences: ArrayLike) -> dict[str, float]:
    """Two-sided p-values of Wilcoxon's signed-rank test and the paired t-test, for one difference per subject."""
    values = np.asarray(differences, float)
    if len(values) < 2 or not values.any():
        return dict.fromkeys(P_VALUE_COLUMNS, math.nan if len(values) < 2 else 1.0)
    p_t = stats.ttest_1samp(values, 0).pvalue if np.ptp(values) else math.nan
    return {"p_wilcoxon": float(stats.wilcoxon(values).pvalue), "p_t": float(p_t)}


def _read_scores(directory: Path) -> pd.DataFrame:
    path, columns = directory / "scores.csv", ["status", "patient_id", "eye_id", *SCAN_KEY, *METRICS]
    try:
        table = pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
        table[list(METRICS)] = table[list(METRICS)].replace("", "nan").astype(float)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{directory} contains no scores.csv; give the output_dir of an evaluation") from None
    except ValueError:
        raise UserError(f"{path} has missing columns or invalid values; run the evaluation again") from None
    table = table[table.status == "ok"]
    subjects = table.fingerprint.mask(table.eye_id != "", "eye " + table.eye_id)
    return table.assign(subject=subjects.mask(table.patient_id != "", "patient " + table.patient_id))
