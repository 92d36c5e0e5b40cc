import numpy as np
import pytest


def test_statistics_match_pairs_in_table(study):
    study.rows = []
    for index in range(6):
        study.add_scan(f"{index}.png", eye_id=f"eye{index // 2}")
    study.add_scan("follow-up.png", eye_id="eye0", visit="2")
    study.add_scan("copy.png", eye_id="eye0", seed=0)
    study.analyze()
    pairs = np.array([float(row["vessel_area_density"]) for row in study.read_table()[:6]]).reshape(3, 2)
    within_sd = np.sqrt(np.mean(np.diff(pairs) ** 2) / 2)
    between_mean_square = 2 * pairs.mean(axis=1).var(ddof=1)
    row = study.read_table("repeatability.csv")[0]
    assert (row["measurement"], row["groups"], row["scans"]) == ("vessel_area_density", "3", "6")
    assert float(row["cov_percent"]) == pytest.approx(100 * within_sd / pairs.mean(), rel=1e-4)
    assert float(row["icc"]) == pytest.approx(
        (between_mean_square - within_sd**2) / (between_mean_square + within_sd**2), rel=1e-4
    )
    assert float(row["limit_of_agreement"]) == pytest.approx(2.772 * within_sd, rel=1e-3)


def test_table_is_removed_without_repeats(study):
    for row in study.rows:
        row["eye_id"] = "e"
    study.analyze()
    assert "repeatability.csv" in study.read_files()
    study.rows[0]["eye_id"] = "other"
    study.analyze()
    assert "repeatability.csv" not in study.read_files()


def test_excluded_scan_stays_in_table_but_not_in_statistics(study):
    study.add_scan("c.png", exclude="yes")
    for row in study.rows:
        row["eye_id"] = "e"
    assert study.analyze().excluded == 1
    study.measure()
    assert [(row["status"], row["exclude"]) for row in study.read_table()] == [("ok", ""), ("ok", ""), ("ok", "true")]
    assert study.read_table("repeatability.csv")[0]["scans"] == "2"
