import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from octaseg.core.errors import UserError
from octaseg.statistics.eye_tables import compute_z_scores
from octaseg.statistics.groups import GroupDesign, compare_groups
from octaseg.statistics.scans import ScanRow, identify_protocols


def simulate_rows(patient_count=12, *, seed=0, fov_mm=3, offset=0, **cells):
    """Two eyes of each patient; even patients are controls. Every patient uses the eye_ids OD and OS."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patient_count):
        mean, age = offset + patient % 2 + rng.normal(), str(rng.integers(40, 80))
        for side in ("OD", "OS"):
            identity = {"image": f"{patient}{side}", "patient_id": f"P{patient}", "eye_id": side, "age": age}
            row_cells = identity | {"group": ("healthy", "DR")[patient % 2]} | cells
            values = {"density": mean + rng.normal(0, 0.3), "area": rng.normal()}
            rows.append(ScanRow(cells=row_cells, values=values, field_size_mm=(fov_mm, fov_mm)))
    return rows


def edit_cells(row, **cells):
    return replace(row, cells={**row.cells, **cells})


def compare(rows, **options):
    return compare_groups(rows, GroupDesign(**{"group": "group", "measurements": ["density"]} | options))


def get_values(rows, group):
    return np.array([row.values["density"] for row in rows if row.cells["group"] == group])


def get_flow(result, group):
    return [tuple(row.values())[1:] for row in result.exclusions if row["group"] == group]


def test_difference_counts_and_auc_describe_the_eyes():
    rows = simulate_rows()
    (row,), cases, controls = compare(rows).comparisons, get_values(rows, "DR"), get_values(rows, "healthy")
    assert (row["group"], row["reference_group"], row["eye_count"], row["patient_count"]) == ("DR", "healthy", 24, 12)
    assert row["difference"] == pytest.approx(cases.mean() - controls.mean())
    assert row["auc"] == pytest.approx(np.mean(cases[:, None] > controls))
    patient_means = (values.reshape(-1, 2).mean(axis=1) for values in (cases, controls))
    assert row["p_value"] == pytest.approx(stats.ttest_ind(*patient_means, equal_var=False).pvalue, rel=0.02)


def test_repeats_are_averaged_and_may_leave_cells_empty():
    rows = simulate_rows()
    repeats = [replace(row, values={"density": row.values["density"] + 3}) for row in rows[:1]]
    repeats.append(replace(edit_cells(rows[0], group="", age=""), values={"density": rows[0].values["density"] - 3}))
    repeats.append(replace(rows[2], values={"density": None}))
    expected, actual = (compare(each, covariates=["age"]).comparisons[0] for each in (rows, rows + repeats))
    assert actual == pytest.approx(expected)


def test_covariate_removes_confounding():
    rows = [
        edit_cells(row, age=f"{30 * (row.cells['group'] == 'DR') + int(row.cells['age'])} y")
        for row in simulate_rows(60)
    ]
    rows = [replace(row, values={"density": int(row.cells["age"][:-2]) + row.values["area"]}) for row in rows]
    crude, adjusted = (compare(rows, covariates=names).comparisons[0] for names in ([], ["Age"]))
    assert crude["ci_low"] > 20 and -2 < adjusted["ci_low"] < 0 < adjusted["ci_high"] < 2


def test_covariate_that_differs_between_repeats_enters_as_a_fraction():
    def add_scanner(row, scanner):
        offset = 100 * (scanner == "B")
        return replace(edit_cells(row, scanner=scanner), values={"density": row.values["density"] + offset})

    rows = simulate_rows(30)
    scans = [add_scanner(row, "A") for row in rows] + [add_scanner(row, "B") for row in rows[2::4] + rows[:9]]
    result = compare(scans, covariates=["scanner"])
    assert result.comparisons[0]["difference"] == pytest.approx(compare(rows).comparisons[0]["difference"], abs=0.3)
    assert "differ in scanner" in result.assumptions[0]


@pytest.mark.parametrize(
    "difference", [{"fov_mm": 6}, {"slab": "DCP"}, {"detected_slab": "deep", "slab": ""}, {"visit": "2"}]
)
def test_field_sizes_slabs_and_visits_are_never_pooled(difference):
    cells = {"slab": "superficial", "visit": "1"}
    rows, other_rows = simulate_rows(**cells), simulate_rows(seed=1, offset=50, **cells | difference)
    actual = sorted(row["p_value"] for row in compare(rows + other_rows).comparisons)
    assert actual == pytest.approx(sorted(compare(each).comparisons[0]["p_value"] for each in (rows, other_rows)))


def test_slab_synonyms_and_nearly_equal_field_sizes_are_one_protocol():
    rows = simulate_rows(slab="SCP")[:14] + simulate_rows(fov_mm=2.9, slab="Superficial plexus")[14:]
    (row,) = compare(rows).comparisons
    assert (row["fov_mm"], row["slab"], row["eye_count"]) == ("3", "superficial", 24)


def test_groups_with_different_field_sizes_are_not_compared():
    rows = [replace(row, field_size_mm=(6, 6)) if row.cells["group"] == "DR" else row for row in simulate_rows()]
    with pytest.raises(UserError, match="within one field size"):
        compare(rows)


def test_dated_visits_are_numbered_within_each_eye_including_excluded_ones():
    first_rows = [edit_cells(row, visit=f"2024-01-{index + 1:02}") for index, row in enumerate(simulate_rows())]
    later_rows = [edit_cells(row, visit=f"2025-02-{i + 1:02}") for i, row in enumerate(simulate_rows(seed=1, offset=9))]
    rows = [*later_rows, replace(first_rows[0], exclusion="rejected"), *first_rows[1:]]
    comparisons = compare(rows).comparisons
    assert [(row["visit"], row["eye_count"]) for row in comparisons] == [("no. 1", 23), ("no. 2", 24)]
    assert comparisons[0]["reference_mean"] < 2 < comparisons[1]["reference_mean"]
    last = compare(rows, visit="last")
    assert [row["p_value"] for row in last.comparisons] == [comparisons[1]["p_value"]]
    assert ("another visit", 12, 0, 0) in get_flow(last, "DR")


def test_visits_as_groups_are_paired():
    before, after = (simulate_rows(seed=seed, visit=visit)[::2] for seed, visit in enumerate(["pre", "post"]))
    (row,) = compare(after + before, group="visit").comparisons
    expected = stats.ttest_rel(*([each.values["density"] for each in rows] for rows in (after, before)))
    assert (row["reference_group"], row["eye_count"], row["p_value"]) == ("pre", 12, pytest.approx(expected.pvalue))


def test_missing_patient_id_is_reported_as_an_assumption():
    rows = simulate_rows()
    result = compare([edit_cells(row, patient_id="", eye_id=row.cells["image"]) for row in rows])
    assert result.comparisons[0]["patient_count"] == 24
    assert "24 of 24 eyes have no patient_id" in result.assumptions[0]
    assert compare(rows).assumptions == []


def test_laterality_identifies_eyes_without_eye_id():
    rows = [edit_cells(row, eye_id="", laterality=row.cells["eye_id"]) for row in simulate_rows()]
    assert compare(rows * 2).comparisons[0]["eye_count"] == 24


def test_tiny_group_gets_a_reason_and_leaves_the_other_comparisons_unchanged():
    rows = simulate_rows()
    tiny_rows = [edit_cells(row, patient_id=f"T{row.cells['patient_id']}") for row in simulate_rows(2, group="AMD")]
    result = compare(rows + tiny_rows)
    tiny, other = result.comparisons
    assert "p_value" not in tiny and "auc" not in tiny and "group AMD: 2" in tiny["message"]
    assert other == compare(rows).comparisons[0]
    assert get_flow(result, "AMD")[-1] == ("analysed", 0, 0, 0)


def test_holm_correction_covers_all_measurements():
    smaller, larger = compare(simulate_rows(40), measurements=["density", "area"]).comparisons
    assert smaller["p_value"] < larger["p_value"] / 2
    assert (smaller["p_adjusted"], larger["p_adjusted"]) == (2 * smaller["p_value"], larger["p_value"])


def test_exclusion_flow_adds_up_and_imbalance_is_reported():
    rows = simulate_rows()
    rows[2], rows[3], rows[6] = (replace(rows[index], exclusion="rejected in review: motion") for index in (2, 3, 6))
    rows[7], rows[0] = edit_cells(rows[7], age="?"), edit_cells(rows[0], group="NA")
    result = compare([*rows, replace(rows[10], exclusion="failed")], covariates=["age"])
    assert get_flow(result, "DR") == [
        ("listed", 13, 12, 6),
        ("rejected in review: motion", 3, 3, 1),
        ("failed", 1, 0, 0),
        ("no value of age", 1, 1, 1),
        ("analysed", 8, 8, 4),
    ]
    assert get_flow(result, "(no group)")[1] == ("no value of group", 1, 1, 1)
    assert result.comparisons[0]["eye_count"] == 8 + 11
    assert "Exclusions differ" in result.warnings[0]


def test_differences_in_quality_scanner_and_empty_cells_are_reported():
    def degrade_row(row):
        row = edit_cells(row, quality_score="0.4", scanner="B")
        return replace(row, values={**row.values, "area": None}) if row.cells["eye_id"] == "OS" else row

    rows, measurements = simulate_rows(quality_score="0.9", scanner="A"), ["density", "area"]
    assert compare(rows, measurements=measurements).warnings == []
    rows = [degrade_row(row) if row.cells["group"] == "DR" else row for row in rows]
    quality, scanner, empty_cells = compare(rows, measurements=measurements).warnings
    assert "healthy 0.9, DR 0.4" in quality and "scanner differs" in scanner and "empty: area" in empty_cells


def test_characteristics_count_each_patient_once():
    rows = simulate_rows()[1:]
    ages = list({row.cells["patient_id"]: int(row.cells["age"]) for row in rows if row.cells["group"] != "DR"}.values())
    row = next(row for row in compare(rows).characteristics if row["characteristic"] == "age")
    assert (row["counted_by"], row["count"], row["mean"]) == ("patient", 6, pytest.approx(np.mean(ages)))


def test_z_scores_use_the_controls_of_the_same_stratum():
    rows = simulate_rows()
    result = compare(rows + simulate_rows(fov_mm=6, offset=50) + simulate_rows(2, fov_mm=12), control="dr")
    scores = [row.get("density") for row in compute_z_scores(result.observations, result.strata, "DR", ["density"])]
    controls = get_values(rows, "DR")
    expected = [(row.values["density"] - controls.mean()) / controls.std(ddof=1) for row in rows]
    assert scores[:48] == pytest.approx(expected * 2) and scores[48:] == [None] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "arm"}, "no column 'arm'"),
        ({"group": "site"}, "has 1"),
        ({"group": "slab"}, "not comparable"),
        ({"control": "AMD"}, "from DR, healthy"),
        ({"covariates": ["group"]}, "cannot be a covariate"),
        ({"covariates": ["slab"]}, "empty in every row"),
        ({"covariates": ["diabetes"]}, "covariates determine the group"),
        ({"visit": "3"}, "no scan has visit"),
    ],
)
def test_invalid_design_is_rejected(options, message):
    rows = [edit_cells(row, diabetes=str(row.cells["group"] == "DR")) for row in simulate_rows(site="A", slab="")]
    with pytest.raises(UserError, match=message):
        compare(rows, **options)


def test_repeats_in_different_groups_are_rejected():
    rows = simulate_rows()
    with pytest.raises(UserError, match="'healthy' for 0OD but 'DR' for repeat"):
        compare([*rows, edit_cells(rows[0], group="DR", image="repeat")])


def test_time_grows_linearly_with_the_number_of_scans():
    def measure_seconds(patient_count):
        rows, start_time = simulate_rows(patient_count), time.process_time()
        compare(rows, covariates=["age"])
        return time.process_time() - start_time

    assert measure_seconds(8000) < 30 * measure_seconds(1000)  # 64 times if quadratic


@pytest.mark.parametrize(
    ("stated_slab", "detected_slabs", "expected_slabs"),
    [
        ("", ["superficial"] * 10 + ["deep", ""], ["superficial"] * 10 + ["deep", "superficial"]),
        ("", ["superficial", "deep", ""], ["superficial", "deep", "unknown"]),
        ("deep", ["deep", "", ""], ["deep", "unknown", "unknown"]),
    ],
)
def test_scan_without_any_slab_joins_only_a_dominant_detected_one(stated_slab, detected_slabs, expected_slabs):
    rows = [ScanRow(cells={"slab": stated_slab * (i == 0), "detected_slab": s}) for i, s in enumerate(detected_slabs)]
    assert [protocol.slab for protocol in identify_protocols(rows)] == expected_slabs


def test_negligible_difference_in_quality_is_not_reported():
    rows = [edit_cells(row, quality_score=f"0.90{len(row.cells['group'])}") for row in simulate_rows()]
    assert compare(rows).warnings == []
