"""Masks and metadata that a grader changes."""

import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image, ImageOps

from octaseg.io.reader import read_label, read_scan
from octaseg.results import open_study


def read_measurements(study, row_index):
    row = study.read_table()[row_index]
    names = list(row)[list(row).index("vessel_area_density") : list(row).index("gradable_mask")]
    return {name: row[name] for name in names}


def test_drawn_masks_measure_like_the_same_files_from_an_editor(study, client):
    client.draw_box(0, "faz", 20, 22, 44, 42)
    client.draw_box(0, "gradable", 0, 0, 10, 64, "erase")
    detail = client.draw_box(0, "vessel", 50, 5, 53, 60, "add")["detail"]
    assert (study.read_column("faz_area_mm2")[0], detail["scan"]["values"][1]) == ("0.192", 54 / 64)
    assert study.read_mask(0, "vessel")[50:53, 5:60].all()
    expected_measurements = read_measurements(study, 0)
    contents = {target: study.get_mask_path(0, target).read_bytes() for target in ("faz", "gradable", "vessel")}
    study.output_directory = study.directory / "edited"
    study.analyze()
    for target, content in contents.items():
        study.get_mask_path(0, target).write_bytes(content)
    study.measure()
    assert read_measurements(study, 0) == expected_measurements


def test_undo_redo_and_return_to_the_model(study, client):
    model_content, areas = study.get_mask_path(0, "faz").read_bytes(), []
    client.draw_box(0, "faz", 20, 20, 40, 40)
    first_request = client.last_request
    client.draw_box(0, "faz", 20, 20, 45, 40)
    for send_request in (
        lambda: client.revert(0),
        lambda: client.revert(0, first_request),
        lambda: client.revert(0),
        lambda: client.send(0, {"kind": "mask", "target": "faz", "stroke": None}),
        lambda: client.revert(0),
        lambda: client.revert(0),
    ):
        send_request()
        areas.append(study.read_column("faz_area_mm2")[0])
    assert areas == ["0.16", "0.1024", "0.16", "0.1024", "0.16", "0.1024"]
    assert (study.get_mask_path(0, "faz").read_bytes(), study.measure().corrected) == (model_content, 0)


def test_drawn_mask_is_never_taken_for_an_inverted_file(study, client):
    client.draw_box(0, "vessel", 0, 0, 60, 64)
    assert study.measure(reference_axial_length_mm=24).ok == 3
    assert float(study.read_column("vessel_area_density")[0]) == pytest.approx(60 / 64)


@pytest.mark.parametrize("name", ["flipped.nii.gz", "transposed.nrrd"])
def test_oriented_scan_is_corrected_in_its_own_format_without_its_source(study, start_server, connect, name):
    values, path = np.random.default_rng(9).integers(1, 256, (64, 56, 1)).astype(np.uint8), study.directory / name
    if name.endswith(".nrrd"):
        directions = [[0, 0.02, 0], [-0.02, 0, 0], [0, 0, 1]]
        nrrd.write(
            str(path),
            values,
            {"space": "left-posterior-superior", "space directions": directions, "space origin": [9, 9, 0]},
        )
    else:
        nibabel.save(
            nibabel.Nifti1Image(values, nibabel.affines.from_matvec(np.diag([0.02, -0.02, 1]), [9, 9, 0])), path
        )
    study.rows, scan = [{"image": name}], read_scan(path)
    assert scan.orientation & 7
    study.analyze()
    model_content = (mask_path := study.get_mask_path(0, "faz")).read_bytes()
    path.unlink()
    client = connect(start_server())
    client.draw_box(0, "faz", 5, 10, 20, 30)
    expected_mask = np.zeros(scan.pixels.shape, bool)
    expected_mask[5:20, 10:30] = True
    assert np.array_equal(read_label(mask_path, expected_mask.shape, orientation=scan.orientation), expected_mask)
    assert client.send(0, {"kind": "fovea", "point": [12, 20]})["detail"]["scan"]["fovea"] == [12, 20]
    assert (study.read_column("fovea_y"), study.read_column("fovea_x")) != (["12.0"], ["20.0"])
    client.send(0, {"kind": "mask", "target": "faz", "stroke": None})
    assert mask_path.read_bytes() == model_content


def test_overrides_measure_like_the_same_cells_in_the_manifest(study, client):
    client.set_value(0, "laterality", "OS")
    client.set_value(0, "fov_mm", "1,5 mm")
    client.send(0, {"kind": "fovea", "point": [30, 36]})
    row, expected_measurements = study.read_table()[0], read_measurements(study, 0)
    assert [row[name] for name in ("laterality", "fov_mm", "fovea_y", "fovea_x")] == ["OS", "1.5", "30.0", "36.0"]
    assert "the eye was set in review" in row["message"]
    study.rows[0] |= {"laterality": "OS", "fov_mm": 1.5, "fovea_y": 30, "fovea_x": 36}
    study.output_directory = study.directory / "stated"
    study.analyze()
    assert read_measurements(study, 0) == expected_measurements


