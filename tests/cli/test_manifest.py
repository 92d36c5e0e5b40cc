import csv

import numpy as np
import pydicom
import pytest

from octaseg.cli import main
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_scan


@pytest.fixture
def build_manifest(tmp_path):
    def run_command(*names, output="scans.csv"):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        assert main(["manifest", str(tmp_path), "--output", str(tmp_path / output)]) == 0
        return read_manifests(tmp_path / output)

    return run_command


@pytest.mark.parametrize("output", ["scans.csv", "lists/scans.csv"])
def test_file_names_round_trip_without_formulas(output, build_manifest, tmp_path):
    names = [
        "=1+1.png",
        "-a.png",
        "@b.png",
        "+c/d.png",
        " e.png",
        "'f.png",
        'g,;"h.png',
        "i\nj.png",
        "k\\l.png",
        "眼.png",
    ]
    assert {record.image.resolve() for record in build_manifest(*names, output=output)} == {
        tmp_path / name for name in names
    }
    assert not any(line[0] in "=+-@" for line in (tmp_path / output).read_text("utf-8-sig").splitlines())


@pytest.mark.parametrize(
    ("name", "laterality", "fov_mm"),
    [
        ("p1_OD_3x3.png", "OD", (3, 3)),
        ("os/Angiography 4.5x4.5 mm.png", "OS", (4.5, 4.5)),
        ("p.OS.15x9mm.png", "OS", (9, 15)),
        ("ROSE_01.png", None, None),
        ("GOOD_304x304.png", None, None),
        ("OD/a_OS_3x3_6x6.png", None, None),
        ("p.1.3x3.png", None, None),
    ],
)
def test_only_unambiguous_whole_words_are_parsed(name, laterality, fov_mm, build_manifest):
    (record,) = build_manifest(name)
    assert (record.laterality, record.fov_mm) == (laterality, fov_mm)


def test_dicom_header_is_copied_without_patient_fields(build_manifest, tmp_path, capsys):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.random.default_rng(0).integers(0, 255, (40, 60), np.uint8), "MONOCHROME2", 8)
    dataset.update({"SOPClassUID": "1.2.3", "PatientID": "Roe", "PixelSpacing": [0.05, 0.1], "ImageLaterality": "L"})
    dataset.save_as(tmp_path / "OD 1 ", enforce_file_format=True)
    (record,) = build_manifest()
    assert (record.laterality, record.fov_mm) == ("OS", (2, 6))
    assert read_scan(record).spacing_mm == pytest.approx((0.05, 0.1))
    assert "the file name says OD but the header says OS" in capsys.readouterr().out
    assert "Roe" not in (tmp_path / "scans.csv").read_text()


def test_existing_manifest_is_not_overwritten(build_manifest, tmp_path, capsys):
    build_manifest("a.png")
    (tmp_path / "scans.csv").write_text("my entries")
    assert main(["manifest", str(tmp_path), "--output", str(tmp_path / "scans.csv")]) == 1
    assert (tmp_path / "scans.csv").read_text() == "my entries"
    assert "exists" in capsys.readouterr().err


def test_values_are_listed_with_sources_and_without_patient_data(build_manifest, tmp_path, capsys):
    dataset, image_type = pydicom.Dataset(), pydicom.Dataset()
    image_type.update({"CodeValue": "128269", "CodingSchemeDesignator": "DCM"})
    dataset.set_pixel_data(np.random.default_rng(0).integers(0, 255, (60, 60), np.uint8), "MONOCHROME2", 8)
    dataset.update({"SOPClassUID": "1.2.3", "PatientName": "Roe^Jane", "PatientBirthDate": "20150102"})
    dataset.update(
        {"StudyDate": "20220506", "OphthalmicImageTypeCodeSequence": [image_type], "PixelSpacing": [0.1, 0.1]}
    )
    dataset.update({"OphthalmicAxialLength": 24.1})
    dataset.save_as(tmp_path / "Roe_OS.dcm", enforce_file_format=True)
    build_manifest("Roe_Jane_R_Angio 6x6_2021-03-04_10-15-00_F_2015-01-02_Superficial.png")
    with (tmp_path / "scans.csv").open() as file:
        rows = [
            {column: cell for column, cell in row.items() if cell and column != "image"} for row in csv.DictReader(file)
        ]
    assert rows == [
        {
            **{"laterality": "OD", "fov_mm": "6x6", "slab": "superficial", "visit": "2021-03-04"},
            "scan_date": "2021-03-04",
            "value_sources": "laterality: file name; fov_mm: file name; slab: file name; scan_date: file name",
        },
        {
            **{"laterality": "OS", "fov_mm": "6x6", "slab": "deep", "visit": "2022-05-06", "axial_length_mm": "24.1"},
            "scan_date": "2022-05-06",
            "value_sources": "laterality: file name; fov_mm: header; slab: header; scan_date: header; "
            "axial_length_mm: header",
        },
    ]
    assert "fov_mm: 1 from headers, 1 from file names, 0 empty" in capsys.readouterr().out


def test_workbook_suffix_is_rejected_for_output(tmp_path, capsys):
    assert main(["manifest", str(tmp_path), "--output", str(tmp_path / "scans.xlsx")]) == 1
    assert "use .csv" in capsys.readouterr().err
