import shutil

import pandas as pd
import pytest

from octaseg.core.errors import UserError


@pytest.fixture
def manifest_without_splits(cohort, tmp_path):
    table = pd.read_csv(cohort).drop(columns="split")
    for column in ("image", *table.filter(like="_label")):
        table[column] = f"{cohort.parent}/" + table[column]
    table.to_csv(tmp_path / "unsplit.csv", index=False)
    return tmp_path / "unsplit.csv"


def test_scans_that_trained_a_model_are_scored_only_on_request(
    trained_bundle, manifest_without_splits, run_config, tmp_path
):
    run_config(trained_bundle, "evaluate", manifest=manifest_without_splits, output_dir=tmp_path / "default")
    run_config(trained_bundle, "evaluate", manifest=manifest_without_splits, output_dir=tmp_path / "all", split="all")
    assert set(pd.read_csv(tmp_path / "default/scores.csv")["eye_id"]) == {"eye005", "eye006"}
    assert pd.read_csv(tmp_path / "all/scores.csv")["eye_id"].nunique() == 6


def test_one_evaluation_does_not_overwrite_another(trained_bundle, cohort, run_config, tmp_path):
    run_config(trained_bundle, "evaluate", manifest=cohort, output_dir=tmp_path)
    with pytest.raises(UserError, match="different run"):
        run_config(trained_bundle, "evaluate", manifest=cohort, output_dir=tmp_path, split="val")


@pytest.mark.parametrize("bundle", ["acrross", "baselines", "dcda"])
def test_with_a_study_id_no_bundle_shows_a_file_name(bundle, cohort, run_config, tmp_path, capsys):
    label = cohort.parent / "labels/large_vessel/eye001_1.png"
    shutil.copy(cohort.parent / "scans/eye001_1.png", tmp_path / "Private_1950.png")
    (tmp_path / "Private_corrupt.png").write_bytes(b"")
    rows = [("1950", label), ("corrupt", label), ("missing", label), ("1950", "Private_label.png")]
    lines = [f"Private_{name}.png;S{index};{label_path};1,25" for index, (name, label_path) in enumerate(rows)]
    manifest = tmp_path / "scans.csv"
    manifest.write_text("\n".join(["Image;Study ID;large_vessel_label;fov_mm", *lines]), encoding="utf-8-sig")
    output_text = ""
    for config, expected_message in (
        ("inference", "2 of the scans"),
        ("evaluate", "3 of the scans"),
        ("train", "3 scans"),
    ):
        target = {"target_dir": cohort.parent / "scans"} if (bundle, config) == ("dcda", "train") else {}
        with pytest.raises(UserError, match=expected_message) as error:
            run_config(bundle, config, manifest=manifest, output_dir=tmp_path / "out" / config, **target)
        output_text += str(error.value) + "".join(capsys.readouterr())
    assert "Private" not in output_text
    for path in (tmp_path / "out").rglob("*"):
        assert "Private" not in path.name
        assert path.is_dir() or b"Private" not in path.read_bytes(), path
