"""`octaseg change` with the shipped model, on simulated scans of 2 mm."""

import shutil
from functools import cache

import numpy as np
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.results import ResultFolder
from octaseg.simulation import scan_eye, simulate_eye
from octaseg.study_analysis import run_change
from octaseg.study_analysis.change.figures import COLOURS, IMAGE_SIZE
from octaseg.study_analysis.change.perfusion import GAIN, LOSS

SIZE, DENSITY = 200, "vessel_area_density"
PATCH_CENTRE = 45, 50  # row, column
PATCH = np.hypot(*(np.indices((SIZE, SIZE)) - np.reshape(PATCH_CENTRE, (2, 1, 1)))) < 20  # 0.4 mm across


@cache
def simulate_image(seed, eye_seed=0, capillary_loss=0.0):
    eye = simulate_eye(eye_seed, fov_mm=2, capillary_loss=capillary_loss)
    return scan_eye(eye, scanner="crisp", seed=seed, size=SIZE, move=seed > 0, artefacts=False).pixels


def simulate_patched_image(seed):
    return np.where(PATCH, simulate_image(seed, capillary_loss=1.0), simulate_image(seed))


@pytest.fixture
def create_study(tmp_path, write_manifest):
    """Each argument is the pixels of a scan and its cells. By default the scans are successive visits of one eye."""

    def analyze_scans(*scans):
        (tmp_path / "scans").mkdir(exist_ok=True)
        rows = []
        for index, (pixels, cells) in enumerate(scans):
            Image.fromarray(np.uint8(255 * pixels)).save(tmp_path / f"scans/source{index}.png")
            defaults = {"eye_id": "E", "visit": index + 1, "fov_mm": 2, "slab": "superficial"}
            rows.append({"image": f"scans/source{index}.png"} | defaults | cells)
        manifest = write_manifest(tmp_path / "scans.csv", rows)
        assert main(["analyze", "--manifest", manifest, f"--output_dir={tmp_path}/study"]) == 0
        return tmp_path / "study"

    return analyze_scans


def compute_changes(study, **options):
    return {row.get("measurement"): row for row in run_change(study, **options).rows}


def test_new_patch_is_found_mapped_and_judged_by_the_shipped_limit(create_study, read_rows, capsys):
    study = create_study((simulate_patched_image(1), {"visit": "month 10"}), (simulate_image(0), {"visit": "month 2"}))
    assert main(["change", str(study)]) == 0
    rows = {row["measurement"]: row for row in read_rows(study / "change.csv")}
    columns = "eye_id baseline_image followup_image measurement baseline followup change limit exceeds_limit"
    assert list(rows[LOSS])[:9] == columns.split()
    assert rows[DENSITY]["limit_source"] == "shipped", "the model has changed: run benchmarks/change.py --fit"
    assert "the shipped figures" in capsys.readouterr().out
    assert rows[LOSS]["baseline_image"] == "scans/source1.png" and 0.04 < float(rows[LOSS]["change"]) < 0.15
    assert [rows[name]["exceeds_limit"] for name in (LOSS, GAIN, "faz_area_mm2")] == ["true", "false", "false"]
    is_marked = (np.asarray(Image.open(study / rows[LOSS]["map"]))[:IMAGE_SIZE] == COLOURS[LOSS]).all(axis=2)
    assert np.argwhere(is_marked).mean(axis=0) * SIZE / IMAGE_SIZE == pytest.approx(PATCH_CENTRE, abs=15)
    flicker_images = sorted((study / "change").rglob("*.jpg"))
    assert np.corrcoef([np.ravel(Image.open(path).convert("L")) for path in flicker_images])[0, 1] > 0.7
    assert all(path.name in (study / "report.html").read_text(encoding="utf-8") for path in flicker_images)


def test_different_overlap_is_no_change(create_study, read_rows):
    """The left fifth, which only the baseline shows, is not perfused."""
    pixels = np.where(np.arange(SIZE) < 40, simulate_image(0, capillary_loss=1.0), simulate_image(0))
    study = create_study((pixels[20:180, :160], {"fov_mm": 1.6}), (pixels[20:180, 40:], {"fov_mm": 1.6}))
    before, after = (float(row[DENSITY]) for row in read_rows(study / "results.csv"))
    row = compute_changes(study)[DENSITY]
    assert after - before > 0.04 and abs(row["change"]) < 0.01
    assert row["common_fraction"] == pytest.approx(0.75, abs=0.02)


