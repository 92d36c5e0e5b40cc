import numpy as np
import pandas as pd
import pytest
from scipy import stats

from octaseg.cli import main
from octaseg.metrics.comparison import apply_holm_correction, run_paired_tests
from octaseg.metrics.scores import METRICS

BASELINE_SCORES = np.linspace(0.7, 0.9, 12)
IMPROVEMENTS = np.random.default_rng(0).normal(0.01, 0.01, (2, 12))  # [seed, scan]


@pytest.fixture
def write_evaluation(tmp_path):
    def write_scores(name, scores=BASELINE_SCORES, row_order=slice(None), **overrides):
        columns = {"image": [f"{index:03d}" for index in range(12)], "fingerprint": list("abcdefghijkl")}
        columns |= {"status": "ok", "patient_id": "", "eye_id": "", "target": "vessel"} | dict.fromkeys(METRICS, scores)
        (tmp_path / name).mkdir()
        pd.DataFrame(columns | overrides)[row_order].to_csv(tmp_path / name / "scores.csv", index=False)
        return tmp_path / name

    return write_scores


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "comparison"


def run_compare(output_directory, *arguments):
    return main(["compare", "--output_dir", str(output_directory), *map(str, arguments)])


def read_dice_rows(path):
    return pd.read_csv(path).query("metric == 'dice'")


def test_scans_are_paired_by_name_and_seeds_are_averaged(write_evaluation, output_directory):
    directories = [
        write_evaluation("a"),
        write_evaluation("b0", BASELINE_SCORES + IMPROVEMENTS[0], row_order=slice(None, None, -1)),
        write_evaluation("b1", BASELINE_SCORES + IMPROVEMENTS[1]),
    ]
    assert run_compare(output_directory, *directories, "--names", "A", "=B|$_$", "=B|$_$") == 0
    means, tests = read_dice_rows(output_directory / "means.csv"), read_dice_rows(output_directory / "tests.csv")
    improved_scores = BASELINE_SCORES + IMPROVEMENTS.mean(0)
    assert list(means["mean"]) == pytest.approx([BASELINE_SCORES.mean(), improved_scores.mean()])
    assert list(means.sd) == pytest.approx([BASELINE_SCORES.std(ddof=1), improved_scores.std(ddof=1)])
    assert tests.subjects.item() == 12
    assert tests.p_wilcoxon.item() == pytest.approx(stats.wilcoxon(improved_scores, BASELINE_SCORES).pvalue)
    assert tests.p_t.item() == pytest.approx(stats.ttest_rel(improved_scores, BASELINE_SCORES).pvalue)
    assert tests.method.item().startswith("'=")
    assert r"| =B\|$_$ | 2 |" in (output_directory / "comparison.md").read_text(encoding="utf-8")
    assert (output_directory / "boxes_vessel.png").exists()


@pytest.mark.parametrize("id_column", ["patient_id", "eye_id"])
def test_scans_of_one_subject_count_once(write_evaluation, output_directory, id_column):
    ids = {"eye_id": list("ABCDEFGHIJKL")} | {id_column: np.repeat(list("pqrs"), 3)}
    directories = write_evaluation("a", **ids), write_evaluation("b", BASELINE_SCORES + IMPROVEMENTS[0], **ids)
    assert run_compare(output_directory, *directories, "--names", "A", "B") == 0
    tests = read_dice_rows(output_directory / "tests.csv")
    assert tests.subjects.item() == 4
    assert tests.p_t.item() == pytest.approx(stats.ttest_1samp(IMPROVEMENTS[0].reshape(4, 3).mean(1), 0).pvalue)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"fingerprint": list("Xbcdefghijkl")}, "did not score the same scans (000 differs)"),
        ({"status": ["failed"] + ["ok"] * 11}, "did not score the same scans (000 differs)"),
        ({"status": "failed"}, "no target in common"),
        ({"dice": "high"}, "invalid values"),
    ],
)
def test_incompatible_evaluations_are_rejected(write_evaluation, output_directory, capsys, overrides, expected_message):
    assert run_compare(output_directory, write_evaluation("a"), write_evaluation("b", **overrides)) == 1
    assert expected_message in capsys.readouterr().err


def test_evaluation_metadata_is_validated_and_marks_simulated_scans(write_evaluation, output_directory, capsys):
    directory = write_evaluation("a")
    (directory / "evaluation.json").write_text("[]")
    assert run_compare(output_directory, directory) == 1
    assert "evaluation.json" in capsys.readouterr().err
    (directory / "evaluation.json").write_text('{"simulated": true, "split": "test"}')
    assert run_compare(output_directory, directory, "--names", "A") == 0
    assert "12 SIMULATED scans" in capsys.readouterr().out


def test_non_empty_output_directory_is_rejected(write_evaluation, capsys):
    directory = write_evaluation("a")
    assert run_compare(directory, directory) == 1
    assert "is not empty" in capsys.readouterr().err


def test_holm_correction_is_monotonic_and_ignores_nan():
    assert apply_holm_correction([0.04, np.nan, 0.01, 0.03]) == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_paired_tests_handle_zero_differences_and_single_sample():
    assert run_paired_tests([0, 0, 0]) == {"p_wilcoxon": 1, "p_t": 1}
    assert np.isnan(list(run_paired_tests([0.1]).values())).all()
