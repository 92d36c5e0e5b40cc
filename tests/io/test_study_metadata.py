"""Header fields, orientation and corrected masks, through `octaseg analyze` and `octaseg measure`."""

import csv

import numpy as np
import pydicom
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.simulation import scan_eye, simulate_eye


@pytest.fixture(scope="module")
def grey():
    return np.rint(scan_eye(simulate_eye(5), scanner="grainy", seed=0).pixels * 255).astype(np.uint8)


def read_results(directory):
    with (directory / "results/results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def analyze_manifest(directory, text):
    (directory / "scans.csv").write_text(text)
    main(["analyze", "--manifest", str(directory / "scans.csv"), "--output_dir", str(directory / "results")])
    return read_results(directory)


def test_header_slab_and_axial_length_reach_results_and_repeats(grey, write_dicom, tmp_path):
    for name, code, axial_length_mm in ("a", "128265", 26.0), ("b", "128269", 0.0), ("c", "128265", 0.0):
        image_type = pydicom.Dataset()
        image_type.update({"CodeValue": code, "CodingSchemeDesignator": "DCM"})
        tags = {"OphthalmicImageTypeCodeSequence": [image_type], "OphthalmicAxialLength": axial_length_mm}
        write_dicom(tmp_path / f"{name}.dcm", np.roll(grey, 5 * (name == "b"), axis=0), **tags)
    rows = analyze_manifest(tmp_path, "image,eye_id,fov_mm,AL\na.dcm,1,3,\nb.dcm,1,3,\nc.dcm,2,3,26\n")
    assert [(row["slab"], row["modality"]) for row in rows[:2]] == [("superficial", "octa"), ("deep", "octa")]
    assert float(rows[0]["axial_length_mm"]) == 26
    assert rows[0]["faz_area_mm2"] == rows[2]["faz_area_mm2"]
    assert float(rows[0]["measured_area_mm2"]) > 1.1 * float(rows[1]["measured_area_mm2"])
    assert not (tmp_path / "results/repeatability.csv").exists()


def test_inverted_correction_of_rotated_scan_is_measured_in_standard_view(grey, write_dicom, tmp_path):
    write_dicom(tmp_path / "a.dcm", grey)
    write_dicom(tmp_path / "b.dcm", np.rot90(grey).copy(), PatientOrientation=["F", "R"])
    initial_rows = analyze_manifest(tmp_path, "image,fov_mm,laterality\na.dcm,3,OD\nb.dcm,3,OD\n")
    paths = [tmp_path / "results" / row["vessel_mask"] for row in initial_rows]
    mask = np.array(Image.open(paths[0]))
    assert np.array_equal(Image.open(paths[1]), np.rot90(mask))
    mask[30:80, 130:170] = 0
    Image.fromarray(mask).save(paths[0])
    Image.fromarray(~np.rot90(mask)).save(paths[1])
    for name in "a.dcm", "b.dcm":
        (tmp_path / name).unlink()
    assert main(["measure", str(tmp_path / "results")]) == 0
    upright, rotated = read_results(tmp_path)
    superior, inferior = (f"vessel_area_density_inner_{sector}" for sector in ("superior", "inferior"))
    assert float(rotated[superior]) == float(upright[superior]) < 0.95 * float(initial_rows[0][superior])
    assert rotated[inferior] == initial_rows[0][inferior]
