"""Analysis in a new process in which the `train` extra cannot be imported, and what loading a model leaves alone."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

FORMAT_1_BUNDLE = Path(__file__).parent / "compatibility/format_1/bundles/unet"
WITHOUT_EXTRA = """
import sys
from octaseg.core.errors import TRAINING_EXTRA_MODULES
sys.modules.update(dict.fromkeys(TRAINING_EXTRA_MODULES))
from octaseg.cli import main
"""
COUNT_PAGE_FAULTS = """
import resource
def count_page_faults():
    b"x" * 2**26
    initial_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - initial_count
"""


def run_python(script, *arguments, cwd=None):
    process = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], cwd=cwd, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process


def test_the_study_commands_and_the_api_need_no_extra(tmp_path):
    script = """
assert main("simulate --output_dir cohort --eyes 1 --repeats 2 --size 128 --fov_mm 1.25".split()) == 0
assert main("manifest cohort/scans --output scans.csv".split()) == 0
for bundle in ("acrross", "baselines", "dcda"):
    assert main(f"analyze --manifest cohort/manifest.csv --bundle {bundle} --output_dir out_{bundle}".split()) == 0
assert main("measure out_acrross".split()) == 0
assert main("register --manifest cohort/manifest.csv --output_dir pairs".split()) == 0
assert main("measure --manifest cohort/manifest.csv --output_dir labels".split()) == 0
from octaseg.api import load_model, measure
print(measure(load_model().segment("cohort/scans/eye001_1.png", fov_mm=1.25), fov_mm=1.25).values["faz_area_mm2"])
"""
    assert 0.1 < float(run_python(WITHOUT_EXTRA + script, cwd=tmp_path).stdout.split()[-1]) < 0.8
    assert (tmp_path / "out_acrross/report.html").is_file()


def test_a_command_that_needs_the_extra_says_what_to_install(cohort, tmp_path):
    script = """
manifest, bundle = sys.argv[1:]
for arguments in (
    ["finetune", "--manifest", manifest, "--output_dir", "out"],
    ["pack", "acrross", "--output", "out.zip"],
    ["compare", "a", "b"],
    ["analyze", "--manifest", manifest, "--output_dir", "out", "--bundle", bundle],
):
    assert main(arguments) == 1
"""
    errors = run_python(WITHOUT_EXTRA + script, cohort, FORMAT_1_BUNDLE, cwd=tmp_path).stderr.splitlines()
    assert [line.startswith("error: ") and ".[train]" in line for line in errors] == [True] * 4
    assert "octaseg export" in errors[-1]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is configured")
def test_loading_a_model_changes_no_process_wide_setting():
    script = """
import logging, os, sys, threading, cv2, monai.bundle, torch
from octaseg.api import load_model
from octaseg.core.allocator import configure_allocator
def get_settings():
    loggers = [logging.getLogger(name) for name in ("", "monai.bundle.workflows", "monai.bundle.scripts")]
    return [
        cv2.getNumThreads(), torch.get_num_threads(), sys.excepthook, threading.excepthook,
        [(logger.level, logger.disabled) for logger in loggers],
    ]
initial_settings = get_settings()
load_model(), load_model(backend="torch")
assert get_settings() == initial_settings
print(count_page_faults())
configure_allocator()
print(count_page_faults())
"""
    count_after_loading, count_when_configured = map(int, run_python(COUNT_PAGE_FAULTS + script).stdout.split())
    assert count_after_loading > 10 * count_when_configured
