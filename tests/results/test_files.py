"""Generated files that were edited or deleted, and files that a run did not generate."""

import errno
import os
from pathlib import Path

import pytest

from octaseg.core.errors import UserError

DOCUMENT_NAMES = ["results.csv", "data_dictionary.csv", "methods.md", "run.json", "repeatability.csv", "report.html"]


@pytest.mark.parametrize("command", ["analyze", "measure"])
def test_edited_documents_are_preserved_and_named(study, command):
    for row in study.rows:
        row["eye_id"] = "e"
    study.analyze()
    generated_files = study.read_outputs()
    for edit in (b"first edit", b"second edit"):
        for name in DOCUMENT_NAMES:
            (study.output_directory / name).write_bytes(generated_files[name] + edit)
        summary = getattr(study, command)()
        files = study.read_outputs()
        assert files.items() >= generated_files.items()
        assert {files[path] for path in summary.preserved_paths} == {generated_files[n] + edit for n in DOCUMENT_NAMES}
        assert all(path in summary.text for path in summary.preserved_paths)
    assert len(list(study.output_directory.glob("preserved_files/*"))) == 2 * len(DOCUMENT_NAMES)
    assert getattr(study, command)().preserved_paths == []


@pytest.mark.parametrize("pattern", ["probabilities/*", "report_files/*.jpg", "report_files/*.js"])
def test_edited_scan_files_are_preserved(study, pattern):
    study.analyze(save_probabilities=True)
    for path in study.output_directory.glob(pattern):
        path.write_bytes(b"edited")
    summary = study.analyze(run={"settings": {"level": 0.7}}, update_model=True)
    assert [study.read_files()[path] for path in summary.preserved_paths] == [b"edited"] * 2


def test_edited_copy_is_not_overwritten(study):
    study.analyze()
    for copy_content in (b"edited copy", b"another edited copy"):
        (study.output_directory / "methods.md").write_bytes(b"edited")
        (path,) = study.measure().preserved_paths
        (study.output_directory / path).write_bytes(copy_content)
    assert {b"edited copy", b"another edited copy"} <= set(study.read_files().values())


@pytest.mark.parametrize("pattern", ["masks/*", "probabilities/*", "report_files/*.jpg", "report_files/*.js", "*.csv"])
def test_deleted_files_are_regenerated(study, pattern):
    study.analyze(save_probabilities=True)
    previous_outputs = study.read_outputs()
    for path in study.output_directory.glob(pattern):
        path.unlink()
    study.analyze()
    assert study.read_outputs() == previous_outputs


@pytest.mark.parametrize("name", ["results.csv", "report.html", "masks/a.png"])
def test_directory_with_unmanaged_outputs_is_rejected(study, name):
    (study.output_directory / name).parent.mkdir(parents=True)
    (study.output_directory / name).write_text("unmanaged")
    with pytest.raises(UserError, match="already holds"):
        study.open_results()
    assert study.read_files() == {name: b"unmanaged"}


def test_output_directory_may_contain_the_scans(study):
    assert study.analyze(study.directory).ok == 2


def test_masks_directory_may_be_on_another_drive(study, monkeypatch):
    replace = Path.replace

    def replace_within_drive(path, target):
        if (path.parent.name == "masks") != (target.parent.name == "masks"):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_within_drive)
    study.analyze()
    assert study.analyze().reused == 2
    assert study.get_mask_path().is_file()
