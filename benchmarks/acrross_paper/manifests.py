"""The training and test manifests of the experiments."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from octaseg.core.targets import LARGE_VESSEL, get_label_column
from octaseg.io.manifest_builder import write_manifest
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

SCANNER_NAMES = list(SCANNERS)
LABELLED_SCANNER = SCANNER_NAMES[0]
Rows = list[dict[str, object]]


def write_manifests(data_directory: Path, output_directory: Path) -> dict[str, Path]:
    """Write the manifests that do not exist yet, and return the paths of all, by name."""
    simulate = partial(_simulate_scans, output_directory)
    rotating_scanners = {
        seed: [SCANNER_NAMES[(seed + repeat) % len(SCANNER_NAMES)] for repeat in range(3)] for seed in range(200, 212)
    }
    test_scanners = {seed: [*SCANNER_NAMES, LABELLED_SCANNER] for seed in range(300, 305)}
    row_builders: dict[str, Callable[[], Rows]] = {
        "repeats": partial(_select_repeats, data_directory, "train"),
        "test_repeats": partial(_select_repeats, data_directory, "test"),
        "octa500_all_vessels": partial(_select_vessel_labels, data_directory),
        "simulated_labels": partial(simulate, {seed: [LABELLED_SCANNER] for seed in range(100, 104)}, has_labels=True),
        "one_scanner": partial(simulate, {seed: [LABELLED_SCANNER] * 3 for seed in rotating_scanners}),
        "four_scanners": partial(simulate, rotating_scanners),
        "simulated_test": partial(simulate, test_scanners, split="test", has_labels=True),
    }
    paths = {name: data_directory / f"{name}.csv" for name in ("octa500_3mm", "octa25k", "kreitner")}
    for name, build_rows in row_builders.items():
        paths[name] = output_directory / f"{name}.csv"
        if not paths[name].exists():
            write_manifest(build_rows(), paths[name])
    return paths


def _select_repeats(data_directory: Path, split: str) -> Rows:
    table = pd.read_csv(data_directory / "octa25k.csv").drop(columns="faz_label")
    table = table[(table.split == split) & table.duplicated("eye_id", keep=False)]
    return table.assign(image=[data_directory / path for path in table.image]).to_dict("records")


def _select_vessel_labels(data_directory: Path) -> Rows:
    """The three OCTA-500 scans with capillary labels. No model that is evaluated on them is trained on OCTA-500."""
    return [
        {"image": data_directory / row.image, "vessel_label": data_directory / row.vessel_label}
        | {"fov_mm": 3, "scanner": row.scanner}
        for row in pd.read_csv(data_directory / "octa500_3mm.csv").dropna(subset="vessel_label").itertuples()
    ]


def _simulate_scans(
    directory: Path, scanners_by_seed: Mapping[int, Sequence[str]], *, split: str = "train", has_labels: bool = False
) -> Rows:
    directory.mkdir(parents=True, exist_ok=True)
    rows: Rows = []
    for seed, scanners in scanners_by_seed.items():
        eye = simulate_eye(seed)
        for repeat, scanner in enumerate(scanners):
            scan = scan_eye(eye, scanner=scanner, seed=10 * seed + repeat, move=repeat > 0)
            images = {"image": scan.pixels}
            if has_labels:
                images[get_label_column(LARGE_VESSEL)] = scan.labels[LARGE_VESSEL]
            rows.append({"eye_id": f"simulated{seed}", "scanner": scanner, "fov_mm": 3, "split": split})
            for column, image in images.items():
                rows[-1][column] = path = directory / f"{seed}_{repeat}_{scanner}_{column}.png"
                Image.fromarray(np.rint(image * 255).astype(np.uint8)).save(path)
    return rows
