import csv
import json

import numpy as np
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.simulation import write_cohort


def create_rectangle_mask(top, bottom, left, right):
    mask = np.zeros((60, 60), np.uint8)
    mask[top:bottom, left:right] = 255
    return Image.fromarray(mask)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.default_rng(0).integers(1, 256, (60, 60), dtype=np.uint8)).save("scan.png")
    create_rectangle_mask(0, 60, 0, 15).save("vessel.png")
    create_rectangle_mask(20, 40, 20, 40).save("faz.png")
    create_rectangle_mask(0, 60, 0, 30).save("left.png")


def measure_manifest(tmp_path, manifest, *options):
    (tmp_path / "scans.csv").write_text(manifest)
    return main(["measure", "--manifest", "scans.csv", "--output_dir", "out", *options])


def read_column(tmp_path, name):
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        return [float(row[name]) if row[name] else None for row in csv.DictReader(file)]


def test_labels_are_measured_within_label_mask(tmp_path):
    assert (
        measure_manifest(tmp_path, "image,vessel_label,label_mask\nscan.png,vessel.png,\nscan.png,vessel.png,left.png")
        == 0
    )
    assert read_column(tmp_path, "vessel_area_density") == [0.25, 0.5]


def test_field_size_and_axial_length_scale_areas(tmp_path):
    manifest = "image,faz_label,fov_mm,axial_length_mm\nscan.png,faz.png,,\nscan.png,faz.png,6,\nscan.png,faz.png,,26"
    assert measure_manifest(tmp_path, manifest, "--fov_mm", "3") == 0
    assert read_column(tmp_path, "faz_area_mm2") == pytest.approx([1, 4, (24.18 / 22.13) ** 2], rel=1e-4)
    assert main(["measure", "out", "--reference_axial_length_mm", "26"]) == 0
    assert read_column(tmp_path, "faz_area_mm2") == pytest.approx([1, 4, 1])


def test_changed_label_is_measured_again(tmp_path):
    for width in (15, 30):
        create_rectangle_mask(0, 60, 0, width).save("vessel.png")
        measure_manifest(tmp_path, "image,vessel_label\nscan.png,vessel.png")
        assert read_column(tmp_path, "vessel_area_density") == [width / 60]


def test_corrected_mask_is_measured_within_label_mask(tmp_path):
    measure_manifest(tmp_path, "image,vessel_label,label_mask\nscan.png,vessel.png,left.png")
    create_rectangle_mask(0, 60, 9, 15).save(*tmp_path.glob("out/masks/*_vessel.png"))
    assert main(["measure", "out"]) == 0
    assert read_column(tmp_path, "vessel_area_density") == [0.2]


def test_failure_gives_nonzero_exit_code_after_other_scans(tmp_path, capsys):
    assert measure_manifest(tmp_path, "image,vessel_label\nscan.png,missing.png\nscan.png,\nscan.png,vessel.png") == 1
    assert read_column(tmp_path, "vessel_area_density") == [None, None, 0.25]
    assert capsys.readouterr().err == "error: 2 of 3 scans failed\n"
    assert main(["measure", "out"]) == 1


def test_simulated_scans_are_marked_as_simulated(tmp_path):
    manifest = write_cohort(tmp_path / "cohort", eyes=1, repeats=1, size=64, fov_mm=1.5)
    main(["measure", "--manifest", str(manifest), "--output_dir", "out"])
    main(["measure", "out"])
    assert json.loads((tmp_path / "out/run.json").read_bytes())["simulated"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing", "not a result directory"),
        (". --fov_mm 3", "require --manifest"),
        ("--manifest scans.csv", "--output_dir"),
        ("--manifest scans.csv --output_dir out", "lists no masks"),
        ("--manifest scans.csv --output_dir out --fov_mm 3000", "millimetres"),
    ],
)
def test_invalid_arguments_are_rejected_in_one_line(tmp_path, capsys, arguments, cause):
    (tmp_path / "scans.csv").write_text("image\nscan.png")
    assert main(["measure", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_rows_with_different_labels_of_one_scan_are_corrected_separately(tmp_path):
    measure_manifest(tmp_path, "image,study_id,vessel_label\nscan.png,A,vessel.png\nscan.png,B,left.png")
    create_rectangle_mask(0, 60, 0, 6).save(*tmp_path.glob("out/masks/A-*_vessel.png"))
    assert main(["measure", "out"]) == 0
    assert read_column(tmp_path, "vessel_area_density") == [0.1, 0.5]


def test_reference_axial_length_is_kept_by_a_later_manifest_run(tmp_path):
    manifest = "image,faz_label,axial_length_mm\nscan.png,faz.png,26"
    measure_manifest(tmp_path, manifest, "--fov_mm", "3", "--reference_axial_length_mm", "26")
    assert measure_manifest(tmp_path, manifest) == 0
    assert read_column(tmp_path, "faz_area_mm2") == pytest.approx([1])


def test_custom_target_is_measured(tmp_path):
    assert measure_manifest(tmp_path, "image,artery_label\nscan.png,vessel.png", "--targets", "artery") == 0
    assert read_column(tmp_path, "artery_area_density") == [0.25]
