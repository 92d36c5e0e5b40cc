"""`octaseg change` with real repeats posing as visits: false changes, and the detection of new non-perfusion.

With --fit, the shipped limits are first generated again, from the repeats outside the test splits.
Use a new --output_dir for new weights.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np
from data_sets import read_data_set
from markdown_tables import format_table
from perturbations import draw_disc, fill_with_grey_noise, quantise
from PIL import Image
from studies import analyze_rows, build_manifest_row

from octaseg.api import load_model
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.core.stored_json import write_json_model
from octaseg.core.targets import FAZ
from octaseg.io.reader import read_scan
from octaseg.registration import register
from octaseg.results import open_study
from octaseg.statistics.comparison import Row
from octaseg.statistics.visit_pairs import StudyVisits
from octaseg.study_analysis import run_change
from octaseg.study_analysis.change import shipped_limits
from octaseg.study_analysis.change.limits import fit_limits
from octaseg.study_analysis.change.perfusion import GAIN, LOSS
from octaseg.study_analysis.options import select_columns
from octaseg.study_analysis.rows import build_scan_rows
from octaseg.transforms.capillary_loss import extract_avascular_texture

# The data sets whose terms permit shipping what is fitted to them: their description, and the widths they stand for.
FITTED_SETS = {"octa25k": ("OCTA-25K, Topcon, 2.4 mm", (2.0, 4.0)), "rossa": ("ROSSA, 6 mm", (5.0, 7.0))}
PATCH_DIAMETER_MM = 0.4
PATCH_FILLS = ("the scan's own FAZ texture", "grey noise")
RecordPair = tuple[Record, Record]


def fit_shipped_limits(args: argparse.Namespace) -> None:
    fields = []
    for name, (description, fov_range_mm) in FITTED_SETS.items():
        groups = group_repeats(record for record in read_data_set(args.data, name) if record.split != "test")
        rows = [build_manifest_row(record, slab="superficial") for group in groups for record in group]
        with open_study(analyze_rows(rows, args.output_dir / f"fit_{name}")) as study:
            (pairs,) = StudyVisits(build_scan_rows(study)).list_repeat_pairs().values()
            limits = fit_limits(study, pairs, list(select_columns(study, [])), is_tolerance_limit=True)
        source = f"{max(limit.pair_count for limit in limits.values())} pairs of repeats in {description}"
        fields.append(shipped_limits.FieldLimits(source=source, fov_range_mm=fov_range_mm, limits=limits))
    model = shipped_limits.ShippedLimits(
        weights_sha256=study.settings.run["weights_sha256"],
        settings_digest=shipped_limits.compute_settings_digest(study.settings),
        fields=fields,
    )
    write_json_model(model, Path(shipped_limits.__file__).with_name(shipped_limits.FILE_NAME))


def compare_as_visits(pairs: Sequence[RecordPair], directory: Path, repeats: Sequence[Record] = ()) -> list[Row]:
    """Each pair is an eye of its own. `repeats` are added to the study with one visit."""
    rows = [
        build_manifest_row(record, eye_id=f"pair{index}", visit=visit, slab="superficial")
        for index, pair in enumerate(pairs)
        for visit, record in enumerate(pair)
    ]
    rows += [build_manifest_row(record, visit=0, slab="superficial") for record in repeats]
    return run_change(analyze_rows(rows, directory)).rows


def format_fraction(flags: Sequence[bool]) -> str:
    return f"{np.mean(flags):.1%} ({sum(flags)} of {len(flags)})" if flags else ""


def list_verdicts(rows: Sequence[Row], names: Sequence[str] | None = None) -> list[bool]:
    judged_rows = (row for row in rows if "exceeds_limit" in row and (names is None or row["measurement"] in names))
    return [row["exceeds_limit"] == "true" for row in judged_rows]


def report_false_changes(args: argparse.Namespace, groups: Sequence[Sequence[Record]]) -> None:
    pairs = [pair for group in groups for pair in combinations(group, 2)]
    rows_by_source = {"Shipped limits": compare_as_visits(pairs, args.output_dir / "unchanged")}
    # Two folds, so that no eye is judged by a limit from its own repeats.
    rows_by_source["Limits from the other half of the eyes"] = [
        row
        for fold in (0, 1)
        for row in compare_as_visits(
            [pair for group in groups[fold::2] for pair in combinations(group, 2)],
            args.output_dir / f"fold{fold}",
            [record for group in groups[1 - fold :: 2] for record in group],
        )
    ]
    table = [
        {
            "Limits": title,
            "Changes above the limit": format_fraction(list_verdicts(rows)),
            "Area density": format_fraction(list_verdicts(rows, ["vessel_area_density"])),
            "Patches": format_fraction(list_verdicts(rows, [LOSS, GAIN])),
            "Refused pairs": f"{sum('measurement' not in row for row in rows)} of {len(pairs)}",
        }
        for title, rows in rows_by_source.items()
    ]
    print(format_table(table), end="\n\n")
    counts = Counter(
        row["measurement"] for row in rows_by_source["Shipped limits"] if row.get("exceeds_limit") == "true"
    )
    print(f"Most often above the shipped limit: {counts.most_common(4)}\n", flush=True)


def write_patched_scans(pair: RecordPair, faz: np.ndarray, stem: Path, rng: np.random.Generator) -> dict[str, Path]:
    """The later scan with a disc of non-perfusion that is outside the FAZ and inside the earlier scan, by fill."""
    baseline, followup = map(read_scan, pair)
    overlap = register(followup.pixels, baseline.pixels).overlap
    disc = draw_disc(faz | ~overlap, PATCH_DIAMETER_MM / 2 / followup.spacing_mm[0], rng)
    image = quantise(255 * followup.pixels)
    images = {PATCH_FILLS[1]: fill_with_grey_noise(image, disc, rng)}
    if (texture := extract_avascular_texture(image, faz)) is not None:
        tiled = np.pad(texture, (0, max(image.shape)), mode="symmetric")[: image.shape[0], : image.shape[1]]
        images[PATCH_FILLS[0]] = np.where(disc, tiled, image)
    paths = {fill: stem.with_name(f"{stem.name}_{PATCH_FILLS.index(fill)}.png") for fill in images}
    for fill, path in paths.items():
        Image.fromarray(images[fill]).save(path)
    return paths


def report_patch_detection(args: argparse.Namespace, groups: Sequence[Sequence[Record]]) -> None:
    (directory := args.output_dir / "patched_scans").mkdir(parents=True, exist_ok=True)
    model, rng = load_model(), np.random.default_rng(0)
    pairs: dict[str, list[RecordPair]] = {fill: [] for fill in PATCH_FILLS}
    for index, (baseline, followup) in enumerate(pair for group in groups for pair in combinations(group, 2)):
        faz = model.segment(read_scan(followup))[FAZ]
        for fill, path in write_patched_scans((baseline, followup), faz, directory / str(index), rng).items():
            pairs[fill].append((baseline, replace(followup, image=path)))
    table = []
    for index, fill in enumerate(PATCH_FILLS):
        rows = compare_as_visits(pairs[fill], args.output_dir / f"patched{index}")
        table.append(
            {
                "Patch filled with": fill,
                "Found as a patch": format_fraction(list_verdicts(rows, [LOSS])),
                "Found by non-perfusion area": format_fraction(list_verdicts(rows, ["nonperfusion_area_mm2"])),
                "Found by area density": format_fraction(list_verdicts(rows, ["vessel_area_density"])),
                "Refused pairs": f"{sum('measurement' not in row for row in rows)} of {len(pairs[fill])}",
            }
        )
    print(format_table(table), end="\n\n", flush=True)


def report_different_eyes(args: argparse.Namespace, groups: Sequence[Sequence[Record]]) -> None:
    pairs = list(pairwise(group[0] for group in groups))
    rows = compare_as_visits(pairs, args.output_dir / "different_eyes")
    print(f"Pairs of different eyes that are refused: {sum('measurement' not in row for row in rows)} of {len(pairs)}")


def main() -> None:
    reports = {"unchanged": report_false_changes, "patches": report_patch_detection, "eyes": report_different_eyes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--fit", action="store_true", help="write the shipped limits first")
    parser.add_argument("--split", choices=("train", "val", "test"), default="test", help="of OCTA-25K, to score on")
    parser.add_argument("--only", nargs="*", choices=reports, default=list(reports), help="with no name, only --fit")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    if args.fit:
        fit_shipped_limits(args)
    for name in args.only:
        reports[name](args, group_repeats(read_data_set(args.data, "octa25k", split=args.split)))


if __name__ == "__main__":
    main()
