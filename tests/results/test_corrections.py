"""A corrected mask follows the content of its scan."""

import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image

from octaseg.core.orientation import Orientation
from octaseg.core.scan import Scan
from octaseg.results import ResultFolder

MODEL_AREA, CORRECTED_AREA = 1 / 16, 1 / 4


def assert_faz_areas(study, *expected_areas):
    assert study.read_column("faz_area_mm2") == pytest.approx(expected_areas)
    are_corrected = ["faz mask was corrected" in row["message"] for row in study.read_table()]
    assert are_corrected == [area != MODEL_AREA for area in expected_areas]


def test_shrinking_the_faz_does_not_add_nonperfusion(study):
    study.analyze()
    expected_area = study.read_column("nonperfusion_area_mm2")[0]
    study.correct_faz(side=9)
    study.measure()
    assert study.read_column("nonperfusion_area_mm2")[0] == pytest.approx(expected_area, abs=0.002)


def test_correction_is_kept_when_its_scan_is_segmented_again(study):
    study.analyze()
    content = study.correct_faz().read_bytes()
    assert study.analyze().corrected == 1
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA)
    study.rows[0]["fov_mm"] = 2
    assert study.analyze().preserved_paths == []
    assert (study.segmented_names, study.get_mask_path().read_bytes()) == (["a.png"], content)
    assert_faz_areas(study, 4 * CORRECTED_AREA, MODEL_AREA)


@pytest.mark.parametrize("is_measured_first", [False, True])
def test_correction_follows_renamed_scan(study, is_measured_first):
    study.analyze()
    previous_path = study.correct_faz()
    if is_measured_first:
        study.measure()
    study.rename_scan(0, "renamed.png")
    study.analyze()
    assert study.get_mask_path().read_bytes() == previous_path.read_bytes()
    previous_path.unlink()
    study.analyze()
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA)


def test_latest_correction_applies_after_renaming_back(study):
    study.analyze()
    study.correct_faz()
    study.measure()
    study.rename_scan(0, "renamed.png")
    study.analyze()
    study.correct_faz(side=16)
    study.rename_scan(0, "a.png")
    study.analyze()
    assert_faz_areas(study, 1 / 9, MODEL_AREA)


@pytest.mark.parametrize("study_ids", [("S1", "S2"), ("S1", "S1")])
def test_correction_follows_swapped_and_removed_rows(study, study_ids):
    for row, study_id in zip(study.rows, study_ids, strict=True):
        row["study_id"] = study_id
    study.analyze()
    study.correct_faz()
    study.rows[0]["image"], study.rows[1]["image"] = "b.png", "a.png"
    study.analyze()
    assert_faz_areas(study, MODEL_AREA, CORRECTED_AREA)
    del study.rows[0]
    study.analyze()
    assert_faz_areas(study, CORRECTED_AREA)


def test_duplicate_shares_correction_until_it_has_its_own(study):
    study.add_scan("copy.png", seed=0)
    study.analyze()
    study.correct_faz()
    study.measure()
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA, CORRECTED_AREA)
    study.correct_faz(row_index=2, side=16)
    study.analyze(save_probabilities=True)
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA, 1 / 9)


def test_correction_of_replaced_scan_is_kept_but_not_used(study):
    study.analyze()
    content = (path := study.correct_faz()).read_bytes()
    study.write_scan("a.png", seed=9)
    for _ in range(2):
        assert "scan has changed" in study.analyze().failures[0][1]
        assert path.read_bytes() == content
    path.unlink()
    study.analyze()
    assert_faz_areas(study, MODEL_AREA, MODEL_AREA)
    study.write_scan("a.png", seed=0)
    study.analyze()
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA)


def test_history_has_every_version_and_deletion_withdraws_the_last(study):
    study.analyze()
    generated_content, versions = study.get_mask_path().read_bytes(), []
    for side in (24, 16):
        versions.append(study.correct_faz(side=side).read_bytes())
        study.measure()
    study.get_mask_path().unlink()
    (preserved_path,) = study.measure().preserved_paths
    assert study.read_files()[preserved_path] == versions[-1]
    assert study.get_mask_path().read_bytes() == generated_content
    assert study.read_correction_history() == [*versions, None]
    study.rename_scan(0, "renamed.png")
    study.analyze()
    assert_faz_areas(study, MODEL_AREA, MODEL_AREA)