def test_analyze_keeps_edits_and_segments_again_at_the_reviewed_field_size(study, start_server, connect):
    study.add_scan("d_OD_3x3.png", fov_mm=3)  # the name contradicts the overrides
    client = connect(start_server())
    client.set_value(3, "laterality", "OS")
    client.draw_box(3, "faz", 16, 16, 48, 48)
    client.set_value(3, "fov_mm", "1")
    assert "segmented at another scale" in study.read_column("message")[3]
    study.analyze()
    assert study.segmented_spacings == {"d_OD_3x3.png": (1 / 64, 1 / 64)}
    assert ("another scale" in study.read_column("message")[3], study.analyze().reused) == (False, 4)
    study.analyze(level=0.7, update_model=True)
    assert [study.read_column(name)[3] for name in ("laterality", "fov_mm", "faz_area_mm2")] == ["OS", "1", "0.25"]
    client.open_scan(3)
    client.set_value(3, "fov_mm", "")
    assert [study.read_column(name)[3] for name in ("fov_mm", "faz_area_mm2")] == ["3", "2.25"]


def test_overridden_check_is_recorded(study, client):
    client.set_value(0, "override_checks", "scale")
    assert study.read_column("override_checks") == ["scale", "", ""]


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ({"kind": "fov_mm", "value": "300"}, "expected 0.5 to 40"),
        ({"kind": "laterality", "value": "both"}, "expected OD or OS"),
        ({"kind": "fovea", "point": [70, 3]}, "inside the scan"),
        ({"kind": "mask", "target": "artery", "stroke": None}, "no artery_mask"),
        ({"kind": "mask", "target": "faz", "stroke": {"points": [], "mode": "add"}}, "points"),
        ({"kind": "revert", "request_id": "unknown"}, "nothing to undo"),
    ],
)
def test_invalid_change_is_explained_and_not_stored(client, change, expected_text):
    assert expected_text in client.send(0, change, expected_status=422)["detail"]
    assert client.get("summary")["actionCount"] == 0


def test_correction_applies_to_every_row_with_that_scan(study, start_server, connect):
    study.rows.append(study.rows[0])
    connect(start_server()).draw_box(0, "faz", 20, 20, 40, 40)
    assert study.read_column("faz_area_mm2") == ["0.16", "0.1024", "0.1024", "0.16"]


def test_conflicting_edit_is_reported_and_applied_only_on_confirmation(study, start_server, connect):
    server = start_server()
    first, second = connect(server, "A"), connect(server, "B")
    second.open_scan(0)
    first.draw_box(0, "vessel", 0, 0, 3, 64, "add")
    second.draw_box(0, "faz", 20, 20, 40, 40)  # another mask
    response = second.draw_box(0, "vessel", 61, 0, 64, 64, "add", expected_status=409)
    assert "A, in another tab, changed the vessel mask" in response["conflict"]
    assert not study.read_mask(0, "vessel")[61:].all()
    second.draw_box(0, "vessel", 61, 0, 64, 64, "add", is_confirmed=True)
    assert study.read_mask(0, "vessel")[[0, 63]].all()
    assert "B, in another tab" in first.revert(0, expected_status=409)["conflict"]


def test_second_tab_of_one_grader_conflicts_on_a_decision(start_server, connect):
    server = start_server()
    first, second = connect(server), connect(server)
    second.open_scan(0)
    first.decide(0, "rejected", "blur")
    assert "decision to rejected" in second.decide(0, "accepted", expected_status=409)["conflict"]


def test_edited_mask_file_and_new_model_are_conflicts(study, client):
    client.open_scan(0), client.open_scan(1)
    path = study.get_mask_path(0, "vessel")
    ImageOps.mirror(Image.open(path)).save(path)
    assert "edit of the mask file" in client.draw_box(0, "vessel", 0, 0, 9, 9, "add", expected_status=409)["conflict"]
    assert "vessel mask was corrected" in study.read_column("message")[0]
    study.analyze(level=0.7, update_model=True)
    assert "Another model" in client.decide(1, "accepted", expected_status=409)["conflict"]


def test_other_commands_see_the_corrections(study, client):
    client.draw_box(0, "faz", 20, 20, 40, 40)
    client.set_value(0, "fov_mm", "2")
    with open_study(study.output_directory) as opened:
        scan = opened.scans[0]
        assert (opened.load_masks(scan)["faz"].sum(), scan.fov_mm) == (400, (2, 2))
        assert opened.read_source_scan(scan).spacing_mm == (2 / 64, 2 / 64)
