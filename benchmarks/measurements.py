"""Accuracy and repeatability of the measurements, for a model's masks and for Otsu masks.

Repeat the command with the same --output_dir to resume. New weights require a new --output_dir.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import phantoms
from data_sets import read_data_set
from markdown_tables import format_table
from PIL import Image

from octaseg import classical
from octaseg.core.atomic import write_atomically
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.core.targets import BUILTIN_TARGETS, FAZ, VESSEL, get_mask_column
from octaseg.io.reader import read_label, read_scan
from octaseg.measure import describe_columns, measure_masks
from octaseg.measure.repeatability import compute_icc, compute_within_eye_cov, filter_usable_groups

WHOLE_SCAN_COLUMNS = [column.name for column in describe_columns(BUILTIN_TARGETS) if column.is_primary]
OTSU_NOTE = (
    "Otsu gives all vessels only. Its FD-300, non-perfusion and intercapillary area use the model's FAZ; "
    "its FAZ, capillary and large-vessel cells are empty."
)
VESSEL_PHANTOMS = {
    "lines": phantoms.generate_lines,
    "sine curves": phantoms.generate_sine_curves,
    "grids": phantoms.generate_grids,
}
PHANTOM_GENERATORS = {
    **{
        f"{name}, {width_um} µm wide": partial(generate, width_um=width_um)
        for name, generate in VESSEL_PHANTOMS.items()
        for width_um in (10, 20, 40, 100)
    },
    "discs": partial(phantoms.generate_ellipses, aspect_ratio=1),
    "2:1 ellipses": partial(phantoms.generate_ellipses, aspect_ratio=2),
}
PHANTOM_COLUMN_TITLES = {
    "vessel_length_density_per_mm": "Length",
    "tortuosity": "Tortuosity",
    "vessel_area_density": "Area",
    "faz_area_mm2": "Area",
    "faz_perimeter_mm": "Perimeter",
    "faz_circularity": "Circularity",
}


def print_section(title: str, rows: Sequence[Mapping[str, object]], note: str = "") -> None:
    print("\n\n".join(filter(None, (f"### {title}", format_table(rows), note))), end="\n\n", flush=True)


def format_optional(value: float | None, format_spec: str) -> str:
    return "" if value is None else format(value, format_spec)


def analyze_records(args: argparse.Namespace, name: str, records: Sequence[Record]) -> pd.DataFrame:
    """The rows of `octaseg analyze`, in the order of `records`, with mask paths that include the output directory."""
    manifest, output_directory = args.output_dir / f"{name}.csv", args.output_dir / name
    rows = [
        {"image": record.image, "study_id": record.image.stem, "laterality": record.laterality}
        | {"fov_mm": record.fov_mm and "{1}x{0}".format(*record.fov_mm)}
        for record in records
    ]
    pd.DataFrame(rows).to_csv(manifest, index=False)
    command = [Path(sys.executable).with_name("octaseg"), "analyze", "--manifest", manifest, "--bundle", args.bundle]
    subprocess.run([*command, "--output_dir", output_directory], check=True, stdout=sys.stderr)
    results = pd.read_csv(output_directory / "results.csv", dtype={"image": str}).set_index("image")
    results = results.loc[[row["study_id"] for row in rows]].copy().reset_index()
    for column in map(get_mask_column, BUILTIN_TARGETS):
        results[column] = [output_directory / path for path in results[column]]
    return results


def measure_by_method(args: argparse.Namespace, name: str, records: Sequence[Record]) -> dict[str, pd.DataFrame]:
    """The measurements of the model's masks, and those of Otsu vessel masks with the model's FAZ."""
    model_results, otsu_rows = analyze_records(args, name, records), []
    for record, faz_path in zip(records, model_results[get_mask_column(FAZ)], strict=True):
        scan = read_scan(record)
        masks = {
            VESSEL: classical.otsu(scan.pixels, valid=scan.valid) > 0,
            FAZ: read_label(faz_path, scan.pixels.shape),
        }
        values = measure_masks(masks, spacing_mm=scan.spacing_mm, laterality=scan.laterality, valid=scan.valid).values
        otsu_rows.append({column: value for column, value in values.items() if not column.startswith("faz_")})
    return {"Model": model_results, "Otsu": pd.DataFrame(otsu_rows, columns=WHOLE_SCAN_COLUMNS, dtype=float)}


def compute_max_errors(shapes: Sequence[phantoms.Phantom], image_size: int) -> pd.Series:
    """The largest relative error of each column that has an expected value."""
    spacing_mm = phantoms.FIELD_SIZE_MM / image_size
    measured = pd.DataFrame([measure_masks(shape.masks, spacing_mm=spacing_mm).values for shape in shapes])
    expected = pd.DataFrame([shape.expected_values for shape in shapes])
    return (measured[expected.columns].astype(float) / expected - 1).abs().max(skipna=False)


def report_phantom_errors(args: argparse.Namespace) -> None:
    rows = []
    for name, generate in PHANTOM_GENERATORS.items():
        errors_304, errors_1024 = (100 * compute_max_errors(list(generate(size)), size) for size in (304, 1024))
        row = {"Shape": name} | dict.fromkeys(PHANTOM_COLUMN_TITLES.values(), "")
        for column in errors_304.index.intersection(list(PHANTOM_COLUMN_TITLES)):
            row[PHANTOM_COLUMN_TITLES[column]] = f"{errors_304[column]:.1f} / {errors_1024[column]:.1f}"
        rows.append(row)
    print_section("Known shapes", rows, "Largest error in %, for a 3 mm field drawn at 304 / 1024 px.")


def write_upsampled_scan(record: Record, directory: Path) -> Record:
    path = directory / record.image.name
    if not path.exists():
        with Image.open(record.image) as image, write_atomically(path) as temporary_path:
            image.resize((1024, 1024), Image.Resampling.BICUBIC).save(temporary_path)
    return replace(record, image=path)


def report_export_size_effect(args: argparse.Namespace) -> None:
    original_records = read_data_set(args.data, "octa500_3mm", split="test")[: args.limit]
    upsampled_records = [write_upsampled_scan(record, args.output_dir / "enlarged") for record in original_records]
    rows = {column: {"Measurement": column} for column in WHOLE_SCAN_COLUMNS}
    for case, fov_mm in (("with", (3, 3)), ("without", None)):
        original, upsampled = (
            analyze_records(args, f"export_{size}_{case}_field", [replace(record, fov_mm=fov_mm) for record in records])
            for size, records in ((304, original_records), (1024, upsampled_records))
        )
        for column, row in rows.items():
            changes = (upsampled[column] / original[column] - 1).dropna()
            magnitudes = changes.abs()
            summary = f"{changes.mean():+.1%}, {magnitudes.max():.1%}, {(magnitudes <= 0.02).sum()} of {len(changes)}"
            row[f"{case.title()} a field size"] = summary if len(changes) else ""
    note = "OCTA-500 3 mm test scans, enlarged bicubically. Mean change, largest change, and scans within 2%."
    print_section("An export at 1024 px against the scan at 304 px", list(rows.values()), note)


def report_faz_area_error(args: argparse.Namespace) -> None:
    records = read_data_set(args.data, "octa25k", split="test")[: args.limit]
    label_areas_mm2 = []
    for record in records:
        scan = read_scan(record)
        label_areas_mm2.append(read_label(record.labels[FAZ], scan.pixels.shape).sum() * np.prod(scan.spacing_mm))
    errors = analyze_records(args, "octa25k_test", records).faz_area_mm2 / label_areas_mm2 - 1
    row = {
        "Scans": len(records),
        "Empty cells": errors.isna().sum(),
        "Median error": f"{errors.abs().fillna(1).median():.1%}",
        "90th percentile": f"{errors.abs().fillna(1).quantile(0.9):.1%}",
        "Median signed error": f"{errors.median():+.1%}",
    }
    print_section("FAZ area against the OCTA-25K test labels", [row], "An empty cell counts as an error of 100%.")


def report_repeatability(args: argparse.Namespace) -> None:
    groups = group_repeats(read_data_set(args.data, "octa25k", split="test"))[: args.limit]
    records = [record for group in groups for record in group]
    group_indices = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    rows = {column: {"Measurement": column} for column in WHOLE_SCAN_COLUMNS}
    for method, table in measure_by_method(args, "octa25k_repeats", records).items():
        for column, row in rows.items():
            eyes = filter_usable_groups(values for _, values in table[column].groupby(group_indices))
            row[f"{method} CoV"] = format_optional(compute_within_eye_cov(eyes), ".1%")
            row[f"{method} ICC"] = format_optional(compute_icc(eyes), ".2f")
            row[f"{method} eyes, scans"] = f"{len(eyes)}, {sum(map(len, eyes))}" if eyes else ""
    note = f"Within-eye CoV and ICC(1,1). {OTSU_NOTE}"
    print_section("Repeatability on the OCTA-25K test repeats", list(rows.values()), note)


def report_speed(args: argparse.Namespace) -> None:
    records = read_data_set(args.data, "octa500_3mm", split="test")[: args.limit]
    durations_ms = []
    for row in analyze_records(args, "export_304_with_field", records).to_dict("records"):
        masks = {target: read_label(row[get_mask_column(target)], (304, 304)) for target in BUILTIN_TARGETS}
        start_time = time.process_time()
        measure_masks(masks, spacing_mm=3 / 304, laterality="OD")
        durations_ms.append(1000 * (time.process_time() - start_time))
    row = {"Scans": len(durations_ms), "Median ms of one core, 304 px, 3 mm": f"{np.median(durations_ms):.0f}"}
    print_section("Time", [row])


REPORTS = {
    "known_shapes": report_phantom_errors,
    "export_size": report_export_size_effect,
    "faz_area": report_faz_area_error,
    "repeatability": report_repeatability,
    "speed": report_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--bundle", default="acrross")
    parser.add_argument("--only", nargs="+", choices=REPORTS, default=list(REPORTS))
    parser.add_argument("--limit", type=int, help="the maximum number of scans or eyes in each group, for a quick run")
    args = parser.parse_args()
    args.output_dir.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    for name in args.only:
        REPORTS[name](args)


if __name__ == "__main__":
    main()
