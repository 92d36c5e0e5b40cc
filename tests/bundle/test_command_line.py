"""`python -m monai.bundle run`, in-process where possible, because a new process takes seconds to start."""

import subprocess
import sys
import threading
from pathlib import Path

import fire
import monai.bundle
import pytest

from octaseg.core.errors import get_user_error_message
from octaseg.io.bundle_files import find_bundle

CONFIG = str(find_bundle("acrross") / "configs/inference.json")
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture
def run_command(monkeypatch, tmp_path):
    """Returns the error line, if there is one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("octaseg.bundle.workflow.configure_allocator", lambda: None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)

    def run_inference(*options):
        main_path = str(Path(monai.bundle.__file__).with_name("__main__.py"))
        monkeypatch.setattr(sys, "argv", [main_path, "run", "inference", "--config_file", CONFIG, *options])
        try:
            fire.Fire({"run": monai.bundle.run})
        except RuntimeError as error:
            return get_user_error_message(error) or pytest.fail(f"a traceback would be shown: {error.__cause__!r}")

    return run_inference


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dataset_dir", "nowhere"], "nowhere"),
        (["--dataset_dir", "."], "no scans"),
        (["--datset_dir", "."], "did you mean --dataset_dir?"),
        (["--fov=3"], "did you mean --fov_mm?"),
        (["--grid#image_sze", "400"], "did you mean --grid#image_size?"),
        (["--dataset_dir", "2024.10"], "write ./2024.10"),
        (["--fov_mm", "3000"], "3000"),
        (["--masks_only", "no"], "True or False"),
        (["--grid#image_size", "30,4"], "takes a number"),
        (["--manifest", "missing.csv"], "missing.csv"),
    ],
)
def test_an_invalid_option_gives_one_line_and_no_output(run_command, tmp_path, options, message):
    line = run_command(*options)
    assert message in line
    assert "\n" not in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("directory", ["scans#1", "@clinic", "$a,b", "./%d 眼"])
def test_directory_names_and_false_are_parsed_literally(run_command, cohort, tmp_path, directory):
    (tmp_path / directory).mkdir()
    (tmp_path / directory / "a.png").write_bytes((cohort.parent / "scans/eye001_1.png").read_bytes())
    assert run_command("--dataset_dir", directory, "--output_dir", f"{directory} out", "--masks_only", "false") is None
    assert (tmp_path / f"{directory} out/report.html").exists()


def test_a_decimal_comma_in_the_field_size_is_not_parsed_as_a_tuple(run_command, cohort, tmp_path):
    assert (
        run_command("--dataset_dir", str(cohort.parent / "scans"), "--fov_mm", "1,25", "--output_dir", "comma") is None
    )
    assert (
        run_command("--dataset_dir", str(cohort.parent / "scans"), "--fov_mm", "1.25", "--output_dir", "point") is None
    )
    assert (tmp_path / "comma/results.csv").read_text() == (tmp_path / "point/results.csv").read_text()


def test_the_real_command_prints_no_traceback(tmp_path):
    arguments = [
        "-W",
        "ignore",
        "-m",
        "monai.bundle",
        "run",
        "inference",
        "--config_file",
        CONFIG,
        "--dataset_dir",
        "missing",
    ]
    process = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1
    assert [line[:6] for line in process.stderr.splitlines()] == ["error:"]
