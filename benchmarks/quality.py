"""The scan check on real and simulated scans: content, scale, fovea, FAZ, gradable area, score and time."""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from data_sets import read_data_set

from octaseg.api import SegmentedMasks, load_model, measure
from octaseg.core.record import Record
from octaseg.core.scan import Scan
from octaseg.core.targets import FAZ, VESSEL
from octaseg.io.reader import build_scan_from_array, read_label, read_scan
from octaseg.metrics.agreement import repeat_agreement
from octaseg.quality import ScanCheck, assess_quality, faz_evidence
from octaseg.quality.network_io import CLASSES
from octaseg.quality.score import LOW_SCORE
from octaseg.registration import register_repeats
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

REAL_SETS = ("octa25k", "rossa", "octa500_3mm", "octa500_6mm", "drac")
ARTEFACT_SCAN_NAMES = ("10124", "10017", "10169", "10031", "10043")  # of OCTA-500, 6 mm
SIMULATED_EYE_COUNT, GENERATED_EXAMPLE_COUNT, BOOTSTRAP_SAMPLE_COUNT = 40, 1500, 5000
MAX_FAZ_ERROR = 0.25
get_model = cache(load_model)


class Sample(NamedTuple):
    record: Record
    scan: Scan
    check: ScanCheck  # without masks


@cache
def load_samples(data: Path, name: str) -> list[Sample]:
    """The scans that did not train the check."""
    records = read_data_set(data, name)
    if name in ("octa25k", "rossa", "chase_db1"):
        records = [record for record in records if record.split != "train"]
    return [Sample(record, scan := read_scan(record), assess_quality(scan, {})) for record in records]


@cache
def segment_samples(data: Path, name: str) -> list[SegmentedMasks]:
    return [get_model().segment(sample.scan) for sample in load_samples(data, name)]


@cache
def simulate_scans(*, capillary_loss: float = 0.0, modality: str = "octa") -> list[Scan]:
    """Free of artefacts."""
    scans = []
    for seed, scanner in zip(range(SIMULATED_EYE_COUNT), cycle(SCANNERS)):
        eye = simulate_eye(seed, capillary_loss=capillary_loss)
        pixels = scan_eye(eye, scanner=scanner, seed=seed, artefacts=False, modality=modality).pixels
        scans.append(build_scan_from_array(pixels, fov_mm=3))
    return scans


def generate_noise_scans() -> Iterator[Scan]:
    rng = np.random.default_rng(1)
    distributions = rng.random, rng.standard_normal, rng.standard_exponential
    for sample_noise, sigma, size in product(distributions, (0.1, 0.7, 1.5, 3), (256, 304, 400)):
        yield build_scan_from_array(cv2.GaussianBlur(sample_noise((size, size)), (0, 0), sigma))


def format_count(values: Iterable[object]) -> str:
    values = list(map(bool, values))
    return f"{sum(values)} of {len(values)}"


def compute_auc(positives: list[float], negatives: list[float]) -> float:
    return float(np.mean(np.sign(np.subtract.outer(positives, negatives)) + 1) / 2)


def report_content(data: Path) -> None:
    from octaseg.training.scan_check.examples import generate_example
    from octaseg.training.scan_check.sources import load_sources

    names = (*REAL_SETS, "octa25k_deep", "octa500_oct", "chase_db1")
    groups = {name: [replace(sample.scan, slab="") for sample in load_samples(data, name)] for name in names}
    groups |= {"noise": list(generate_noise_scans()), "simulated OCT": simulate_scans(modality="oct")}
    sources = load_sources(data, "val")
    for index in range(GENERATED_EXAMPLE_COUNT):
        image, labels, _ = generate_example(np.random.default_rng([2, index]), sources)
        groups.setdefault(f"generated {CLASSES[int(labels[0])]}", []).append(Scan(pixels=image / np.float32(255)))
    for name, scans in groups.items():
        checks = [assess_quality(scan, {}) for scan in scans]
        rejected = format_count({"not_octa", "unsupported_slab"} & set(check.flags) for check in checks)
        slabs = dict(Counter(check.detected_slab for check in checks))
        dcda_count = sum("dcda" in check.unsupported_reason for check in checks)
        print(f"  {name}: {rejected} rejected, {dcda_count} pointed to dcda; {slabs}")


def restate_scale(scan: Scan, factor: float) -> Scan:
    return replace(scan, spacing_mm=(scan.spacing_mm[0] * factor, scan.spacing_mm[1] * factor))


