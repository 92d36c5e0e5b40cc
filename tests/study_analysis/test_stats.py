"""`octaseg stats` on the exact labels of a simulated cohort."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from skimage.filters import threshold_otsu

from octaseg import __version__
from octaseg.classical import otsu
from octaseg.cli import main
from octaseg.io.reader import read_scan
from octaseg.simulation import write_cohort
from octaseg.study_analysis import run_statistics

DENSITY = "vessel_area_density"


@pytest.fixture(scope="module")
def cohort_directory(tmp_path_factory):
    return write_cohort(
        tmp_path_factory.mktemp("cohort"), eyes=16, repeats=2, size=128, fov_mm=1.25, groups=True
    ).parent


@pytest.fixture
def create_study(cohort_directory, tmp_path, read_rows, write_manifest):
    """`edit_row` takes a row of the manifest and its index, and returns the cells to replace."""

    def measure_cohort(edit_row=lambda row, index: {}):
        directory = shutil.copytree(cohort_directory, tmp_path / "cohort", dirs_exist_ok=True)
        rows = [{"slab": "SCP"} | row | edit_row(row, i) for i, row in enumerate(read_rows(directory / "manifest.csv"))]
        main(["measure", "--manifest", write_manifest(directory / "study.csv", rows), f"--output_dir={tmp_path}/study"])
        return tmp_path / "study"

    return measure_cohort


def run_stats(study, *options):
    return main(["stats", str(study), "--group", "group", "--measurements", DENSITY, *options])


def test_command_writes_the_tables_figures_and_methods_of_a_paper(create_study, read_rows):
    study = create_study()
    assert main(["stats", str(study), "--group", "group", "--control", "control"]) == 0
    row = read_rows(study / "statistics/group_comparison.csv")[0]
    columns = "measurement group reference_group difference ci_low ci_high p_value p_adjusted eye_count patient_count"
    assert list(row)[:10] == columns.split()
    scans = read_rows(study / "results.csv")
    means = [np.mean([float(s[DENSITY]) for s in scans if s["group"] == group]) for group in ("disease", "control")]
    assert float(row["difference"]) == pytest.approx(means[0] - means[1], rel=1e-4) and float(row["ci_high"]) < 0
    assert (row["measurement"], row["eye_count"], row["patient_count"]) == (DENSITY, "16", "8")
    z_scores = read_rows(study / "statistics/z_scores.csv")
    control_scores = [float(each[DENSITY]) for each in z_scores if each["group"] == "control"]
    assert len(z_scores) == 16 and np.std(control_scores, ddof=1) == pytest.approx(1, abs=1e-4)
    figure = ElementTree.parse(study / f"statistics/figures/{DENSITY}.svg")
    assert [len(figure.findall(f".//*[@id='eyes{index}']//{{*}}use")) for index in (0, 1)] == [8, 8]
    methods = (study / "statistics/methods.md").read_text(encoding="utf-8")
    for text in ("simulated", "crisp (32 scans)", "1.25 mm, superficial slab", f"octaseg {__version__}", "SciPy"):
        assert text in methods
    assert "disease against control" in (study / "report.html").read_text(encoding="utf-8")


def test_every_kind_of_exclusion_is_counted_by_reason(create_study, read_rows, reject_scan):
    edits = {0: {"exclude": "yes"}, 1: {"image": "missing.png"}, 3: {"image": "scans/eye002_1.png"}}
    study = create_study(lambda row, index: edits.get(index, {}))
    reject_scan(study, 4)
    assert run_stats(study) == 0
    rows = [tuple(row.values()) for row in read_rows(study / "statistics/exclusions.csv")]
    assert rows == [
        ("control", "listed", "16", "8", "4"),
        ("control", "excluded by the manifest", "1", "0", "0"),
        ("control", "the analysis failed", "1", "1", "0"),
        ("control", "a copy of an earlier scan", "1", "0", "0"),
        ("control", "analysed", "13", "7", "4"),
        ("disease", "listed", "16", "8", "4"),
        ("disease", "rejected in review: motion", "1", "0", "0"),
        ("disease", "analysed", "15", "8", "4"),
    ]
    eye = next(row for row in read_rows(study / "statistics/eyes.csv") if row["eye_id"] == "eye003")
    assert eye[DENSITY] == read_rows(study / "results.csv")[5][DENSITY]


def test_missing_patient_id_is_stated_in_every_text(create_study, capsys):
    study = create_study(lambda row, index: {"patient_id": ""})
    assert run_stats(study) == 0
    texts = [(study / name).read_text(encoding="utf-8") for name in ("statistics/methods.md", "report.html")]
    assert all("16 of 16 eyes have no patient_id" in text for text in (*texts, capsys.readouterr().out))


def test_review_marks_the_statistics_as_outdated_until_they_are_computed_again(create_study, reject_scan):
    def is_outdated():
        return "has changed since" in (study / "report.html").read_text(encoding="utf-8")

    study = create_study()
    assert run_stats(study) == 0 and not is_outdated()
    reject_scan(study, 0)
    assert is_outdated()
    assert run_stats(study) == 0 and not is_outdated()


def test_second_run_removes_obsolete_files_and_preserves_edited_ones(create_study):
    run_stats(study := create_study(), "--control", "control", "--otsu")
    (study / "statistics/methods.md").write_text("my paragraph")
    (study / "statistics/notes.txt").write_text("my notes")
    assert main(["stats", str(study), "--group", "laterality", "--measurements", "faz_area_mm2"]) == 0
    names = {path.name for path in (study / "statistics").rglob("*.*")}
    assert names >= {"notes.txt", "faz_area_mm2.svg"}
    assert names.isdisjoint({"z_scores.csv", "sensitivity_otsu.csv", f"{DENSITY}.svg"})
    assert [path.read_text() for path in (study / "preserved_files").rglob("*.*")] == ["my paragraph"]


@pytest.mark.parametrize("options", [["--covariates", "height"], ["--measurements", "flow"], ["--otsu"]])
def test_failed_run_prints_one_line_and_keeps_the_previous_results(create_study, tmp_path, capsys, options):
    run_stats(study := create_study())
    table = (study / "statistics/group_comparison.csv").read_bytes()
    shutil.rmtree(tmp_path / "cohort/scans")
    capsys.readouterr()
    assert run_stats(study, *options) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert (study / "statistics/group_comparison.csv").read_bytes() == table


def test_sensitivity_analysis_measures_otsu_masks(create_study, cohort_directory, read_rows):
    result = run_statistics(create_study(), group="group", measurements=[DENSITY, "faz_area_mm2"], otsu=True)
    rows = [row for row in read_rows(cohort_directory / "manifest.csv") if row["group"] == "control"]
    images = [read_scan(cohort_directory / row["image"]).pixels for row in rows]
    expected_density = np.mean([image > threshold_otsu(image) for image in images])
    assert np.mean([otsu(image) > 0 for image in images]) == pytest.approx(expected_density, abs=1e-3)
    (row,) = result.sensitivity
    assert row["reference_mean"] == pytest.approx(expected_density, abs=2e-3)
    assert row["model_difference"] == result.comparisons[0]["difference"] != row["difference"]


def test_group_names_stay_text(create_study, read_rows):
    names = {"control": "=1+$\\x$", "disease": "<b>糖\x01&"}
    study = create_study(lambda row, index: {"group": names[row["group"]]})
    assert run_stats(study) == 0
    (row,) = read_rows(study / "statistics/group_comparison.csv")
    assert "'=1+$\\x$" in (row["group"], row["reference_group"])
    assert {"=1+$\\x$", "<b>糖&"} <= set(
        ElementTree.parse(study / f"statistics/figures/{DENSITY}.svg").getroot().itertext()
    )
    assert all("<b>糖" not in (study / name).read_text("utf-8") for name in ("report.html", "statistics/methods.md"))
