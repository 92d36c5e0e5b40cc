import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.core.errors import UserError
from octaseg.core.repeats import group_repeats
from octaseg.io.manifest import read_manifests
from octaseg.simulation import write_cohort

SMALL_COHORT = {"eyes": 3, "repeats": 2, "size": 96, "fov_mm": 1.0}


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_cohort_has_labelled_repeats_in_three_splits(tmp_path):
    manifest = write_cohort(tmp_path, **SMALL_COHORT)
    groups = group_repeats(read_manifests([manifest]))
    assert [group[0].split for group in groups] == ["train", "val", "test"]
    for first, second in groups:
        assert first.scanner != second.scanner and first.split == second.split
        for record in (first, second):
            pixels, vessel = (np.asarray(Image.open(path)) for path in (record.image, record.labels["vessel"]))
            assert pixels[vessel > 0].mean() > 1.5 * pixels[vessel == 0].mean()
    assert (pd.read_csv(manifest).capillary_loss > 0).mean() == pytest.approx(1 / 3)


def test_new_cohort_replaces_all_files_of_previous_cohort(tmp_path):
    write_cohort(tmp_path / "reused", **SMALL_COHORT | {"eyes": 4, "seed": 5})
    for name in ("reused", "new"):
        write_cohort(tmp_path / name, **SMALL_COHORT)
    assert read_directory(tmp_path / "reused") == read_directory(tmp_path / "new")


@pytest.mark.parametrize(("name", "has_previous_cohort"), [("manifest.csv", False), ("scans/unmanaged.png", True)])
def test_directory_with_unmanaged_file_is_rejected_and_unchanged(tmp_path, name, has_previous_cohort):
    if has_previous_cohort:
        write_cohort(tmp_path, **SMALL_COHORT)
    (tmp_path / name).write_text("user data")
    expected_files = read_directory(tmp_path)
    with pytest.raises(UserError, match=name):
        write_cohort(tmp_path, **SMALL_COHORT)
    assert read_directory(tmp_path) == expected_files


def test_system_file_is_ignored_and_preserved(tmp_path):
    (tmp_path / ".DS_Store").touch()
    write_cohort(tmp_path, **SMALL_COHORT | {"eyes": 1})
    assert (tmp_path / ".DS_Store").exists()


@pytest.mark.parametrize("invalid_option", ["--eyes=0", "--size=0", "--fov_mm=-1", "--seed=-1"])
def test_invalid_option_prints_one_line_and_modifies_no_file(tmp_path, capsys, invalid_option):
    arguments = ["simulate", "--output_dir", str(tmp_path), "--eyes=1", "--size=96", "--fov_mm=1"]
    assert main(arguments) == 0
    expected_files = read_directory(tmp_path)
    assert main([*arguments, invalid_option]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert read_directory(tmp_path) == expected_files


def test_package_import_does_not_load_scipy():
    script = "import sys, octaseg.simulation; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_groups_have_both_eyes_of_a_patient_and_only_disease_progresses(tmp_path):
    records = read_manifests(write_cohort(tmp_path, eyes=4, repeats=1, size=96, fov_mm=1.2, groups=True, visits=2))
    assert [(r.patient_id[-1], r.laterality, r.visit) for r in records] == list(product("12", ("OD", "OS"), "12"))
    losses = np.reshape([float(record.extra["capillary_loss"]) for record in records], (4, 2))
    assert [record.extra["group"] for record in records] == ["control"] * 4 + ["disease"] * 4
    assert not losses[:2].any() and (losses[2:, 0] > 0).all() and (np.diff(losses[2:]) > 0).all()
    assert len({(record.patient_id, record.extra["age"], record.split) for record in records}) == 2
