"""The scan check through the command line and the Python interface, with the shipped models."""

import csv

import numpy as np
import pytest
from PIL import Image

from octaseg.api import UserError, load_model, measure
from octaseg.cli import main
from octaseg.simulation import scan_eye, simulate_eye

MANIFEST_ROWS = ["image,fov_mm", "clean.png,3", "clean.png,6", "wedge.png,3", "oct.png,3"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, eye = tmp_path_factory.mktemp("check"), simulate_eye(3)
    clean, oct_image = (
        scan_eye(eye, scanner="soft", seed=0, artefacts=False, modality=m).pixels for m in ("octa", "oct")
    )
    rows, columns = np.indices(clean.shape)
    images = {"clean": clean, "wedge": clean * (rows + columns > 150 + 9 * np.sin(rows / 5)), "oct": oct_image}
    for name, pixels in images.items():
        Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).save(directory / f"{name}.png")
    return directory


@pytest.fixture(scope="module")
def table(directory, tmp_path_factory):
    (directory / "scans.csv").write_text("\n".join(MANIFEST_ROWS))
    output_directory = tmp_path_factory.mktemp("out")
    assert main(["analyze", "--manifest", str(directory / "scans.csv"), "--output_dir", str(output_directory)]) == 0
    return read_table(output_directory / "results.csv")


@pytest.fixture(scope="module")
def model():
    return load_model()


def read_table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_table_has_only_supported_numbers(table):
    clean_row, wrong_scale_row, wedge_row, oct_row = table
    assert [row["quality_flags"].split(";")[0] for row in table] == ["", "scale", "shadow", "not_octa"]
    assert [bool(row["faz_area_mm2"]) for row in table] == [True, False, True, False]
    assert (
        f"6 mm wide, but the anatomy indicates {float(clean_row['detected_fov_mm']):g} mm" in wrong_scale_row["message"]
    )
    assert float(wedge_row["gradable_fraction"]) == pytest.approx(0.87, abs=0.03)
    assert float(wedge_row["nonperfusion_area_mm2"]) < float(clean_row["nonperfusion_area_mm2"]) + 0.05
    assert (oct_row["vessel_area_density"], "dcda" in oct_row["message"]) == ("", True)


def test_python_interface_equals_table(directory, table, model):
    for row in table:
        result = measure(model.segment(directory / row["image"], fov_mm=row["fov_mm"]), fov_mm=row["fov_mm"])
        assert ";".join(result.check.flags) == row["quality_flags"]
        for name, value in result.values.items():
            assert value == (pytest.approx(float(row[name]), rel=1e-5) if row[name] else None)


def test_python_interface_takes_overrides_and_edited_masks(directory, model):
    masks = model.segment(directory / "wedge.png", fov_mm=3)
    assert measure(masks, slab="choriocapillaris").values["vessel_area_density"] is None
    assert measure(masks, fov_mm=6, override_checks="all").values["measured_area_mm2"] == pytest.approx(36)
    assert measure(dict(masks), fov_mm=3).check is None
    masks.gradable_mask = np.indices((304, 304))[0] >= 266
    assert measure(masks).check.gradable_fraction == 0.125
    assert measure(masks).values["measured_area_mm2"] == pytest.approx(9 / 8)
    with pytest.raises(UserError, match="override_checks is 'shadow'"):
        measure(masks, override_checks="shadow")


def test_manifest_command_suggests_field_size_without_stating_it(directory, tmp_path):
    assert main(["manifest", str(directory), "--output", str(tmp_path / "draft.csv")]) == 0
    clean_row, oct_row, _ = read_table(tmp_path / "draft.csv")
    assert float(clean_row["suggested_fov_mm"]) == pytest.approx(3, rel=0.2)
    assert clean_row["fov_mm"] == oct_row["suggested_fov_mm"] == ""
