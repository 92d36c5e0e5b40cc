"""Resuming a run, and what happens to a run that fails."""

import errno
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from octaseg.core.errors import UserError
from octaseg.io.manifest import read_manifests
from octaseg.measure import measure_masks
from octaseg.results import ResultFolder
from octaseg.results.database import Database


def test_second_run_segments_only_added_scan(study):
    study.analyze()
    study.add_scan("c.png")
    summary = study.analyze()
    assert study.segmented_names == ["c.png"]
    assert (summary.ok, summary.reused, summary.failed, summary.preserved_paths) == (3, 2, 0, [])


@pytest.mark.parametrize(
    "cells",
    [{"fov_mm": 2}, {"laterality": "OS"}, {"axial_length_mm": 27}, {"fovea_x": 20, "fovea_y": 9}, {"group": "B"}],
)
def test_changed_manifest_row_matches_fresh_run(study, tmp_path, cells):
    study.analyze()
    previous_table = study.read_files()["results.csv"]
    study.rows[0] |= cells
    study.analyze()
    assert "b.png" not in study.segmented_names
    study.analyze(tmp_path / "fresh")
    assert previous_table != study.read_files()["results.csv"] == study.read_files(tmp_path / "fresh")["results.csv"]


def test_failed_scan_has_row_and_is_retried(study):
    (study.directory / "a.png").write_bytes(b"")
    summary = study.analyze()
    row = study.read_table()[0]
    assert (summary.ok, summary.failed, row["status"], row["faz_mask"], row["faz_area_mm2"]) == (1, 1, "failed", "", "")
    assert "empty" in row["message"]
    assert study.measure().failures == summary.failures
    study.write_scan("a.png", seed=0)
    assert study.analyze().failed == 0
    assert study.segmented_names == ["a.png"]


def test_scan_that_was_not_added_has_no_stale_result(study):
    study.analyze()
    study.write_scan("a.png", seed=9)
    results = study.open_results()
    results.pending()
    assert results.finish().failed == 1


def test_measurement_error_fails_only_its_scan(study):
    study.rows[0] |= {"fovea_x": 500, "fovea_y": 500}
    assert [name for name, _ in study.analyze().failures] == ["a.png"]
    assert not list(study.output_directory.rglob("*a-*"))


def exhaust_numpy_memory():
    np.empty(2**60, np.uint8)


def exhaust_opencv_memory():
    cv2.resize(np.zeros((2, 2)), (2**29, 2**29))


@pytest.mark.parametrize("exhaust_memory", [exhaust_numpy_memory, exhaust_opencv_memory])
def test_out_of_memory_in_measurement_fails_only_its_scan(study, monkeypatch, exhaust_memory):
    study.rows[0]["laterality"] = "OS"

    def measure_or_exhaust(masks, **options):
        return exhaust_memory() if options["laterality"] else measure_masks(masks, **options)

    monkeypatch.setattr("octaseg.quality.measurement.measure_masks", measure_or_exhaust)
    ((name, message),) = study.analyze().failures
    assert (name, message.split(";")[0], study.read_table()[1]["status"]) == ("a.png", "out of memory", "ok")


def test_run_that_replaced_results_cannot_be_reopened_until_it_finishes(study):
    study.analyze()
    study.rows[0]["axial_length_mm"] = 27
    with study.open_results() as results:
        study.segment_scan(results, *results.pending())
    with pytest.raises(UserError, match="not finished"):
        study.measure()


def test_interrupted_batch_does_not_block_measure(study):
    study.analyze()
    study.add_scan("c.png")
    with study.open_results() as results:
        study.segment_scan(results, *results.pending())
    assert study.measure().ok == 2


@pytest.mark.parametrize("change", ["first_run", "replace", "swap", "model", "correction_withdrawn"])
def test_run_resumes_after_kill_before_any_rename(study, change):
    options = {"save_probabilities": True}
    study.rows[0]["study_id"], study.rows[1]["study_id"] = "S1", "S2"
    if change != "first_run":
        study.analyze(**options)
        corrected_path = study.correct_faz(row_index=1)
    if change == "replace":
        study.write_scan("a.png", seed=9)
    elif change == "swap":
        study.rows[0]["image"], study.rows[1]["image"] = "b.png", "a.png"
    elif change == "model":
        options |= {"run": {"settings": {"level": 0.7}}, "update_model": True}
    elif change == "correction_withdrawn":
        study.measure()
        corrected_path.unlink()
    with study.capture_kills() as snapshots:
        study.analyze(**options)
    assert len(snapshots) > 6
    for snapshot in snapshots:
        study.analyze(snapshot, **options)
        assert study.read_outputs(snapshot) == study.read_outputs()


