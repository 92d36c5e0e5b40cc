"""Scans that are replaced, removed, unreachable or from another study."""

import os
import shutil
import time

import pytest

from octaseg.core.errors import UserError
from octaseg.results import files, sources


@pytest.mark.parametrize(
    "seeds",
    [{"a.png": 7, "b.png": 8}, {"c.png": 7}, {"a.png": 7, "z.png": 8}, {"a.png": 0, "b.png": 7, "c.png": 8}],
    ids=["same names", "other names", "one shared name", "one identical file"],
)
def test_scans_of_another_site_are_rejected_before_any_write(study, seeds):
    study.add_scan("c.png" if len(seeds) == 3 else "d.png")
    study.analyze()
    previous_files = study.read_files()
    study.directory, study.rows = study.directory / "site_b", []
    for image, seed in seeds.items():
        study.add_scan(image, seed=seed)
    with pytest.raises(UserError, match="different run"):
        study.analyze()
    assert study.read_files() == previous_files


def test_all_scans_are_replaced_on_request(study):
    study.analyze()
    study.write_scan("a.png", seed=7)
    study.write_scan("b.png", seed=8)
    with pytest.raises(UserError, match="--replace_scans"):
        study.analyze()
    summary = study.analyze(replace_scans=True)
    assert (summary.ok, summary.reused) == (2, 0)


def test_study_in_which_every_scan_is_renamed_is_recognised(study):
    study.analyze()
    study.rename_scan(0, "x.png")
    study.rename_scan(1, "y.png")
    summary = study.analyze()
    assert (summary.ok, summary.unlisted) == (2, 0)


@pytest.mark.parametrize("is_old", [False, True])
def test_scan_replaced_with_same_size_and_mtime_is_segmented_again(study, request, is_old):
    if is_old:
        request.getfixturevalue("trust_timestamps")
    study.add_scan("c.bmp")
    study.analyze()
    previous_densities, status = study.read_column("vessel_area_density"), (study.directory / "c.bmp").stat()
    time.sleep(0.02)  # longer than the kernel's timestamp resolution
    study.write_scan("c.bmp", seed=9)
    os.utime(study.directory / "c.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    summary = study.analyze()
    assert (summary.corrected, summary.notices) == (0, ["The content of 1 of the scans has changed (c.bmp)."])
    assert study.segmented_names == ["c.bmp"]
    assert study.read_column("vessel_area_density")[2] != previous_densities[2]


def test_unchanged_scans_and_masks_are_not_read_again(study, trust_timestamps, monkeypatch):
    study.analyze(save_probabilities=True)
    hashed_paths, compute_file_digest = [], files.compute_file_digest
    study.analyze()  # verifies the files that only `pending` inspects
    for module in (files, sources):
        monkeypatch.setattr(module, "compute_file_digest", lambda p: hashed_paths.append(p) or compute_file_digest(p))
    study.add_scan("c.png")
    study.analyze()
    assert [path.name for path in hashed_paths if path.parent == study.directory] == ["c.png"]
    assert not [path for path in hashed_paths if path.name.startswith(("a-", "b-"))]


def test_unlisted_scan_keeps_its_masks_and_returns_without_segmentation(study):
    study.analyze()
    path, row = study.correct_faz(row_index=1), study.rows.pop()
    assert study.analyze().unlisted == 1
    assert (len(study.read_table()), path.exists()) == (1, True)
    study.rows.append(row)
    summary = study.analyze()
    assert (summary.reused, summary.corrected) == (2, 1)


@pytest.fixture
def drive(study):
    """A directory with two more scans, each in a directory that is named after its patient."""
    study.add_scan("drive/Smith/c.png")
    study.add_scan("drive/Jones/d.png")
    return study.directory / "drive"


@pytest.mark.parametrize("keeps_mount_point", [False, True])
@pytest.mark.parametrize("has_local_scans", [False, True])
def test_unmounted_drive_changes_no_output_and_is_named_once(study, drive, keeps_mount_point, has_local_scans):
    study.rows = study.rows if has_local_scans else study.rows[2:]
    study.analyze()
    previous_outputs = study.read_outputs()
    drive.rename(drive.with_name("unmounted"))
    if keeps_mount_point:
        drive.mkdir()
    if has_local_scans:
        message = study.analyze().text
    else:
        with pytest.raises(UserError) as error:
            study.analyze()
        message = str(error.value)
    assert message.count(f"{drive} ") == 1
    assert "Smith" not in message
    assert study.read_outputs() == previous_outputs
    assert study.measure().failed == 0
    drive.with_name("unmounted").replace(drive)
    assert study.analyze().reused == len(study.rows)


def test_batch_is_added_and_corrections_are_measured_while_drive_is_unmounted(study, drive):
    study.analyze()
    shutil.rmtree(drive)
    study.correct_faz(row_index=2)
    study.add_scan("e.png")
    summary = study.analyze()
    assert (summary.ok, summary.corrected, study.segmented_names) == (5, 1, ["e.png"])


@pytest.mark.parametrize("cells", [{"fov_mm": 2}, {"image": "mistyped.png"}])
def test_changed_row_of_unreachable_scan_gets_no_stale_result(study, cells):
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    study.analyze()
    (study.directory / "a.png").unlink()
    original_row, study.rows[0] = study.rows[0], study.rows[0] | cells
    assert [name for name, _ in study.analyze().failures] == ["S0"]
    study.rows[0] = original_row
    assert study.analyze().reused == 2
