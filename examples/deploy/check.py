"""Run app.py on a mirrored, simulated DICOM with non-square pixels, and compare its results with the command line's."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from PIL import Image

from octaseg import cli
from octaseg.simulation import scan_eye, simulate_eye

MASK_COLUMNS = ("vessel_mask", "large_vessel_mask", "faz_mask")
MAX_MISMATCH_FRACTION = 1e-4  # the backends round differently


def write_dicom(path):
    scan = scan_eye(simulate_eye(1, fov_mm=3), scanner="crisp", seed=1, size=304)
    pixels = Image.fromarray((scan.pixels * 255).astype(np.uint8)).resize((380, 304))
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage
    dataset.set_pixel_data(np.asarray(pixels)[:256], "MONOCHROME2", 8)
    dataset.PixelSpacing, dataset.ImageLaterality = [round(3 / 304, 8), round(3 / 380, 8)], "L"
    dataset.PatientOrientation = ["R", "F"]  # mirrored
    dataset.save_as(path, enforce_file_format=True)


def assert_results_match(actual_directory, expected_directory):
    actual, expected = (pd.read_csv(directory / "results.csv") for directory in (actual_directory, expected_directory))
    for column in MASK_COLUMNS:
        actual_mask, expected_mask = (
            np.asarray(Image.open(directory / expected[column][0]))
            for directory in (actual_directory, expected_directory)
        )
        print(f"{column}: {np.count_nonzero(actual_mask != expected_mask)} of {actual_mask.size} pixels differ")
        assert expected_mask.any() and np.mean(actual_mask != expected_mask) <= MAX_MISMATCH_FRACTION
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3)
    print(f"All {len(actual.columns)} columns of results.csv agree.")


def check_deploy(work_directory):
    (scan_directory := work_directory / "scans").mkdir()
    write_dicom(scan_directory / "scan.dcm")
    assert cli.main(["pack", "acrross", "--output", str(work_directory / "acrross.zip")]) == 0
    shutil.unpack_archive(work_directory / "acrross.zip", work_directory)
    assert cli.main(["analyze", str(scan_directory), "--output_dir", str(work_directory / "expected")]) == 0
    options = [
        "--input",
        scan_directory,
        "--output",
        work_directory / "deployed",
        "--model",
        work_directory / "acrross",
    ]
    subprocess.run(
        [sys.executable, Path(__file__).resolve().with_name("app.py"), *options], cwd=work_directory, check=True
    )
    assert_results_match(work_directory / "deployed", work_directory / "expected")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        check_deploy(Path(directory))
