import pytest


def test_columns_have_documented_order_and_definitions(study):
    study.rows[0]["group"] = "007"
    study.analyze()
    names = list(study.read_table()[0])
    assert names[:6] == ["image", "status", "message", "vessel_mask", "large_vessel_mask", "faz_mask"]
    assert names.index("faz_area_mm2") < names.index("quality_score") < names.index("eye_id") < names.index("group")
    assert [row["column"] for row in study.read_table("data_dictionary.csv") if row["definition"]] == names
    assert study.read_table()[0]["group"] == "007"


def test_manifest_column_does_not_overwrite_generated_column(study):
    study.rows[0] |= {"Status": "enrolled", "faz_area_mm2": "9", "manifest_status": "x"}
    study.analyze()
    row = study.read_table()[0]
    assert (row["status"], row["manifest_Status"], row["manifest_manifest_status"]) == ("ok", "enrolled", "x")
    assert (float(row["faz_area_mm2"]), row["manifest_faz_area_mm2"]) == (pytest.approx(1 / 16), "9")


@pytest.mark.parametrize("analyse", [True, False])
def test_message_reports_unknown_scale(study, analyse):
    study.rows[0]["fov_mm"] = ""
    study.analyze(analyse=analyse)
    assert ["scale is unknown" in row["message"] for row in study.read_table()] == [True, False]
    assert not study.read_table()[0].get("faz_area_mm2")


def test_formula_cells_are_escaped(study):
    study.add_scan("=1+1.png", **{"=heading": "@SUM(A1)", "patient_id": "-1+1"})
    study.analyze()
    for name in ("results.csv", "data_dictionary.csv"):
        cells = [cell for row in study.read_table(name) for cell in (*row, *row.values())]
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+", "-1+"))]
    assert study.read_table()[2]["image"] == "'=1+1.png"
