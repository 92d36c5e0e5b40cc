"""Executes the `sh` and `python` blocks of the manual in this process, each page in its own directory.

A block after a `<!-- not run: REASON -->` line is only checked for scripts, targets and options that do not exist.
"""

import csv
import json
import logging
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import threading
import tomllib
import zipfile
from functools import partial
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image, ImageDraw

from octaseg import fine_tuning
from octaseg.cli import main
from octaseg.results import open_study
from octaseg.results.audit_trail import Action, append_action
from octaseg.simulation import write_cohort

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("bundles/*/docs/*.md"))]
FENCED_BLOCK = re.compile(r"(?m)^(?:<!-- not run: (.+) -->\n)?```(\w*)\n((?s:.*?))^```$")
COHORT_SETTINGS = {"eyes": 3, "repeats": 2, "size": 160}
SCAN_COUNT = 6
# Appended to the commands that start with the key, to shorten them.
EXTRA_ARGUMENTS = {
    "octaseg simulate --groups": ["--eyes=12", "--repeats=1", "--size=160"],
    "octaseg simulate": [f"--{name}={value}" for name, value in COHORT_SETTINGS.items()],
    "octaseg finetune": ["--max_steps=2"],
    "python -m monai.bundle run training": ["--max_steps=8", "--crop_size=32", "--mixed_precision=False"],
}


class Block(NamedTuple):
    skip_reason: str
    language: str
    code: str


def read_blocks(page):
    return [Block(*groups) for groups in FENCED_BLOCK.findall(page.read_text(encoding="utf-8"))]


def parse_commands(code):
    """Yield each command's arguments. Supports comments, line continuations, `NAME=value` and `$NAME`."""
    variables = {"PWD": Path.cwd()}
    for line in code.replace("\\\n", " ").splitlines():
        if assignment := re.fullmatch(r"([A-Z]+)=(\S+)", line):
            variables[assignment[1]] = assignment[2]
        elif arguments := shlex.split(Template(re.sub(r"(^|\s)#.*", "", line)).substitute(variables)):
            yield arguments


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_results(directory):
    """The rows of a complete analysis of the cohort."""
    rows = read_rows(f"{directory}/results.csv")
    assert [row["status"] for row in rows] == ["ok"] * SCAN_COUNT
    assert Path(directory, "report.html").is_file()
    return rows


def correct_first_faz_mask(directory):
    path = Path(directory, read_results(directory)[0]["faz_mask"])
    mask = Image.new("L", (COHORT_SETTINGS["size"],) * 2)
    ImageDraw.Draw(mask).rectangle([48, 48, 111, 111], fill=255)  # 1.2 × 1.2 mm
    mask.save(path)


def annotate_patches(directory):
    for path in Path(directory, "to_paint").iterdir():
        pixels = np.array(Image.open(path))
        pixels[pixels[..., 0] > 180] = (255, 0, 0)
        Image.fromarray(pixels).save(Path(directory, "painted", path.name))


def reject_first_scan(directory):
    with open_study(directory) as study:
        digest, decision = study.scans[0].state.inputs.scan_digest, {"status": "rejected", "reason": "motion"}
        append_action(study.store.database, Action(scan_digest=digest, field="decision", value=decision, grader="A"))


# What the text tells the reader to do before the command that starts with the key. It gets the last argument.
MANUAL_STEPS = {
    "octaseg review study --export_labels": lambda _: correct_first_faz_mask("study"),
    "octaseg measure study": correct_first_faz_mask,
    "octaseg patches collect": annotate_patches,
    "octaseg stats results": lambda _: reject_first_scan("results"),
}


def run_command(arguments):
    command = " ".join(arguments)
    for prefix, perform_step in MANUAL_STEPS.items():
        if command.startswith(prefix):
            perform_step(arguments[-1])
    arguments += next((extra for prefix, extra in EXTRA_ARGUMENTS.items() if command.startswith(prefix)), [])
    match arguments:
        case ["octaseg", *options]:
            assert main(options) == 0, command
        case ["python", "-m", module, *options]:
            sys.argv = [module, *options]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["cd", directory]:
            os.chdir(directory)
        case _:
            pytest.fail(f"cannot execute `{command}`; mark its block with <!-- not run: REASON -->")


@pytest.fixture(scope="module")
def example_data(tmp_path_factory):
    """The tutorial's `cohort`, and the files that stand for a reader's own data."""
    directory = tmp_path_factory.mktemp("example_data")
    manifest = write_cohort(directory / "cohort", **COHORT_SETTINGS)
    oct_manifest = write_cohort(tmp_path_factory.mktemp("oct"), modality="oct", **COHORT_SETTINGS)
    shutil.copytree(directory / "cohort/scans", directory / "scans")
    shutil.copytree(oct_manifest.with_name("scans"), directory / "oct_scans")
    rows = [f"cohort/{row['image']},cohort/{row['large_vessel_label']},3" for row in read_rows(manifest)]
    (directory / "arteries.csv").write_text("\n".join(["image,artery_label,fov_mm", *rows]))
    assert main(["bundles", str(directory / "bundles")]) == 0
    return directory


