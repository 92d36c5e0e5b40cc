import numpy as np
import pandas as pd
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.simulation import scan_eye, simulate_eye


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    directory, eye = tmp_path_factory.mktemp("scans"), simulate_eye(0, fov_mm=1.3)
    for seed, name in enumerate("ab"):
        pixels = scan_eye(eye, scanner="soft", seed=seed, size=128, move=True).pixels
        Image.fromarray((pixels * 255).astype(np.uint8)).save(directory / f"{name}.png")
    (directory / "corrupt.png").write_text("not an image")
    return directory


def run_register(scan_directory, output_directory, scan_names, *options):
    manifest = scan_directory / "scans.csv"
    manifest.write_text("image,eye_id\n" + "".join(f"{name}.png,e\n" for name in scan_names))
    return main(["register", "--manifest", str(manifest), "--output_dir", str(output_directory), *options])


def test_figure_shows_higher_correlation_after_registration(scan_directory, tmp_path):
    assert run_register(scan_directory, tmp_path, "ab") == 0
    (row,) = pd.read_csv(tmp_path / "pairs.csv").itertuples()
    assert (row.fixed, row.moving, row.status) == ("a.png", "b.png", "kept")
    panels = np.array_split(np.asarray(Image.open(tmp_path / row.picture)), 3, axis=1)
    correlations = [np.corrcoef(panel[40:-20, 20:-20].reshape(-1, 3).T)[0, 1] for panel in panels[:2]]
    assert correlations[1] > correlations[0] + 0.2


def test_second_run_deletes_stale_figures(scan_directory, tmp_path):
    run_register(scan_directory, tmp_path, "ab")
    run_register(scan_directory, tmp_path, "ab", "--min_correlation", "0.94")
    (row,) = pd.read_csv(tmp_path / "pairs.csv").itertuples()
    assert row.status == "dropped" and list(tmp_path.rglob("*.png")) == [tmp_path / row.picture]


def test_corrupt_and_missing_scans_fail_without_aborting_other_pairs(scan_directory, tmp_path):
    assert run_register(scan_directory, tmp_path, ["a", "corrupt", "missing", "b"]) == 1
    assert list(pd.read_csv(tmp_path / "pairs.csv").status) == ["kept", "failed", "failed"]


@pytest.mark.parametrize(
    ("scan_names", "options", "message"),
    [("a", [], "no repeats"), ("ab", ["--min_correlation", "35"], "min_correlation")],
)
def test_invalid_input_prints_one_line_and_writes_no_output(
    scan_directory, tmp_path, capsys, scan_names, options, message
):
    assert run_register(scan_directory, tmp_path / "output", scan_names, *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "output").exists()


def test_unmanaged_table_is_not_overwritten(scan_directory, tmp_path):
    (tmp_path / "pairs.csv").write_text("user data")
    assert run_register(scan_directory, tmp_path, "ab") == 1
    assert (tmp_path / "pairs.csv").read_text() == "user data"