def test_region_that_is_ungradable_in_one_scan_is_left_out_of_both(create_study, read_rows):
    study = create_study((simulate_image(0), {}), (simulate_patched_image(1), {}))
    gradable = np.ones((SIZE, SIZE), bool)
    gradable[:75, :80] = False
    Image.fromarray(gradable).save(study / read_rows(study / "results.csv")[1]["gradable_mask"])
    changes = compute_changes(study)
    assert changes[LOSS]["exceeds_limit"] == "false" and changes[LOSS]["common_fraction"] < 0.87


def test_limits_come_from_the_repeats_of_the_study_if_it_has_enough(create_study):
    repeats = [(simulate_image(seed, eye), {"eye_id": f"R{eye}", "visit": 1}) for eye in (1, 2, 3) for seed in range(3)]
    changes = compute_changes(
        create_study((simulate_image(0), {}), (simulate_image(1, capillary_loss=0.2), {}), *repeats)
    )
    assert (changes[DENSITY]["limit_source"], changes[DENSITY]["exceeds_limit"]) == ("study", "true")
    assert changes[DENSITY]["change"] < -changes[DENSITY]["limit"] < 0
    assert changes[LOSS]["limit_source"] == "shipped"  # six pairs are too few for a percentile


@pytest.mark.parametrize("difference", ["scanner", "slab", "setting", "weights"])
def test_shipped_limits_apply_only_to_their_own_conditions(create_study, difference):
    cells = {"slab": "deep"} if difference == "slab" else {}
    study = create_study(
        (simulate_image(0), cells), (simulate_image(1), cells | {"scanner": "B" * (difference == "scanner")})
    )
    if difference == "setting":
        ResultFolder.reopen(study, nonperfusion_distance_um=50).finish()
    if difference == "weights":
        arguments = [f"--manifest={study.parent}/scans.csv", f"--output_dir={study}", "--update_model"]
        assert main(["analyze", *arguments, "--bundle=baselines"]) == 0
    row = compute_changes(study)["large_vessel_area_density"]
    assert "change" in row and "limit" not in row and "exceeds_limit" not in row and "no limit" in row["message"]


@pytest.mark.parametrize(
    ("eye_seed", "cells", "reason"),
    [
        (1, {}, "do not register"),
        (0, {"fov_mm": 3}, "field size or slab differs"),
        (0, {"exclude": "yes"}, "follow-up visit has no usable scan (excluded by the manifest)"),
        (0, {"axial_length_mm": 26}, "only one of the scans has an axial_length_mm"),
    ],
)
def test_pair_that_cannot_be_compared_is_refused_with_the_reason(
    create_study, read_rows, capsys, eye_seed, cells, reason
):
    study = create_study((simulate_image(0), {}), (simulate_image(1, eye_seed), cells))
    assert main(["change", str(study)]) == 1
    (row,) = read_rows(study / "change.csv")
    assert reason in row["message"] and reason in capsys.readouterr().out and row["change"] == ""


def test_rejected_baseline_is_replaced_by_the_next_visit(create_study, reject_scan):
    study = create_study(*((simulate_image(seed), {}) for seed in range(3)))
    assert run_change(study).compared_count == 2
    reject_scan(study, 0)
    row = compute_changes(study)[DENSITY]
    assert (row["baseline_visit"], row["followup_visit"]) == ("2", "3") and "visit 1 has no usable" in row["message"]
    assert len(list((study / "change").rglob("*_map.png"))) == 1


def test_unreachable_scans_keep_the_previous_results_until_their_location_is_given(create_study, tmp_path, capsys):
    study = create_study((simulate_image(0), {}), (simulate_image(1), {}))
    table = run_change(study).path.read_bytes()
    shutil.move(tmp_path / "scans", tmp_path / "moved")
    assert main(["change", str(study)]) == 1 and "--sources" in capsys.readouterr().err
    assert (study / "change.csv").read_bytes() == table
    assert main(["change", str(study), "--sources", str(tmp_path / "moved")]) == 0


def test_outputs_have_no_source_name_or_pixels_with_study_ids(create_study, read_rows):
    study = create_study(*((simulate_image(seed), {"study_id": f"S{seed}"}) for seed in (0, 1)))
    assert "source0" not in run_change(study).path.read_text() and not list(study.rglob("source*"))
    (path,) = (study / "change").glob("*_baseline.jpg")
    pixels = np.asarray(Image.open(path).convert("L").crop((0, 0, IMAGE_SIZE, IMAGE_SIZE)).resize((SIZE, SIZE)))
    mask = np.asarray(Image.open(study / read_rows(study / "results.csv")[0]["vessel_mask"]))
    with_mask, with_scan = (np.corrcoef(pixels.ravel(), other.ravel())[0, 1] for other in (mask, simulate_image(0)))
    assert with_mask > with_scan
