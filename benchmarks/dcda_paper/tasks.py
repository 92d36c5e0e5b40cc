"""The adaptation tasks: the labelled source scans, the unlabelled target scans and the test scans of each."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from octaseg.core.targets import LARGE_VESSEL, get_label_column
from octaseg.io.manifest_builder import write_manifest
from octaseg.simulation import write_cohort

TASK_NAMES = ("octa_to_oct", "oct_to_octa", "octa_to_chase", "simulated_octa_to_oct", "simulated_oct_to_octa")
LABEL_COLUMNS = [get_label_column(LARGE_VESSEL), "label_mask"]
PATH_COLUMNS = ["image", *LABEL_COLUMNS]
SIMULATED_EYE_COUNT = 36
SIMULATION_SEEDS = {"oct": 73, "octa": 74}  # distinct, so that the modalities have no eye in common


@dataclass(frozen=True)
class TaskManifests:
    source: Path
    target: Path  # without label columns
    test: Path
    oracle_folds: list[tuple[Path, Path]]  # the labelled target scans for training and for testing


@cache
def write_task_manifests(task_name: str, data_directory: Path, output_directory: Path) -> TaskManifests:
    def write_subset(name: str, table: pd.DataFrame) -> Path:
        path = output_directory / task_name / f"{name}.csv"
        write_manifest(table.drop(columns="split").to_dict("records"), path)
        return path

    source, target, test = _select_scans(task_name, data_directory, output_directory)
    # If the target scans are the test scans, the oracle uses two-fold cross-validation.
    folds = [(test[::2], test[1::2]), (test[1::2], test[::2])] if target is test else [(target, test)]
    return TaskManifests(
        source=write_subset("source", source),
        target=write_subset("target", target.drop(columns=LABEL_COLUMNS, errors="ignore")),
        test=write_subset("test", test),
        oracle_folds=[
            (write_subset(f"oracle{index}", train_scans), write_subset(f"oracle{index}_test", test_scans))
            for index, (train_scans, test_scans) in enumerate(folds)
        ],
    )


def _select_scans(task_name: str, data_directory: Path, output_directory: Path) -> tuple[pd.DataFrame, ...]:
    """The source, target and test scans."""
    if task_name.startswith("simulated"):
        source, target = (_simulate_cohort(modality, output_directory) for modality in task_name.split("_")[1::2])
        return source[source.split == "train"], target[target.split == "train"], target[target.split != "train"]
    if task_name == "octa_to_chase":
        rossa, chase = _read_manifest(data_directory / "rossa.csv"), _read_manifest(data_directory / "chase_db1.csv")
        return rossa[rossa.split == "train"], chase[chase.split == "train"], chase[chase.split == "test"]
    oct_scans = _read_manifest(data_directory / "octa500_oct.csv")
    octa_scans = pd.concat([_read_manifest(data_directory / f"octa500_{size}.csv") for size in ("3mm", "6mm")])
    octa_scans = octa_scans[~octa_scans.eye_id.isin(oct_scans.eye_id)]
    if task_name == "octa_to_oct":
        return octa_scans[octa_scans.split == "train"], oct_scans, oct_scans
    return oct_scans, octa_scans[octa_scans.split == "train"], octa_scans[octa_scans.split == "test"]


def _simulate_cohort(modality: str, output_directory: Path) -> pd.DataFrame:
    directory = output_directory / f"simulated_{modality}"
    if not (directory / "manifest.csv").exists():
        write_cohort(directory, eyes=SIMULATED_EYE_COUNT, repeats=1, modality=modality, seed=SIMULATION_SEEDS[modality])
    return _read_manifest(directory / "manifest.csv")


def _read_manifest(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).filter([*PATH_COLUMNS, "patient_id", "eye_id", "split", "fov_mm"])
    for column in table.columns.intersection(PATH_COLUMNS):
        table[column] = [path.parent / relative_path for relative_path in table[column]]
    return table
