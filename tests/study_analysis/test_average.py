from functools import cache

import numpy as np
import pytest
from PIL import Image

from octaseg.api import load_model
from octaseg.cli import main
from octaseg.core.scan import Scan
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_scan
from octaseg.metrics.agreement import compute_repeat_correlation
from octaseg.registration import register
from octaseg.simulation import scan_eye, simulate_eye
from octaseg.study_analysis.average import repeats
from octaseg.study_analysis.average.blending import blend_layers, build_layer

SIZE = 200


@cache
def simulate_image(seed, eye_seed=0, move=True):
    eye = simulate_eye(eye_seed, fov_mm=2)
    return np.uint8(255 * scan_eye(eye, scanner="grainy", seed=seed, size=SIZE, move=move, artefacts=False).pixels)


@pytest.fixture
def run_average(tmp_path, write_manifest):
    """Each argument is the pixels of a scan and its cells. By default the scans are repeats of one eye."""

    def average_scans(*scans):
        rows = []
        for index, (pixels, cells) in enumerate(scans):
            Image.fromarray(pixels).save(tmp_path / f"source{index}.png")
            rows.append({"image": f"source{index}.png", "eye_id": "E", "fov_mm": 2, "slab": "superficial"} | cells)
        return main(
            ["average", "--manifest", write_manifest(tmp_path / "in.csv", rows), f"--output_dir={tmp_path}/out"]
        )

    return average_scans


def test_mask_of_an_average_predicts_a_fourth_repeat_better_than_single_masks(run_average, tmp_path):
    assert run_average(*((simulate_image(seed), {}) for seed in range(3))) == 0
    model, held_out = load_model(), np.float32(simulate_image(3) / 255)
    average, *singles = (
        compute_repeat_correlation(register(scan.pixels, held_out), model.segment(scan)["vessel"], held_out)
        for scan in map(read_scan, read_manifests([tmp_path / "out/scans.csv", tmp_path / "in.csv"]))
    )
    assert average > max(singles) + 0.01


def test_manifest_keeps_the_metadata_and_is_accepted_by_analyze(run_average, tmp_path, read_rows):
    cells = {"patient_id": "P", "laterality": "OS", "study_id": "S1"}
    run_average(
        (simulate_image(0), cells | {"group": "DR", "signal": 7, "axial_length_mm": 25, "note": "source0.png"}),
        (simulate_image(1), cells | {"signal": 8}),
        (simulate_image(2), cells | {"visit": 2, "study_id": "S2"}),
    )
    assert main(["analyze", f"--manifest={tmp_path}/out/scans.csv", f"--output_dir={tmp_path}/study"]) == 0
    average, single = read_rows(tmp_path / "study/results.csv")
    expected = {"group": "DR", "signal": "7.5", "axial_length_mm": "25.0", "laterality": "OS", "fov_mm": "2"}
    assert average.items() >= (expected | {"averaged_scan_count": "2", "note": "S1"}).items()
    assert (single["image"], single["status"], single["averaged_scan_count"]) == ("S2", "ok", "1")


def test_other_eyes_copies_and_unusable_scans_are_left_out_with_the_reason(run_average, tmp_path, read_rows):
    scans = [(simulate_image(0, eye_seed=1), {}), *((simulate_image(seed), {}) for seed in (0, 1, 1))]
    assert run_average(*scans, (simulate_image(2), {"exclude": "yes"}), (simulate_image(3), {"image": "none.png"})) == 1
    rows = read_rows(tmp_path / "out/repeats.csv")
    assert {row["status"] for row in rows[1:3]} == {"reference", "averaged"} and rows[5]["status"] == "failed"
    assert all(text in rows[i]["message"] for i, text in ((0, "does not register"), (3, "a copy"), (4, "excluded")))
    assert [row["averaged_scan_count"] for row in read_rows(tmp_path / "out/scans.csv")] == ["2"]


def test_ungradable_part_of_a_repeat_does_not_enter_the_average(run_average, tmp_path, monkeypatch):
    inspect_scan = repeats.inspect_scan

    def mark_dark_rows(scan, masks):
        is_bright = np.ptp(scan.pixels, axis=1, keepdims=True) > 0.2
        return inspect_scan(scan, masks)[0], np.broadcast_to(is_bright, scan.pixels.shape).copy()

    monkeypatch.setattr(repeats, "inspect_scan", mark_dark_rows)
    images = [simulate_image(seed, move=False).copy() for seed in (0, 1)]
    expected = [images[1][25:45].mean(), images[0][155:175].mean()]
    images[0][20:50] //= 8
    images[1][150:180] //= 8
    assert run_average(*((image, {"override_checks": "modality"}) for image in images)) == 0
    (path,) = (tmp_path / "out/scans").iterdir()
    average = np.asarray(Image.open(path))
    assert [average[25:45].mean(), average[155:175].mean()] == pytest.approx(expected, rel=0.2)


def test_region_that_is_ungradable_in_every_repeat_stays_visible():
    gradable = np.indices((50, 50))[0] < 25
    layers = [build_layer(Scan(pixels=np.float32(np.where(gradable, 0.5, dark))), gradable) for dark in (0.1, 0.2)]
    average = blend_layers(layers)
    assert average.pixels[40] == pytest.approx(0.15) and not average.gradable_counts[40].any()


def test_frames_and_overlays_stay_out_of_the_measured_area(run_average, tmp_path):
    def add_markings(image):
        coloured = np.dstack([image] * 3)
        coloured[20:40, 20:60] = (0, 255, 0)
        return np.pad(coloured, ((20, 20), (20, 20), (0, 0)), constant_values=255)

    assert run_average(*((add_markings(simulate_image(seed, move=False)), {}) for seed in (0, 1))) == 0
    (scan,) = map(read_scan, read_manifests(tmp_path / "out/scans.csv"))
    assert scan.pixels.shape == (SIZE, SIZE) and scan.spacing_mm == pytest.approx((0.01, 0.01))
    assert not scan.valid[22:38, 22:58].any() and scan.valid.mean() > 0.95


def test_second_run_replaces_its_own_files_but_no_edited_one(run_average, tmp_path, capsys):
    scans = [(simulate_image(seed), {}) for seed in (0, 1)]
    run_average(*scans)
    assert run_average(*((pixels, {"study_id": "S"}) for pixels, _ in scans)) == 0
    assert [path.name[0] for path in (tmp_path / "out/scans").iterdir()] == ["S"]
    (tmp_path / "out/scans.csv").write_text("my table")
    assert run_average(*scans) == 1 and "was edited" in capsys.readouterr().err
    assert (tmp_path / "out/scans.csv").read_text() == "my table"


def test_manifest_without_repeats_is_rejected(run_average, tmp_path):
    assert run_average((simulate_image(0), {})) == 1 and not (tmp_path / "out").exists()
