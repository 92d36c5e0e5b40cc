"""The server beside other commands, and after a kill."""

import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from octaseg.cli import main
from octaseg.results import ResultFolder
from octaseg.review.workspace import Workspace

FORMAT_1_STUDY = Path(__file__).parents[1] / "compatibility/format_1/results/shipped_acrross"
COMMAND_WITHOUT_EXTRA = """
import sys
from octaseg.core.errors import TRAINING_EXTRA_MODULES
sys.modules.update(dict.fromkeys(TRAINING_EXTRA_MODULES))
from octaseg.cli import main
sys.exit(main())
"""


def test_killed_command_leaves_a_current_table_and_a_terminated_one_the_report(study, connect):
    study.analyze()
    command = [
        sys.executable,
        "-c",
        COMMAND_WITHOUT_EXTRA,
        "review",
        study.output_directory,
        "--no_browser",
        "--port",
        "0",
    ]
    for index, signal_name in enumerate(("kill", "terminate")):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                client = connect(next(line.strip() for line in process.stdout if "http://127.0.0.1:" in line))
                client.draw_box(index, "faz", 20, 20, 40, 40)
                client.decide(index, "rejected", "blur")
            finally:
                getattr(process, signal_name)()
        assert [study.read_column(name)[index] for name in ("review_status", "faz_area_mm2")] == ["rejected", "0.16"]
    assert (process.returncode, len(study.read_table("audit_trail.csv"))) == (0, 4)


def test_kill_at_any_rename_loses_no_committed_edit(study, client, monkeypatch):
    snapshots, replace = [], Path.replace

    def copy_and_replace(path, target):
        if target.parent.name != "staging":
            snapshots.append(shutil.copytree(study.output_directory, study.directory / f"killed{len(snapshots)}"))
        return replace(path, target)

    client.open_scan(0)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_and_replace)
        client.draw_box(0, "faz", 20, 20, 40, 40)
    assert len(snapshots) >= 3
    for study.output_directory in snapshots:
        Workspace(study.output_directory).close()
        assert (study.read_column("faz_area_mm2")[0], study.read_mask(0, "faz").sum()) == ("0.16", 400)
        assert not (study.output_directory / "preserved_files").exists()


def test_request_is_deferred_while_a_command_runs(study, client):
    client.open_scan(0)
    with ResultFolder.reopen(study.output_directory, reference_axial_length_mm=24) as results:
        assert "in use" in client.decide(0, "accepted", expected_status=503)["detail"]
        results.finish()
    client.http.post("/api/actions", json=client.last_request).raise_for_status()
    assert study.read_column("review_status")[0] == "accepted"


def test_command_waits_for_a_request(study, start_server):
    with ThreadPoolExecutor(1) as executor:
        with start_server().views.workspace.lock():
            job = executor.submit(study.measure)
            with pytest.raises(TimeoutError):
                job.result(timeout=0.3)
        assert job.result().ok == 3


def test_server_sees_the_scans_that_a_later_analyze_adds(study, client):
    command_count = client.get("study")["study"]["commandCount"]
    study.add_scan("d.png")
    study.analyze()
    assert client.get("changes", revision=0)["commandCount"] > command_count
    assert len(client.get("study")["scans"]) == 4


def test_report_is_written_when_the_graders_pause(study, client):
    client.decide(0, "rejected", "a typed reason")
    deadline = time.monotonic() + 60
    while "a typed reason" not in (study.output_directory / "report.html").read_text("utf-8"):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_edited_table_is_preserved_and_a_locked_one_is_updated_later(study, client, monkeypatch):
    (study.output_directory / "results.csv").write_text("my notes")
    assert "preserved_files/results." in client.decide(0, "accepted")["warning"]
    assert [path.read_text() for path in study.output_directory.glob("preserved_files/*")] == ["my notes"]

    def raise_permission_error(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("octaseg.results.files._move_file", raise_permission_error)
        assert "Close it in other programs" in client.decide(1, "accepted")["warning"]
    client.decide(2, "accepted")
    assert study.read_column("review_status") == ["accepted"] * 3


def test_study_from_format_1_can_be_reviewed(study, start_server, connect):
    shutil.copytree(FORMAT_1_STUDY, study.output_directory)
    client = connect(start_server())
    index = next(index for index, scan in enumerate(client.scans) if not scan["failure"])
    assert "not%20reachable" in client.get_image(index).headers["X-Notice"]
    client.draw_box(index, "vessel", 0, 0, 8, 8)
    assert float(study.read_column("vessel_area_density")[index]) < 0.05


def test_invalid_arguments_are_explained(study, capsys):
    study.analyze()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for arguments, expected_text in (
            ([study.directory, "--port", 0], "not a result directory"),
            ([study.output_directory, "--port", listener.getsockname()[1]], "cannot listen"),
            ([study.output_directory, "--port", 70000], "expected 0 to 65535"),
            ([study.output_directory, "--grader", " "], "--grader"),
        ):
            assert main(["review", *map(str, arguments), "--no_browser"]) == 1
            assert expected_text in capsys.readouterr().err
