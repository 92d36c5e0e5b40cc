"""Diabetic retinopathy against normal eyes in OCTA-500, compared by `octaseg stats`. Prints a Markdown table."""

import argparse
import sys
from pathlib import Path

import cv2
from data_sets import read_data_set
from markdown_tables import format_table
from studies import analyze_rows, build_manifest_row

from octaseg.statistics.comparison import Row
from octaseg.study_analysis import run_statistics
from octaseg.study_analysis.tables import format_numbers, format_p_value


def format_cells(row: Row, otsu_row: Row) -> dict[str, str]:
    interval = [row.get(name) for name in ("difference", "ci_low", "ci_high")]
    otsu_auc = f" ({otsu_row['auc']:.2f})" if "auc" in otsu_row else ""
    return {
        f"{row['fov_mm']} mm: difference (95% CI)": format_numbers(
            "{} ({} to {})", *interval, resolution=row.get("ci_high", 0) - row.get("ci_low", 0)
        ),
        f"Adjusted p, {row['fov_mm']} mm": format_p_value(row.get("p_adjusted")),
        f"AUC (Otsu), {row['fov_mm']} mm": f"{row['auc']:.2f}{otsu_auc}" if "auc" in row else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--output_dir", type=Path, required=True, help="a new one for new weights")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    rows = [
        build_manifest_row(record, slab="superficial", diagnosis=record.extra["diagnosis"])
        for name in ("octa500_3mm", "octa500_6mm")
        for record in read_data_set(args.data, name)
        if record.extra["diagnosis"] in ("DR", "NORMAL")
    ]
    result = run_statistics(analyze_rows(rows, args.output_dir / "study"), group="diagnosis", otsu=True)
    otsu_rows = {(row["measurement"], row["fov_mm"]): row for row in result.sensitivity}
    table: dict[str, dict[str, str]] = {}
    for row in result.comparisons:
        cells = format_cells(row, otsu_rows.get((row["measurement"], row["fov_mm"]), {}))
        table.setdefault(row["measurement"], {"Measurement": row["measurement"]}).update(cells)
        if row["measurement"] == "vessel_area_density":
            print(f"{row['fov_mm']} mm: {row['group_eye_count']} eyes with DR, {row['reference_eye_count']} normal\n")
    print(format_table(list(table.values())))
    print(result.text, file=sys.stderr)


if __name__ == "__main__":
    main()
