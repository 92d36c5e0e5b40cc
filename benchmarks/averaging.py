"""Repeat correlation of the masks of `octaseg average` and of single scans, against a repeat that neither contains."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from data_sets import read_data_set
from markdown_tables import format_table
from scipy import stats
from studies import build_manifest_row, write_manifest

from octaseg.api import Model, load_model
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.core.scan import Scan
from octaseg.core.targets import VESSEL
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_scan
from octaseg.metrics.agreement import compute_repeat_correlation
from octaseg.registration import register
from octaseg.study_analysis import run_average
from octaseg.study_analysis.average.manifest import COUNT_COLUMN

AVERAGED_COUNT = 3


def score_scan(model: Model, scan: Scan, held_out: Scan) -> tuple[float, float]:
    """The repeat correlation of the scan's vessel mask, and its area density."""
    mask = model.segment(scan)[VESSEL]
    return compute_repeat_correlation(register(scan.pixels, held_out.pixels), mask, held_out.pixels), mask.mean()


def score_eye(model: Model, records: Sequence[Record], directory: Path) -> np.ndarray | None:
    """[mean single scan, best single scan, average] × [correlation, density]; None unless all three were averaged."""
    *averaged_records, held_out_record = records
    manifest = write_manifest(list(map(build_manifest_row, averaged_records)), directory / "repeats_to_average.csv")
    average, *_ = read_manifests(run_average(manifest, directory).manifest)
    if average.extra[COUNT_COLUMN] != str(AVERAGED_COUNT):
        return None
    held_out = read_scan(held_out_record)
    singles = [score_scan(model, read_scan(record), held_out) for record in averaged_records]
    return np.array([np.mean(singles, axis=0), max(singles), score_scan(model, read_scan(average), held_out)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--output_dir", type=Path, required=True)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    model, groups = load_model(), group_repeats(read_data_set(args.data, "octa25k"))
    scores_by_title: dict[str, list[np.ndarray]] = {"Test split": [], "All splits": []}
    for group in (group for group in groups if len(group) > AVERAGED_COUNT):
        scores = score_eye(model, group[: AVERAGED_COUNT + 1], args.output_dir / group[0].eye_id)
        for title in () if scores is None else list(scores_by_title)[group[0].split != "test" :]:
            scores_by_title[title].append(scores)
    rows = []
    for title, eye_scores in scores_by_title.items():
        single, best, average = np.transpose(eye_scores, (1, 2, 0))
        gains = average[0] - single[0]
        low, high = stats.ttest_1samp(gains, 0).confidence_interval()
        rows.append(
            {
                "Eyes": f"{title}, {len(gains)}",
                "Single scan": f"{single[0].mean():.3f}",
                "Best of the three": f"{best[0].mean():.3f}",
                "Average": f"{average[0].mean():.3f}",
                "Gain over a single scan (95% CI)": f"{gains.mean():+.3f} ({low:.3f} to {high:.3f})",
                "Eyes that gain": int((gains > 0).sum()),
                "Area density: single, average": f"{single[1].mean():.3f}, {average[1].mean():.3f}",
            }
        )
    print(format_table(rows))


if __name__ == "__main__":
    main()
