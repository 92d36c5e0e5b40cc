import ntpath

import pytest

from octaseg.core.errors import UserError
from octaseg.core.record import build_output_stem
from octaseg.io.discovery import find_scans

NAMES = ["a/OD.png", "b/OD.png", "a/OD.tif", "p.1.OD.png", "x y,#@$é眼.PNG", "x.png", "x_large.png", "v.nii.gz"]


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_names(directory, **options):
    records, skipped_count = find_scans(directory, **options)
    return [record.name for record in records], skipped_count


def test_stems_are_unique_on_case_insensitive_file_systems():
    names = [*NAMES, "A/od.png", "a/od.png", "a\\OD.png", "../a/OD.png", "/a/OD.png", "a/O D.png", "a/O#D.png"]
    files = {
        f"{build_output_stem(name)}_{target}".casefold() for name in names for target in ("vessel", "large_vessel")
    }
    assert len(files) == 2 * len(names)


@pytest.mark.parametrize("name", ["../../a.png", "/etc/a.png", "C:\\..\\a.png", "..", ".hidden/a.png", "眼" * 85])
def test_stem_is_visible_and_inside_output_directory(name, tmp_path):
    path = tmp_path / f"{build_output_stem(name)}_large_vessel.nii.gz"
    assert not any(part.startswith(".") or ":" in part for part in path.relative_to(tmp_path).parts)
    create_files(tmp_path, path)


def test_stems_do_not_change_when_scans_are_added(tmp_path):
    create_files(tmp_path, *NAMES[2:])
    initial_records = set(map(repr, find_scans(tmp_path)[0]))
    create_files(tmp_path, *NAMES[:2])
    assert initial_records < set(map(repr, find_scans(tmp_path)[0]))
    assert list_names(tmp_path) == (sorted(NAMES), 0)


def test_system_files_and_previous_results_are_skipped_and_counted(tmp_path):
    skipped_names = [
        "Thumbs.db",
        ".DS_Store",
        "._x.png",
        "notes.txt",
        ".cache/a.png",
        "__MACOSX/a.png",
        "new/masks/a.png",
    ]
    skipped_names += ["old/run.json", "old/results.csv", "old/masks/a.png", "killed/.octaseg/x", "killed/masks/a.png"]
    create_files(tmp_path, "empty.png", "masks/a.png", *skipped_names)
    assert list_names(tmp_path, skip=tmp_path / "new") == (["empty.png", "masks/a.png"], len(skipped_names))


def test_results_in_scan_directory_do_not_hide_scans(tmp_path):
    generated_names = "masks", "probabilities", "report_files", ".octaseg"
    create_files(tmp_path, "scans/a.png", *(f"{directory}/a.png" for directory in generated_names))
    assert list_names(tmp_path, skip=tmp_path) == list_names(tmp_path) == (["scans/a.png"], 4)
    assert list_names(tmp_path / "scans", skip=tmp_path) == (["a.png"], 0)


def test_dicom_is_found_without_a_suffix(make_angiogram, write_dicom, tmp_path):
    for name in "IM1", "1.2.840.7", "DICOMDIR":
        write_dicom(tmp_path / name, make_angiogram())
    create_files(tmp_path, "README")
    assert list_names(tmp_path) == (["1.2.840.7", "IM1"], 2)


def test_symbolic_links_are_followed_once(tmp_path):
    create_files(tmp_path, "scans/a.png", "elsewhere/b.png")
    for name, target in ("linked", "elsewhere"), ("loop", "scans"), ("gone.png", "nothing"):
        (tmp_path / "scans" / name).symlink_to(tmp_path / target)
    assert list_names(tmp_path / "scans") == (["a.png", "gone.png", "linked/b.png"], 0)


def test_missing_or_empty_directory_is_rejected(tmp_path):
    create_files(tmp_path, "notes.txt")
    with pytest.raises(UserError, match="no such directory"):
        find_scans(tmp_path / "missing")
    with pytest.raises(UserError, match="no scans"):
        find_scans(tmp_path)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("CON.01.png", "_CON.01-"),
        ("aux/nul.x.png", "_aux/_nul.x-"),
        ("com1.a/b.png", "_com1.a/b-"),
        ("CON.png", "CON-"),
        ("CONTROL.01/b.png", "CONTROL.01/b-"),
    ],
)
def test_only_stems_that_windows_reserves_are_escaped(name, prefix):
    stem = build_output_stem(name)
    assert stem.startswith(prefix) and not ntpath.isreserved(f"{stem}_vessel.png")


def test_study_id_that_windows_reserves_is_escaped():
    assert not ntpath.isreserved(build_output_stem("CON.01", is_file_name=False))


def test_proprietary_volume_is_listed_unless_it_was_exported(tmp_path):
    create_files(tmp_path, "1.fda", "10.png", "2.E2E", "2_SVC.tif")
    assert list_names(tmp_path) == (["1.fda", "10.png", "2_SVC.tif"], 1)