def enlarge_scan(scan: Scan) -> Scan:
    pixels = cv2.resize(scan.pixels, (1024, 1024), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return build_scan_from_array(pixels, fov_mm=len(scan.pixels) * scan.spacing_mm[0])


def crop_centre(scan: Scan) -> Scan:
    margin = len(scan.pixels) // 4
    return Scan(pixels=scan.pixels[margin:-margin, margin:-margin].copy(), spacing_mm=scan.spacing_mm)


def report_scale(data: Path) -> None:
    groups = {name: [sample.scan for sample in load_samples(data, name)] for name in REAL_SETS}
    groups["octa500_3mm, enlarged to 1024 px"] = list(map(enlarge_scan, groups["octa500_3mm"][:50]))
    groups["octa500_6mm, central 3 mm"] = list(map(crop_centre, groups["octa500_6mm"]))
    groups["drac, central 6 mm"] = list(map(crop_centre, groups["drac"]))
    for name, scans in groups.items():
        checks = {factor: [assess_quality(restate_scale(scan, factor), {}) for scan in scans] for factor in (1, 0.5, 2)}
        estimates = [check.detected_fov_mm for check in checks[1] if check.detected_fov_mm]
        counts = "; ".join(
            f"×{factor}: {format_count(c.scale_conflict for c in row)}" for factor, row in checks.items()
        )
        print(f"  {name}: estimate {np.percentile(estimates, [5, 50, 95]).round(1)} mm; withheld when stated {counts}")


def crop_corner(scan: Scan, corner_index: int, *, has_dark_disc: bool) -> Scan:
    """2.5 mm of a 6 mm scan. The disc is 0.5 mm across."""
    size = round(2.5 / scan.spacing_mm[0])
    pixels = np.rot90(np.rot90(scan.pixels, corner_index)[:size, :size], -corner_index).copy()
    pixels[np.hypot(*(np.indices(pixels.shape) - size / 2)) < has_dark_disc * size / 10] *= 0.15
    return Scan(pixels=pixels, spacing_mm=scan.spacing_mm)


def crop_optic_disc(scan: Scan) -> Scan:
    """4.5 mm of a wide scan, around the brightest region in its middle rows."""
    size, height = round(4.5 / scan.spacing_mm[0]), len(scan.pixels)
    brightness = cv2.blur(scan.pixels, (size // 3, size // 3))[height // 3 : -height // 3]
    row, column = np.unravel_index(brightness.argmax(), brightness.shape)
    top, left = np.clip([row + height // 3 - size // 2, column - size // 2], 0, height - size)
    return Scan(pixels=scan.pixels[top : top + size, left : left + size].copy(), spacing_mm=scan.spacing_mm)


def select_drac_samples(data: Path, quality_grade: str, *dr_grades: str) -> list[Sample]:
    samples = [sample for sample in load_samples(data, "drac") if sample.record.extra["quality_grade"] == quality_grade]
    return [sample for sample in samples if not dr_grades or sample.record.extra["dr_grade"] in dr_grades]


def report_fovea(data: Path) -> None:
    for name in REAL_SETS:
        print(
            f"  {name}: no fovea in {format_count(not sample.check.has_fovea for sample in load_samples(data, name))}"
        )
    groups = {
        f"{name}, corners{', dark disc' * has_dark_disc}": [
            crop_corner(sample.scan, index, has_dark_disc=has_dark_disc)
            for index, sample in enumerate(load_samples(data, name))
        ]
        for name, has_dark_disc in product(("rossa", "octa500_6mm"), (False, True))
    }
    groups["drac, optic disc"] = [
        crop_optic_disc(sample.scan) for sample in select_drac_samples(data, "excellent", "none")
    ]
    for name, scans in groups.items():
        checks = [assess_quality(scan, {}) for scan in scans]
        print(f"  {name}: a fovea is accepted in {format_count(c.has_fovea and c.is_supported for c in checks)}")


def compute_faz_error(record: Record, scan: Scan, faz: np.ndarray) -> float:
    return abs(faz.mean() / read_label(record.labels[FAZ], scan.pixels.shape).mean() - 1)


def report_faz(data: Path) -> None:
    for name in ("octa25k", "octa500_3mm", "octa500_6mm"):
        is_marked = {True: [], False: []}  # by whether the FAZ is inaccurate
        for (record, scan, _), masks in zip(load_samples(data, name), segment_samples(data, name), strict=True):
            result = measure(masks)
            is_inaccurate = compute_faz_error(record, scan, masks[FAZ]) > MAX_FAZ_ERROR
            is_marked[is_inaccurate].append(result.check.is_faz_uncertain or result.values["faz_area_mm2"] is None)
        print(
            f"  {name}: uncertain or withheld: {format_count(is_marked[True])} inaccurate, "
            f"{format_count(is_marked[False])} others"
        )


def report_faz_calibration(data: Path) -> None:
    """The constants of `faz_evidence`, from OCTA-25K as it is and at the sampling and the noise of a wider field."""
    rng, rows, errors = np.random.default_rng(0), [], []
    for index, record in enumerate(read_data_set(data, "octa25k")):
        if record.split == "train" and index % 4:
            continue
        scan, size = read_scan(record), int(rng.uniform(110, 170))
        degraded = cv2.resize(cv2.GaussianBlur(scan.pixels, (0, 0), rng.uniform(0.5, 2)), (size, size))
        degraded = degraded + rng.uniform(0, 0.12) * rng.standard_normal(degraded.shape) + rng.uniform(0, 0.1)
        for pixels in (scan.pixels, degraded.clip(0, 1).astype(np.float32)):
            faz = get_model().segment(pixels, fov_mm=record.fov_mm[0])[FAZ]
            if features := faz_evidence.compute_faz_features(pixels, faz):
                rows.append(features)
                errors.append(compute_faz_error(record, scan, faz))
    table = pd.DataFrame(rows)
    scores = ((table - table.mean()) / table.std()).mean(axis=1)
    print(
        table.agg(["mean", "std"]).round(3),
        f"\n  threshold {scores[np.less(errors, MAX_FAZ_ERROR)].quantile(0.92):.2f}",
    )


def add_shadow(pixels: np.ndarray) -> np.ndarray:
    """Attenuate a disc of about 1.4 mm diameter to 20%."""
    return pixels * (1 - 0.8 * np.exp(-((np.hypot(*(np.indices(pixels.shape) - 75)) / 70) ** 4)))


def add_wedges(pixels: np.ndarray) -> np.ndarray:
    """Two black corners with ragged edges, as in a montage."""
    rows, columns = np.indices(pixels.shape) / len(pixels)
    edge = 0.04 * np.sin(40 * rows)
    return pixels * (rows + columns > 0.45 + edge) * (rows + columns < 1.6 + edge)


def report_gradable_area(data: Path) -> None:
    groups = {name: load_samples(data, name) for name in REAL_SETS}
    groups["drac, excellent, proliferative"] = select_drac_samples(data, "excellent", "pdr")
    groups["drac, poor"] = select_drac_samples(data, "poor")
    for name, samples in groups.items():
        fractions = [sample.check.gradable_fraction or 0 for sample in samples]
        print(f"  {name}: gradable fraction, 5th percentile and median {np.percentile(fractions, [5, 50]).round(2)}")
    for record, scan, check in groups["octa500_6mm"]:
        if record.image.stem in ARTEFACT_SCAN_NAMES:
            masks = get_model().segment(scan)
            results = [measure(masks, override_checks=names).values for names in ("all", "")]
            areas = [
                [values[name] and round(values[name], 2) for values in results]
                for name in ("nonperfusion_area_mm2", "faz_area_mm2")
            ]
            print(
                f"  {record.image.stem}: gradable {check.gradable_fraction:.2f}; "
                f"non-perfusion and FAZ, unchecked and checked {areas}"
            )
    healthy = [sample.scan for sample in groups["octa500_6mm"] if sample.record.extra["diagnosis"] == "NORMAL"][:15]
    areas = [measure(get_model().segment(scan)).values["nonperfusion_area_mm2"] for scan in healthy]
    print(f"  healthy 6 mm eyes: non-perfusion quartiles {np.percentile(areas, [25, 50, 75]).round(2)}")
    areas = []
    for sample in groups["octa500_3mm"][:20]:
        intact, cut = (get_model().segment(p, fov_mm=3) for p in (sample.scan.pixels, add_wedges(sample.scan.pixels)))
        results = measure(intact), measure(cut, override_checks="all"), measure(cut)
        areas.append([result.values["nonperfusion_area_mm2"] for result in results])
    print("  median non-perfusion: intact, wedges unchecked, checked", np.nanmedian(np.array(areas, float), 0).round(2))


def report_flags(name: str, checks: list[ScanCheck]) -> None:
    flag_counts = dict(Counter(flag for check in checks for flag in check.flags))
    unexplained_count = sum(check.score < LOW_SCORE and not check.flags for check in checks)
    print(
        f"  {name}: median score {np.median([check.score for check in checks]):.2f}; flagged "
        f"{format_count(check.flags for check in checks)} {flag_counts}; {unexplained_count} low without a reason"
    )


def report_score(data: Path) -> None:
    def get_scores(samples: Iterable[Sample]) -> list[float]:
        return [sample.check.score for sample in samples]

    excellent, poor = (select_drac_samples(data, grade) for grade in ("excellent", "poor"))
    print(f"  DRAC, excellent above poor: AUC {compute_auc(get_scores(excellent), get_scores(poor)):.3f}")
    diseased, healthy = (select_drac_samples(data, "excellent", *grades) for grades in (("npdr", "pdr"), ("none",)))
    print(f"  DRAC, excellent, DR above none: AUC {compute_auc(get_scores(diseased), get_scores(healthy)):.3f}")
    for name in ("octa500_3mm", "octa500_6mm"):
        scores = np.array(get_scores(load_samples(data, name)))
        diagnoses = np.array([sample.record.extra["diagnosis"] for sample in load_samples(data, name)])
        aucs = [
            compute_auc(scores[mask], scores[diagnoses == "NORMAL"])
            for mask in (diagnoses == "DR", diagnoses != "NORMAL")
        ]
        print(f"  {name}, DR and any disease above normal: AUC {np.round(aucs, 3)}")
    for name in REAL_SETS[:-1]:
        report_flags(name, [measure(masks).check for masks in segment_samples(data, name)])
    report_flags(
        "drac, excellent", [assess_quality(sample.scan, get_model().segment(sample.scan)) for sample in excellent]
    )
    report_flags("simulated, clean", [assess_quality(scan, get_model().segment(scan)) for scan in simulate_scans()])
    report_flags(
        "simulated, 50% capillary loss", [assess_quality(scan, {}) for scan in simulate_scans(capillary_loss=0.5)]
    )
    edits: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "shadow": add_shadow,
        "blur of 20 µm": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2),
    }
    for name, edit in edits.items():
        scans = [replace(scan, pixels=edit(scan.pixels).astype(np.float32)) for scan in simulate_scans()]
        report_flags(f"simulated, {name}", [assess_quality(scan, {}) for scan in scans])


def report_repeatability(data: Path) -> None:
    """The agreement of the masks of real repeats, for pairs with a scan in the lowest score quartile and the others."""
    samples = load_samples(data, "octa25k")
    scores = {sample.record.name: sample.check.score for sample in samples}
    masks = {s.record.name: m[VESSEL] for s, m in zip(samples, segment_samples(data, "octa25k"), strict=True)}
    table = pd.DataFrame(
        repeat_agreement(pair.registration, masks[pair.fixed.name], masks[pair.moving.name])
        | {"eye": pair.fixed.eye_id, "score": min(scores[pair.fixed.name], scores[pair.moving.name])}
        for pair in register_repeats([sample.record for sample in samples], cache_dir=None, min_correlation=-1).pairs
    )
    table["has_low_score"] = table.score <= np.percentile(list(scores.values()), 25)
    print(table.groupby("has_low_score").kappa.agg(["mean", "count"]).round(3))
    print(
        f"  95% CI of the difference {bootstrap_kappa_difference(table).round(3)}, {table.eye.nunique()} eyes, "
        f"Spearman {table.score.corr(table.kappa, method='spearman'):.2f}"
    )


def bootstrap_kappa_difference(pairs: pd.DataFrame) -> np.ndarray:
    """The 95% interval from a cluster bootstrap over eyes, because the pairs of one eye are not independent."""
    totals = pairs.pivot_table("kappa", "eye", "has_low_score", ["sum", "count"], fill_value=0)
    eye_count = len(totals)
    weights = np.random.default_rng(0).multinomial(eye_count, np.full(eye_count, 1 / eye_count), BOOTSTRAP_SAMPLE_COUNT)
    with np.errstate(invalid="ignore"):
        means = (weights @ totals["sum"].to_numpy()) / (weights @ totals["count"].to_numpy())
    return np.nanpercentile(means[:, 0] - means[:, 1], [2.5, 97.5])


def report_time(data: Path) -> None:
    """CPU time. The rest of the analysis is reading, segmenting and measuring, without writing any file."""
    for name in ("octa500_3mm", "octa500_6mm", "drac"):
        durations = []
        for record, _, _ in load_samples(data, name)[: 5 if name == "drac" else 30]:
            start_time = time.process_time()
            masks = get_model().segment(scan := read_scan(record))
            measure(dict(masks), fov_mm=record.fov_mm[0])
            check_time = time.process_time()
            assess_quality(scan, masks)
            durations.append([check_time - start_time, time.process_time() - check_time])
        rest_ms, check_ms = 1000 * np.median(durations, axis=0)
        print(f"  {name}: the check takes {check_ms:.1f} ms, {check_ms / rest_ms:.1%} of the other {rest_ms:.0f} ms")


SECTIONS = {
    "content": report_content,
    "scale": report_scale,
    "fovea": report_fovea,
    "faz": report_faz,
    "faz_calibration": report_faz_calibration,
    "gradable": report_gradable_area,
    "score": report_score,
    "repeatability": report_repeatability,
    "time": report_time,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    for name in args.only:
        print(name, flush=True)
        SECTIONS[name](args.data)


if __name__ == "__main__":
    main()
