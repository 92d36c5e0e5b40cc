"""Output directories of format 1 open with their corrections, settings and measurements."""

import csv
import itertools
import json
import re
import shutil
from pathlib import Path

import pytest

from octaseg.cli import main
from octaseg.results import migration

FIXTURES = Path(__file__).parent / "format_1"


def read_table(directory):
    with (directory / "results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_masks(directory):
    """The masks and probabilities of the targets. Format 1 had no gradable masks."""
    paths = (path for path in directory.glob("[mp]*/**/*.png") if not path.stem.endswith("_gradable"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def assert_same_results(directory, expected_directory):
    for row, expected_row in zip(read_table(directory), read_table(expected_directory), strict=True):
        for name in ("image", "status", "faz_mask", "quality_score", "quality_flags", "eye_id", "fov_mm", "laterality"):
            assert row[name] == expected_row[name]
        for name in {"vessel_area_density", "large_vessel_area_density", "faz_area_mm2"} & expected_row.keys():
            assert float(row[name] or -1) == pytest.approx(float(expected_row[name] or -1), rel=1e-4)
        assert row.keys() >= expected_row.keys()
    assert read_masks(directory) == read_masks(expected_directory)


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(FIXTURES / "study", tmp_path / "study", copy_function=shutil.copyfile)


def test_study_opens_with_its_correction_settings_and_measurements(study):
    assert main(["measure", str(study)]) == 0
    assert_same_results(study, FIXTURES / "study")
    assert ["faz mask was corrected" in row["message"] for row in read_table(study)] == [True] + [False] * 7
    run, expected_run = (json.loads((root / "run.json").read_bytes()) for root in (study, FIXTURES / "study"))
    assert run["measure_settings"]["reference_axial_length_mm"] == 24.46
    assert run["scans"].items() >= expected_run["scans"].items()
    for name in ("model", "weights_sha256", "settings", "versions"):
        assert run[name] == expected_run[name]


@pytest.mark.parametrize("name", ["dcda", "unet", "shipped_acrross"])
def test_results_of_each_target_set_open(tmp_path, name):
    directory = shutil.copytree(FIXTURES / "results" / name, tmp_path / name, copy_function=shutil.copyfile)
    assert main(["measure", str(directory)]) == 0
    assert_same_results(directory, FIXTURES / "results" / name)


@pytest.fixture
def analyze(study):
    def run_analyze(*options, manifest=FIXTURES / "octa/manifest.csv"):
        return main(["analyze", "--manifest", str(manifest), "--output_dir", str(study), *map(str, options)])

    return run_analyze


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_migration_preserves_edited_table(study):
    with (study / "results.csv").open("ab") as file:
        file.write(b"note\r\n")
    edited_content = (study / "results.csv").read_bytes()
    assert main(["measure", str(study)]) == 0
    assert edited_content in read_files(study / "preserved_files").values()


def test_migration_resumes_after_kill(study, tmp_path, monkeypatch):
    snapshots = []

    def copy_before(function, interval):
        call_indices = itertools.count()

        def copy_and_call(*arguments, **options):
            if next(call_indices) % interval == 0:
                snapshots.append(shutil.copytree(study, tmp_path / f"killed{len(snapshots)}"))
            return function(*arguments, **options)

        return copy_and_call

    with monkeypatch.context() as patch:
        patch.setattr(migration, "save_state", copy_before(migration.save_state, 4))
        patch.setattr(Path, "replace", copy_before(Path.replace, 9))
        patch.setattr(shutil, "rmtree", copy_before(shutil.rmtree, 100))
        assert main(["measure", str(study)]) == 0
    assert {(snapshot / ".octaseg/study.sqlite").exists() for snapshot in snapshots} == {False, True}
    for snapshot in snapshots:
        assert main(["measure", str(snapshot)]) == 0
        assert_same_results(snapshot, FIXTURES / "study")
        assert read_table(snapshot) == read_table(study)
        assert not (snapshot / ".octaseg/scans").exists()


def test_analyze_with_same_model_keeps_results_and_settings(study, analyze):
    assert analyze("--bundle", FIXTURES / "bundles/acrross") == 0
    run = json.loads((study / "run.json").read_bytes())
    assert (run["measure_settings"]["reference_axial_length_mm"], run["scans"]["corrected"]) == (24.46, 1)
    assert read_masks(study).keys() == read_masks(FIXTURES / "study").keys()
    faz_areas = [float(read_table(directory)[0]["faz_area_mm2"]) for directory in (study, FIXTURES / "study")]
    assert faz_areas[0] == pytest.approx(faz_areas[1], rel=1e-4)


def test_unfinished_run_resumes_with_its_correction(study, analyze):
    (study / ".octaseg/cohort.jsonl").unlink()
    assert main(["measure", str(study)]) == 1
    assert analyze("--bundle", FIXTURES / "bundles/acrross") == 0
    assert json.loads((study / "run.json").read_bytes())["scans"]["corrected"] == 1


def test_study_moves_to_shipped_weights_only_on_request(study, analyze, capsys):
    previous_files, previous_table = read_files(study), read_table(study)
    assert analyze() == 1
    assert "--update_model" in capsys.readouterr().err
    assert read_files(study) == previous_files
    assert analyze("--update_model") == 0
    masks, corrected_path = read_masks(study), Path(previous_table[0]["faz_mask"])
    assert masks.keys() == read_masks(FIXTURES / "study").keys()
    assert masks[corrected_path] == previous_files[corrected_path]
    assert all(masks[path] != previous_files[path] for path in masks if path.name.endswith("-aea315a3_vessel.png"))
    assert ["faz mask was corrected" in row["message"] for row in read_table(study)] == [True] + [False] * 7
    assert json.loads((study / "run.json").read_bytes())["measure_settings"]["reference_axial_length_mm"] == 24.46


def test_field_size_option_of_previous_command_is_recovered(study, analyze, tmp_path):
    scans = shutil.copytree(FIXTURES / "octa/scans", tmp_path / "scans", copy_function=shutil.copyfile)
    (tmp_path / "scans.csv").write_text("\n".join(["image", *(f"scans/{p.name}" for p in sorted(scans.iterdir()))]))
    assert analyze("--update_model", manifest=tmp_path / "scans.csv") == 0
    assert {row["fov_mm"] for row in read_table(study)} == {"1.25"}


def test_thumbnails_of_study_with_study_ids_are_replaced(study):
    cohort_path = study / ".octaseg/cohort.jsonl"
    cohort_path.write_text(re.sub(r'"name": "scans/(\w+)\.png"', r'"name": "\1"', cohort_path.read_text()))
    scan_thumbnails = {path.read_bytes() for path in study.glob("report_files/*.jpg")}
    assert main(["measure", str(study)]) == 0
    assert len(list(study.glob("report_files/*.jpg"))) == len(scan_thumbnails) == 8
    assert not scan_thumbnails & set(read_files(study).values())