@pytest.mark.parametrize("loss", ["directory", "all masks of the scan", "empty file"])
def test_lost_correction_is_restored(study, loss):
    study.analyze(targets=["faz"] if loss == "directory" else ["vessel", "faz"])
    path = study.correct_faz()
    study.measure()
    previous_outputs = study.read_outputs()
    if loss == "directory":
        shutil.rmtree(study.output_directory / "masks")
    elif loss == "empty file":
        path.write_bytes(b"")
    else:
        path.unlink()
        study.get_mask_path(target="vessel").unlink()
    with study.capture_kills() as snapshots:
        study.measure()
    for directory in snapshots:
        ResultFolder.reopen(directory).finish()
        assert study.read_outputs(directory) == study.read_outputs() == previous_outputs


def test_copy_of_study_measures_corrections_without_scans(study, tmp_path):
    study.rows[0] |= {"laterality": "OS", "axial_length_mm": 25, "group": "007", "eye_id": "e"}
    study.rows[1] |= {"laterality": "OS", "eye_id": "e"}
    study.analyze()
    study.correct_faz()
    shutil.copytree(study.output_directory, tmp_path / "copy")
    study.analyze()
    (study.directory / "a.png").unlink()
    assert ResultFolder.reopen(tmp_path / "copy").finish().corrected == 1
    assert study.read_outputs(tmp_path / "copy") == study.read_outputs()


@pytest.mark.parametrize("error", ["shape", "truncation"])
def test_invalid_mask_fails_its_row_and_stays_until_it_is_corrected(study, error):
    study.analyze()
    generated_content = (path := study.get_mask_path()).read_bytes()
    invalid_content = study.correct_faz(size=50).read_bytes() if error == "shape" else generated_content[:40]
    path.write_bytes(invalid_content)
    for options in ({}, {"save_probabilities": True}):
        ((_, message),) = study.analyze(**options).failures
        assert path.name in message
        assert path.read_bytes() == invalid_content
    path.write_bytes(generated_content)
    summary = study.measure()
    assert (summary.failed, summary.corrected) == (0, 0)


def test_mask_edited_during_run_is_not_overwritten(study):
    study.analyze()
    results = study.open_results(save_probabilities=True)
    pending_records = results.pending()
    study.correct_faz()
    for record in pending_records:
        study.segment_scan(results, record)
    results.finish()
    assert_faz_areas(study, CORRECTED_AREA, MODEL_AREA)


def test_nifti_mask_is_corrected_and_regenerated(study):
    values = np.random.default_rng(0).random((48, 48, 1), np.float32)
    nibabel.save(nibabel.Nifti1Image(values, np.diag([0.02, 0.02, 1, 1])), study.directory / "c.nii.gz")
    study.rows = [{"image": "c.nii.gz"}]
    study.analyze()
    assert study.analyze().reused == 1
    path, mask = study.get_mask_path(target="vessel"), np.zeros((48, 48, 1), np.uint8)
    mask[:12], model_content = 1, path.read_bytes()
    nibabel.save(nibabel.Nifti1Image(mask, nibabel.load(path).affine), path)
    assert study.analyze().corrected == 1
    assert study.read_column("vessel_area_density") == pytest.approx([0.25], abs=0.01)
    path.unlink()
    summary = study.measure()
    assert (summary.ok, summary.corrected, path.read_bytes()) == (1, 0, model_content)


def test_black_on_white_correction_is_inverted(study):
    study.analyze()
    path = study.correct_faz(side=16)
    Image.fromarray(255 - np.asarray(Image.open(path))).save(path)
    study.measure()
    assert_faz_areas(study, 1 / 9, MODEL_AREA)


def test_orientation_and_header_values_apply_without_the_scan(study):
    """The file is flipped vertically, so the vessels in its last rows are superior."""
    study.rows = [{"image": "a.png", "fovea_x": 23.5, "fovea_y": 23.5}]
    header = {"spacing_mm": (0.07, 0.07), "slab": "deep", "axial_length_mm": 23.95, "laterality": "OD"}
    scan = Scan(
        pixels=np.random.default_rng(0).random((48, 48), np.float32), orientation=Orientation.FLIP_VERTICAL, **header
    )
    results = study.open_results(targets=["vessel"])
    results.add(*results.pending(), scan, {"vessel": np.indices((48, 48))[0] < 16})
    results.finish()
    generated_content = (path := study.get_mask_path(target="vessel")).read_bytes()
    path.unlink()
    study.measure()
    assert path.read_bytes() == generated_content
    Image.fromarray(np.indices((48, 48))[0] >= 28).save(path)
    study.measure()
    (row,) = study.read_table()
    assert float(row["vessel_area_density_inner_superior"]) > 0.9 > float(row["vessel_area_density_inner_inferior"])
    assert (row["slab"], row["axial_length_mm"]) == ("deep", "23.95")
