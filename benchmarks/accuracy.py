"""Accuracy, repeatability and response to edits of the scan, for models and two thresholds. Prints a Markdown table.

`--split val` is for choosing between models: it reads no test scan, and nothing of OCTA-500 or DRAC.
The thresholds take their FAZ from `--reference`, whose masks also locate the edits, so all methods get the same inputs.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import perturbations
from scipy.stats import mannwhitneyu

from octaseg import classical
from octaseg.api import Model, load_model
from octaseg.core.arrays import Masks
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.core.scan import Scan
from octaseg.core.targets import FAZ, LARGE_VESSEL, VESSEL
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import build_scan_from_array, read_label, read_scan
from octaseg.measure import measure_masks
from octaseg.measure.repeatability import compute_icc, compute_within_eye_cov
from octaseg.metrics.agreement import compute_repeat_correlation
from octaseg.metrics.scores import compute_dice
from octaseg.registration import register_repeats
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

Figures = Iterator[tuple[str, float]]
AREA, LENGTH, NONPERFUSION = "vessel_area_density", "vessel_length_density_per_mm", "nonperfusion_area_mm2"
COLUMN_TITLES = {AREA: "area density", LENGTH: "length density", "fd300": "FD-300", NONPERFUSION: "non-perfusion"}
DATASET_TITLES = {
    "octa25k": "OCTA-25K",
    "rossa": "ROSSA",
    "kreitner": "Kreitner (synthetic)",
    "octa500_3mm": "OCTA-500 3 mm",
    "octa500_6mm": "OCTA-500 6 mm",
}
FIRST_SEED = {"val": 50_000, "test": 60_000}  # of simulated eyes; the recipe trains on others
THRESHOLDS = {"Otsu": classical.otsu, "Local mean": classical.local_mean}


class Benchmark:
    """Each `score_*` method yields the named figures of one model or threshold."""

    def __init__(self, method: Model | Callable[..., np.ndarray], args: argparse.Namespace) -> None:
        self.method, self.args, self.is_model = method, args, isinstance(method, Model)
        self.is_test = args.split == "test"

    def get_records(self, dataset: str, split: str | None = None) -> list[Record]:
        """OCTA-500 6 mm has no test split and trained nothing, so all of it is a test set."""
        split = split or ("all" if dataset == "octa500_6mm" else self.args.split)
        return [
            record for record in read_manifests(self.args.data / f"{dataset}.csv") if split in (record.split, "all")
        ]

    def segment_scan(self, scan: Scan, record: Record | None = None) -> Masks:
        """`scan` may be an edited copy of `record`."""
        if isinstance(self.method, Model):
            return self.method.segment(scan)
        faz = self.get_reference_masks(record)[FAZ] if record else np.zeros(scan.pixels.shape, bool)
        return {VESSEL: self.method(scan.pixels) > 0, FAZ: faz}

    def get_reference_masks(self, record: Record) -> Masks:
        if (key := str(record.image)) not in REFERENCE_MASKS:
            REFERENCE_MASKS[key] = load_cached_model(self.args.reference).segment(read_scan(record))
        return REFERENCE_MASKS[key]

    def measure_scan(self, scan: Scan, record: Record) -> dict[str, float]:
        masks = {name: mask for name, mask in self.segment_scan(scan, record).items() if name != LARGE_VESSEL}
        values = measure_masks(masks, spacing_mm=scan.spacing_mm, valid=scan.valid).values
        return {name: np.nan if value is None else value for name, value in values.items()}

    def iterate_edited_datasets(self) -> Iterator[tuple[str, list[Record]]]:
        for dataset in ("octa25k", "rossa", *(("octa500_3mm", "octa500_6mm") if self.is_test else ("kreitner",))):
            records = self.get_records(dataset)
            indices = np.linspace(0, len(records) - 1, min(len(records), self.args.edited_scans)).astype(int)
            yield DATASET_TITLES[dataset], [records[index] for index in indices]

    def score_repeats(self) -> Figures:
        groups = group_repeats(self.get_records("octa25k"))
        records = [record for group in groups for record in group]
        repeats = register_repeats(records, cache_dir=self.args.pair_cache)
        scans = {record.image: read_scan(record) for record in records}
        masks = {image: self.segment_scan(scan)[VESSEL] for image, scan in scans.items()}
        correlations = [
            compute_repeat_correlation(registration, masks[fixed.image], scans[moving.image].pixels)
            for pair in repeats.pairs + repeats.dropped
            for registration, fixed, moving in (
                (pair.registration, pair.fixed, pair.moving),
                (pair.registration.inverse(), pair.moving, pair.fixed),
            )
        ]
        yield f"Repeat correlation ({len(correlations) // 2} pairs)", np.mean(correlations)
        yield "Mean area density", np.mean([mask.mean() for mask in masks.values()])
        rows = [[self.measure_scan(scans[record.image], record) for record in group] for group in groups]
        for column, title in COLUMN_TITLES.items():
            values = [[row[column] for row in group] for group in rows]
            yield f"ICC, {title} ({len(groups)} eyes)", compute_icc(values)
            yield f"CoV, {title}", compute_within_eye_cov(values)

    def score_local_edits(self) -> Figures:
        for title, records in self.iterate_edited_datasets():
            figures = defaultdict(list)
            for seed, record in enumerate(records):
                for name, value in self._edit_regions(record, np.random.default_rng(seed)):
                    figures[name].append(value)
            yield from ((f"{name}, {title}", np.mean(np.ma.masked_invalid(values))) for name, values in figures.items())

    def _edit_regions(self, record: Record, rng: np.random.Generator) -> Figures:
        image, reference = cv2.imread(str(record.image), cv2.IMREAD_GRAYSCALE), self.get_reference_masks(record)
        fov_mm = record.fov_mm[0]

        def compute_density(edited: np.ndarray, region: np.ndarray) -> float:
            return self.segment_scan(build_scan_from_array(edited, fov_mm=fov_mm))[VESSEL][region].mean()

        original = self.segment_scan(build_scan_from_array(image, fov_mm=fov_mm))[VESSEL]
        bed = (cv2.dilate(reference[LARGE_VESSEL].view(np.uint8), np.ones((3, 3), np.uint8)) == 0) & ~reference[FAZ]
        for name, sigma in (("white", 0.0), ("smoothed", 1.0)):
            density = compute_density(perturbations.shuffle_pixels(image, bed, sigma, rng), bed)
            yield f"Shuffled capillaries, {name}: density kept", density / original[bed].mean()
        for diameter_mm in (0.6, 2.0) if fov_mm >= 6 else (0.6,):
            disc = perturbations.draw_disc(reference[FAZ], diameter_mm / 2 * len(image) / fov_mm, rng)
            density = compute_density(perturbations.fill_with_grey_noise(image, disc, rng), disc)
            yield f"Grey disc of {diameter_mm:g} mm: fraction marked", density
        disc = perturbations.draw_disc(reference[FAZ], len(image) / 8, rng)
        density = compute_density(np.where(disc, perturbations.quantise(image / 2), image), disc)
        yield "Disc dimmed by half: density kept", density / original[disc].mean()

    def score_corruptions(self) -> Figures:
        for title, records in self.iterate_edited_datasets():
            changes = defaultdict(list)
            for record in records:
                image, fov_mm = cv2.imread(str(record.image), cv2.IMREAD_GRAYSCALE), record.fov_mm[0]
                original = self.measure_scan(build_scan_from_array(image, fov_mm=fov_mm), record)
                for name, corrupt in perturbations.CORRUPTIONS.items():
                    values = self.measure_scan(build_scan_from_array(corrupt(image), fov_mm=fov_mm), record)
                    for column in (AREA, LENGTH, NONPERFUSION):
                        changes[name, column].append(np.divide(values[column], original[column]) - 1)
            for (name, column), values in changes.items():
                yield f"Median change, {name}, {COLUMN_TITLES[column]}, {title}", np.nanmedian(values)

    def score_disease(self) -> Figures:
        if not self.is_test:
            return
        groups = {}
        for dataset in ("octa500_3mm", "octa500_6mm"):
            records = {record.eye_id: record for record in self.get_records(dataset, "all")}.values()
            groups[DATASET_TITLES[dataset]] = [
                [record for record in records if record.extra["diagnosis"] == name] for name in ("DR", "NORMAL")
            ]
        excellent = [record for record in self.get_records("drac") if record.extra["quality_grade"] == "excellent"]
        groups["DRAC excellent"] = [[r for r in excellent if (r.extra["dr_grade"] != "none") == dr] for dr in (1, 0)]
        for title, both_groups in groups.items():
            rows = [[self.measure_scan(read_scan(record), record) for record in group] for group in both_groups]
            diseased, healthy = ([row["nonperfusion_fraction"] for row in group] for group in rows)
            auc = mannwhitneyu(diseased, healthy, nan_policy="omit").statistic / np.isfinite(diseased).sum()
            yield (
                f"AUC of non-perfusion, {title} ({len(diseased)} DR, {len(healthy)} not)",
                auc / np.isfinite(healthy).sum(),
            )
            yield f"Median non-perfusion fraction without DR, {title}", np.nanmedian(healthy)
            diseased, healthy = (np.mean([row[AREA] for row in group]) for group in rows)
            yield f"Area density in DR, relative change, {title}", diseased / healthy - 1

    def score_labels(self) -> Figures:
        datasets = ["rossa", "octa25k", "kreitner", *(("octa500_3mm", "octa500_6mm") if self.is_test else ())]
        groups = {DATASET_TITLES[dataset]: self.get_records(dataset) for dataset in datasets}
        groups["deep plexus"] = self.get_records("octa25k_deep", "val")
        if self.is_test:
            records = self.get_records("octa500_3mm", "all") + groups["OCTA-500 6 mm"]
            groups["OCTA-500"] = [replace(r, labels={VESSEL: r.labels[VESSEL]}) for r in records if VESSEL in r.labels]
        for title, records in groups.items():
            targets = [name for name in (LARGE_VESSEL, FAZ, VESSEL) if all(name in r.labels for r in records)]
            figures = defaultdict(list)
            for record in records if self.is_model or VESSEL in targets else ():
                masks = self.segment_scan(read_scan(record))
                labels = {name: read_label(record.labels[name], masks[VESSEL].shape) for name in targets}
                for name, label in labels.items():
                    figures[f"Dice, {name}"].append(compute_dice(masks[name], label))
                if record.fov_mm and self.is_model:
                    unscaled_masks = self.segment_scan(read_scan(replace(record, fov_mm=None)))
                    for name, label in labels.items():
                        figures[f"Dice, {name} without a field size"].append(compute_dice(unscaled_masks[name], label))
                if FAZ in labels and record.fov_mm:
                    area_error = abs(masks[FAZ].sum() / labels[FAZ].sum() - 1)
                    figures["FAZ area over 25% off, fraction of scans"].append(area_error > 0.25)
                if record.slab == "deep":
                    figures["Large-vessel area density"].append(masks[LARGE_VESSEL].mean())
            yield from (
                (f"{name}, {title} ({len(records)} scans)", np.mean(values)) for name, values in figures.items()
            )

    def score_simulation(self, eye_count: int = 16) -> Figures:
        ranges, true_losses, measured_losses = [], [], []
        for index in range(eye_count):
            healthy, diseased = simulate_scans(
                FIRST_SEED[self.args.split] + index, 0.05 + 0.4 * index / (eye_count - 1)
            )
            densities = [self.segment_scan(scan)[VESSEL].mean() for scan, _ in healthy]
            scan, labels = diseased[scanner_index := index % len(SCANNERS)]
            ranges.append(np.ptp(densities))
            true_losses.append(1 - labels[VESSEL].mean() / healthy[scanner_index][1][VESSEL].mean())
            measured_losses.append(1 - self.segment_scan(scan)[VESSEL].mean() / densities[scanner_index])
        yield (
            f"Simulated: slope of measured on true loss ({eye_count} eyes)",
            np.polyfit(true_losses, measured_losses, 1)[0],
        )
        yield "Simulated: range of area density over four scanners", np.mean(ranges)

    def score_speed(self) -> Figures:
        """The CPU time of the exported network's forward pass, alternating with the reference's."""
        if not isinstance(self.method, Model):
            return
        for fov_mm, size, run_count in ((3, 304, 15), (12, 1024, 4)):
            scan = build_scan_from_array(np.random.default_rng(0).random((size, size)), fov_mm=fov_mm)
            segmenters = self.method.segmenter, load_cached_model(self.args.reference).segmenter
            durations = np.zeros((run_count, 2))
            for run_index, index in np.ndindex(durations.shape):
                sample, start = segmenters[index].preprocess({"image": scan}), time.process_time()
                segmenters[index].predict([sample])
                durations[run_index, index] = time.process_time() - start
            yield f"Forward time over the reference's, {fov_mm} mm", np.divide(*np.median(durations, axis=0))


REFERENCE_MASKS: dict[str, Masks] = {}
load_cached_model = cache(partial(load_model, backend="runtime"))


@cache
def simulate_scans(seed: int, capillary_loss: float) -> list[list[tuple[Scan, Masks]]]:
    """One anatomy, without and with capillary loss, through each scanner."""
    eyes = simulate_eye(seed), simulate_eye(seed, capillary_loss=capillary_loss)
    scans = ([scan_eye(eye, scanner=name, seed=4 * seed + n) for n, name in enumerate(SCANNERS)] for eye in eyes)
    return [[(build_scan_from_array(scan.pixels, fov_mm=3), scan.labels) for scan in row] for row in scans]


def main() -> None:
    parts = [name.removeprefix("score_") for name in vars(Benchmark) if name.startswith("score_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the manifests")
    parser.add_argument("--methods", nargs="+", default=["acrross", *THRESHOLDS], help="bundles and thresholds")
    parser.add_argument("--reference", default="acrross", help="an exported bundle, such as that of an earlier release")
    parser.add_argument("--split", choices=list(FIRST_SEED), default="test")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--edited_scans", type=int, default=16, help="per data set")
    parser.add_argument("--pair_cache", type=Path, help="a directory of registered pairs")
    parser.add_argument("--cache_file", type=Path, help="a JSON file of finished parts; delete it when weights change")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    finished = json.loads(args.cache_file.read_text()) if args.cache_file and args.cache_file.exists() else {}
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for part in args.only:
        for method in args.methods:
            if (key := f"{args.split}/{args.edited_scans}/{method}/{part}") not in finished:
                benchmark = Benchmark(THRESHOLDS.get(method) or load_cached_model(method), args)
                finished[key] = {name: float(value) for name, value in getattr(benchmark, f"score_{part}")()}
                if args.cache_file:
                    args.cache_file.write_text(json.dumps(finished))
            for name, value in finished[key].items():
                table[name][method] = value
    headings = ["Figure", *(Path(method).name for method in args.methods)]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for name, values in table.items():
        print(f"| {name} | {' | '.join(f'{values[m]:.3f}' if m in values else '' for m in args.methods)} |")


if __name__ == "__main__":
    main()
