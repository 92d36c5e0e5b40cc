"""Train the shipped ACRROSS model. Run it again to resume after an interruption.

It learns the published labels, simulated eyes, and to predict the real repeats from each other. The `--teacher` bundle
supplies the labels that a scan lacks; synthetic lesions and artefacts then override what the teacher would fill in.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path

from simulated_scans import write_simulated_scans
from teacher_labels import complete_labels

from octaseg.api import load_model
from octaseg.bundle import open_workflow
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.core.targets import BUILTIN_TARGETS, get_label_column
from octaseg.io.manifest import read_manifests

Datasets = dict[str, list[Record]]

SAMPLING_WEIGHTS = {
    "octa25k_repeats": 1.3,
    "octa25k_single": 1.5,
    "rossa_manual": 2.2,
    "rossa_assisted": 0.8,
    "kreitner": 1.0,
    "simulated": 2.6,
}


def collect_datasets(data_directory: Path, work_directory: Path, simulated_eye_count: int) -> Datasets:
    octa25k, rossa, kreitner = (
        read_manifests(data_directory / f"{name}.csv") for name in ("octa25k", "rossa", "kreitner")
    )
    repeat_paths = {record.image for group in group_repeats(octa25k) for record in group}
    datasets = {
        "octa25k_repeats": [record for record in octa25k if record.image in repeat_paths],
        "octa25k_single": [record for record in octa25k if record.image not in repeat_paths],
        "rossa_manual": [record for record in rossa if record.extra["label_source"] == "manual"],
        "rossa_assisted": [record for record in rossa if record.extra["label_source"] != "manual"],
        "kreitner": kreitner,
        "simulated": write_simulated_scans(simulated_eye_count, work_directory / "simulated"),
    }
    return {name: [record for record in records if record.split != "test"] for name, records in datasets.items()}


def write_manifest(records: Sequence[Record], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "eye_id", "split", "fov_mm", *map(get_label_column, BUILTIN_TARGETS)])
        for record in records:
            labels = (record.labels.get(target, "") for target in BUILTIN_TARGETS)
            writer.writerow([record.image, record.eye_id, record.split, record.fov_mm and record.fov_mm[1], *labels])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="contains octa25k.csv, rossa.csv and kreitner.csv")
    parser.add_argument("--output_dir", type=Path, required=True, help="the new bundle is its subdirectory `final`")
    parser.add_argument("--pair_cache", type=Path, help="a directory of registered pairs to share with other runs")
    parser.add_argument("--simulated_eyes", type=int, default=70)
    parser.add_argument("--teacher", default="acrross", help="the bundle that makes the missing labels")
    parser.add_argument("--initial_weights", type=Path, help="a bundle to start from (default: random weights)")
    parser.add_argument("--max_steps", type=int, help="default: that of configs/shipped.json")
    args = parser.parse_args()
    work_directory, teacher = args.output_dir.resolve(), load_model(args.teacher)
    datasets, manifests = collect_datasets(args.data.resolve(), work_directory, args.simulated_eyes), []
    for name, records in datasets.items():
        labelled = [complete_labels(record, teacher, work_directory / "teacher_labels" / name) for record in records]
        manifests.append(write_manifest(labelled, work_directory / f"{name}.csv"))
    settings = {name: getattr(args, name) for name in ("pair_cache", "initial_weights", "max_steps")}
    open_workflow(
        "acrross",
        "train",
        overlays=["shipped"],
        output_dir=work_directory / "final",
        manifest=manifests,
        manifest_weights=[SAMPLING_WEIGHTS[name] for name in datasets],
        **{name: value for name, value in settings.items() if value is not None},
    ).run()


if __name__ == "__main__":
    main()