@pytest.fixture
def isolate_process_state(monkeypatch):
    """`python -m monai.bundle run` assumes that it owns the process."""
    for owner, name in [(sys, "argv"), (sys, "path"), (logging.root, "handlers")]:
        monkeypatch.setattr(owner, name, list(getattr(owner, name)))
    for owner, name in [(sys, "excepthook"), (threading, "excepthook")]:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr("monai.bundle.workflows.fileConfig", lambda *arguments, **options: None)
    monkeypatch.setattr("octaseg.bundle.workflow.configure_allocator", lambda: None)


def check_readme(variables):
    for directory in ("study", "monai_study"):
        for row in read_results(directory):
            assert all(Path(directory, row[f"{name}_mask"]).is_file() for name in ("vessel", "large_vessel", "faz"))
    assert all(float(row["vessel_area_density_central"]) > 0 for row in read_results("study"))


def check_corrected_study(variables):
    corrected_row, other_row, *_ = read_results("study")
    assert float(corrected_row["faz_area_mm2"]) == pytest.approx(1.2**2, rel=0.02)
    assert "corrected" in corrected_row["message"]
    assert "corrected" not in other_row["message"]


def check_tutorial(variables):
    preview_row, study_row = read_results("preview")[1], read_rows("results/results.csv")[1]
    assert preview_row["vessel_area_density_inner_nasal"] == ""
    assert "nasal and temporal" in preview_row["message"]
    assert float(study_row["vessel_area_density_inner_nasal"]) > 0
    assert len(read_rows("scans.csv")) == len(read_rows("trial/manifest.csv"))
    assert "rejected in review: motion" in [row["reason"] for row in read_rows("results/statistics/exclusions.csv")]
    rows = [row for row in read_rows("results/statistics/group_comparison.csv") if row["visit"] == "2"]
    assert [np.sign(float(row["difference"])) for row in rows[:2]] == [-1, 1]
    rows = [row for row in read_rows("results/change.csv") if row["measurement"] == "vessel_area_density"]
    assert any(row["exceeds_limit"] == "true" for row in rows)
    assert variables["masks"]["faz"].any()


def check_statistics(variables):
    assert variables["result"].comparisons[0]["eye_count"] == 12
    assert all(read_rows(f"study/statistics/{name}.csv") for name in ("z_scores", "sensitivity_otsu"))


def check_change(variables):
    assert variables["result"].compared_count == COHORT_SETTINGS["eyes"]
    assert all(Path("study", row["map"]).is_file() for row in read_rows("study/change.csv"))


def check_averaging(variables):
    assert [row["averaged_scan_count"] for row in read_rows("study/results.csv")] == ["2"] * COHORT_SETTINGS["eyes"]
    assert variables["result"].manifest.is_file()


def check_studies(variables):
    check_corrected_study(variables)
    assert all(Path("external", row["faz_mask"]).is_file() for row in read_results("external"))


def check_review(variables):
    (row,) = read_rows("labels/manifest.csv")
    assert Path("labels", row["faz_label"]).is_file()
    assert Path("tuned/models/model.pt").is_file()


def check_fine_tuning(variables):
    assert any(row["large_vessel_label"] and row["label_mask"] for row in read_rows("patches/manifest.csv"))
    assert len(list(Path("patches/context").iterdir())) == 32
    assert Path("tuned/models/runtime/export.json").is_file()
    read_results("study")
    assert json.loads(Path("tuned_in_python/configs/fine_tune.json").read_text())["keep_weight"] == 5
    assert min(variables["result"].before["dice"], variables["result"].after["dice"]) > 0.5


def check_training(variables):
    assert Path("run/models/trained_on.txt").is_file()
    assert any(Path("run.work").rglob("events.out.tfevents.*"))
    metrics = {"auc", "acc", "gmean", "kappa", "dice", "jaccard", "fdr", "hd95", "cldice"}
    assert metrics <= read_rows("scores/scores.csv")[0].keys()
    assert all(read_rows(f"scores/{name}.csv") for name in ("summary", "repeats", "reproducibility"))
    read_results("study")
    assert all({"artery_mask", "artery_area_density"} <= row.keys() for row in read_results("artery_study"))
    Image.open("pair.png").verify()


def check_dcda(variables):
    assert Path("run/models/model.pt").is_file()
    assert Path("cycada/models/model.pt").is_file()
    Image.open("translation.png").verify()


def check_baselines(variables):
    assert "CS-Net" in Path("comparison/comparison.md").read_text(encoding="utf-8")
    assert read_rows("comparison/means.csv")
    assert read_rows("comparison/tests.csv")
    Image.open("comparison/boxes_vessel.png").verify()


def check_monai(variables):
    assert "frangi/requirements.txt" in zipfile.ZipFile("frangi.zip").namelist()
    read_results("study")
    assert all(Path(path).is_file() for path in ("tuned/models/model.pt", "models/model.ts", "models/model.onnx"))
    assert variables["network"].state_dict()