@pytest.mark.parametrize("failing_path", ["_faz.png", ".jpg", "results.csv", "report.html"])
def test_full_disk_raises_user_error_and_corrupts_nothing(study, tmp_path, monkeypatch, failing_path):
    study.analyze()
    previous_outputs = study.read_outputs()
    study.add_scan("c.png")
    original_open = io.open

    def open_until_full(path, mode="r", *args, **options):
        if "w" in mode and str(path).endswith(failing_path):
            original_open(path, "w").close()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return original_open(path, mode, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr("io.open", open_until_full)
        patch.setattr("builtins.open", open_until_full)
        with pytest.raises(UserError, match=r"\Acannot write to .*No space left.*\Z"):
            study.analyze()
    assert study.read_outputs().items() >= previous_outputs.items()
    assert not list(study.output_directory.glob(".octaseg/staging/*"))
    study.analyze()
    assert "a.png" not in study.segmented_names
    study.analyze(tmp_path / "fresh")
    assert study.read_outputs() == study.read_outputs(tmp_path / "fresh")


def test_full_database_raises_user_error_and_loses_no_correction(study, monkeypatch):
    study.analyze()
    study.correct_faz()
    for name in "cdefgh":
        study.add_scan(f"{name}.png")
    enable_writing = Database.enable_writing

    def limit_size(database):
        enable_writing(database)
        database.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current size

    with monkeypatch.context() as patch:
        patch.setattr(Database, "enable_writing", limit_size)
        with pytest.raises(UserError, match=r"cannot write to .*disk is full"):
            study.analyze()
    summary = study.analyze()
    assert (summary.ok, summary.corrected) == (8, 1)


def test_corrupt_or_newer_database_is_rejected_without_any_write(study):
    study.analyze()
    connection = sqlite3.connect(path := study.output_directory / ".octaseg/study.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    for content, cause in ((path.read_bytes(), "format 99"), (b"x" * 5000, "corrupt"), (b"", "empty")):
        path.write_bytes(content)
        previous_files = study.read_files()
        with pytest.raises(UserError, match=cause):
            study.analyze()
        assert study.read_files() == previous_files


def test_uncreatable_directory_raises_user_error(study):
    with pytest.raises(UserError, match="cannot write to"):
        study.open_results(study.directory / "a.png" / "out")


def test_output_is_independent_of_thread_order(study, tmp_path):
    for name in "cdef":
        study.add_scan(f"{name}.png")
    study.analyze()
    results = study.open_results(tmp_path / "threads")
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda record: study.segment_scan(results, record), reversed(results.pending())))
    results.finish()
    assert study.read_outputs(tmp_path / "threads") == study.read_outputs()


def test_moved_study_segments_nothing_and_its_copy_is_independent(study, tmp_path_factory):
    study.analyze()
    original_directory, original_files = study.directory, study.read_files()
    study.directory = shutil.copytree(study.directory, tmp_path_factory.mktemp("moved") / "study")
    study.output_directory = study.directory / "out"
    study.correct_faz()
    summary = study.analyze()
    assert (summary.reused, summary.corrected, summary.preserved_paths) == (2, 1, [])
    assert study.read_files(original_directory / "out") == original_files


def test_undecodable_file_name_is_stored(study):
    records = read_manifests(study.write_manifest())
    name = os.fsdecode(b"caf\xe9.png")
    records[0] = replace(records[0], image=records[0].image.rename(study.directory / name), name=name)
    results = ResultFolder(study.output_directory, records, targets=["faz"], run={"model": "m", "settings": {}})
    for record in results.pending():
        study.segment_scan(results, record)
    assert results.finish().ok == study.measure().ok == 2


def test_run_record_has_provenance(study):
    study.analyze()
    files = study.read_files()
    run = json.loads(files["run.json"])
    assert (run["format_version"], run["weights_sha256"], run["settings"]) == (2, "ab12", {"level": 0.5})
    assert run["versions"]["numpy"] == np.__version__
    assert all(text in files["methods.md"] for text in (b"ab12", b"Otsu 1979", b"23.95"))


def test_results_do_not_import_torch():
    code = "import sys, octaseg.results.labels; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