def check_python(variables):
    assert 0.1 < variables["result"].values["faz_area_mm2"] < 0.8
    assert all(float(row["vessel_area_density"]) > 0 for row in read_results("study"))
    assert variables["measurements"].values["vessel_area_density"] > 0
    assert 0 < variables["quality"].score <= 1
    assert variables["registration"].correlation > 0.35
    assert variables["aligned"].shape == variables["registration"].overlap.shape == (304, 304)


def check_registration(variables):
    rows = read_rows("pairs/pairs.csv")
    assert [row["status"] for row in rows] == ["kept"] * COHORT_SETTINGS["eyes"]
    assert all(Path("pairs", row["picture"]).is_file() for row in rows)


def check_model_card(variables):
    assert all(float(row["large_vessel_area_density"]) > 0 for row in read_results("study"))


# For every page with an executable block: assertions on the outputs that its text describes.
OUTPUT_CHECKS = {
    "README.md": check_readme,
    "docs/tutorial.md": check_tutorial,
    "docs/guides/studies.md": check_studies,
    "docs/guides/statistics.md": check_statistics,
    "docs/guides/change.md": check_change,
    "docs/guides/averaging.md": check_averaging,
    "docs/guides/review.md": check_review,
    "docs/guides/fine-tuning.md": check_fine_tuning,
    "docs/guides/training.md": check_training,
    "docs/guides/dcda.md": check_dcda,
    "docs/guides/baselines.md": check_baselines,
    "docs/guides/monai.md": check_monai,
    "docs/reference/python.md": check_python,
    "docs/reference/registration.md": check_registration,
    **{f"bundles/{name}/docs/README.md": check_model_card for name in ("acrross", "baselines", "dcda")},
}


def get_executable_blocks(page):
    return [block for block in read_blocks(page) if block.language in ("sh", "python") and not block.skip_reason]


@pytest.mark.filterwarnings("ignore:parsing config_file", "ignore:No hash value", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", [page.relative_to(ROOT).as_posix() for page in PAGES if get_executable_blocks(page)])
def test_examples_produce_the_documented_outputs(name, example_data, isolate_process_state, tmp_path, monkeypatch):
    if name != "docs/tutorial.md":
        shutil.copytree(example_data, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fine_tuning, "fine_tune", partial(fine_tuning.fine_tune, max_steps=2))
    variables = {}
    for block in get_executable_blocks(ROOT / name):
        if block.language == "python":
            exec(compile(block.code, name, "exec"), variables)
        else:
            for arguments in parse_commands(block.code):
                run_command(arguments)
        os.chdir(tmp_path)
    OUTPUT_CHECKS[name](variables)


def test_all_code_is_in_fenced_blocks_of_a_known_language():
    """Any other block would be neither executed nor checked."""
    for page in PAGES:
        assert {block.language for block in read_blocks(page)} <= {"sh", "python", "text"}, page
        assert not re.search(r"\n\n {4}\S|```", FENCED_BLOCK.sub("", page.read_text(encoding="utf-8"))), page


def find_unexecuted_commands():
    """The commands of the marked blocks, and those in inline code."""
    commands = set()
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        inline_code = re.findall(r"`((?:octaseg|make|pip install) [^`]+)`", page.read_text(encoding="utf-8"))
        for code in [*inline_code, *(block.code for block in read_blocks(page) if block.skip_reason)]:
            commands.update(map(tuple, parse_commands(code)))
    return sorted(commands)


def find_undefined_options(arguments, definitions):
    return [option for option in arguments if option.startswith("--") and not re.search(rf"{option}\b", definitions)]


def find_undefined_names(arguments, capsys):
    """The arguments that name a script, option, make target or extra that does not exist."""
    match arguments:
        case ["octaseg", subcommand, *options]:
            with pytest.raises(SystemExit) as exit_info:
                main([subcommand, *options[: subcommand == "patches"], "--help"])
            return [subcommand] if exit_info.value.code else find_undefined_options(options, capsys.readouterr().out)
        case ["make", target, *_]:
            return [target] if subprocess.run(["make", "-n", target], cwd=ROOT, capture_output=True).returncode else []
        case ["pip", "install", requirement]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            return [] if requirement in (".", *(f".[{extra}]" for extra in extras)) else [requirement]
        case [*_] if "--config_file" in arguments:
            index = arguments.index("--config_file")
            paths = re.findall(r"[\w/]+\.json", arguments[index + 1])
            keys = [f"--{key}" for path in paths for key in json.loads((ROOT / path).read_text())]
            return find_undefined_options(arguments[index + 1 :], " ".join(keys))
        case [interpreter, script, *options] if interpreter.endswith("python") and script != "-m":
            path = ROOT / script / "__main__.py" if (ROOT / script).is_dir() else ROOT / script
            if not path.is_file():
                return [script]
            # The Deploy SDK defines the options of its applications.
            return [] if "deploy" in interpreter else find_undefined_options(options, path.read_text(encoding="utf-8"))
    return []


def test_unexecuted_commands_name_existing_scripts_targets_and_options(capsys):
    commands = find_unexecuted_commands()
    assert ("make", "demo") in commands
    assert {command: names for command in commands if (names := find_undefined_names(command, capsys))} == {}
