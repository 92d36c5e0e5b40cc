"""The scan check's effect on the table. The findings are set by the test, so that no model is involved."""

import numpy as np
import pytest
from PIL import Image

from octaseg.quality import Findings

OCTA_MODEL = {"modality": "OCTA"}


@pytest.fixture
def set_findings(monkeypatch):
    def replace_inspection(*, ungradable=np.s_[:0], **fields):
        gradable = np.ones((48, 48), bool)
        gradable[ungradable] = False
        findings = Findings(field_bounds=(0, 48, 0, 48), **{"content": "octa", "score": 0.8} | fields)
        monkeypatch.setattr("octaseg.results.analysis.inspect_scan", lambda scan, masks: (findings, gradable))

    return replace_inspection


def test_unsupported_scan_has_no_measurements_unless_overridden(study, set_findings):
    set_findings(content="oct")
    study.rows[1]["override_checks"] = "modality"
    study.analyze(run=OCTA_MODEL)
    rejected_row, overridden_row = study.read_table()
    assert (rejected_row["status"], rejected_row["quality_flags"]) == ("ok", "not_octa")
    assert "dcda" in rejected_row["message"]
    assert not any(value for name, value in rejected_row.items() if "density" in name or name.endswith("_mm2"))
    assert float(overridden_row["faz_area_mm2"]) == pytest.approx(1 / 16)
    assert (overridden_row["override_checks"], overridden_row["quality_flags"]) == ("modality", "")
    assert "checks overridden: modality" in overridden_row["message"]


def test_declared_choriocapillaris_is_not_measured(study, set_findings):
    set_findings()
    study.rows[0]["slab"], study.rows[1]["slab"] = "CC", "deep"
    study.analyze(run=OCTA_MODEL)
    assert [value is None for value in study.read_column("vessel_area_density")] == [True, False]
    assert "choriocapillaris" in study.read_table()[0]["message"]


def test_scale_conflict_withholds_millimetres_and_names_both_sizes(study, set_findings):
    set_findings(fov_mm=2.1, fov_range_mm=(1.4, 3.1))
    study.rows[1]["fov_mm"] = 2
    study.analyze(run=OCTA_MODEL)
    assert study.read_column("faz_area_mm2") == [None, pytest.approx(0.25)]
    assert study.read_column("detected_fov_mm") == [2.1, 2.1]
    assert None not in study.read_column("vessel_area_density")
    assert "stated as 1 mm wide, but the anatomy indicates 2.1 mm" in study.read_table()[0]["message"]


def test_override_applies_without_segmenting_again(study, set_findings):
    set_findings(fov_mm=2.1, fov_range_mm=(1.4, 3.1))
    study.analyze(run=OCTA_MODEL)
    study.rows[0]["override_checks"] = "Scale; fovea"
    study.analyze(run=OCTA_MODEL)
    assert study.segmented_names == []
    assert study.read_column("faz_area_mm2") == [pytest.approx(1 / 16), None]


def test_estimated_field_size_yields_no_millimetres(study, set_findings):
    set_findings(fov_mm=2.1, fov_range_mm=(1.4, 3.1))
    study.rows[0]["fov_mm"] = ""
    study.analyze(run=OCTA_MODEL)
    assert study.read_column("measured_area_mm2")[0] is None


def test_scan_without_fovea_has_no_faz_until_one_is_stated(study, set_findings):
    set_findings(has_fovea=False, faz_uncertainty="its outline is unclear")
    study.rows[1] |= {"fovea_x": 24, "fovea_y": 24}
    study.analyze(run=OCTA_MODEL)
    for name in ("faz_area_mm2", "vessel_area_density_central"):
        assert [value is None for value in study.read_column(name)] == [True, False]
    assert [row["quality_flags"] for row in study.read_table()] == ["no_fovea", "faz_uncertain"]
    study.correct_faz()
    study.measure()
    assert (study.read_column("faz_area_mm2")[0], study.read_table()[0]["quality_flags"]) == (pytest.approx(0.25), "")


def test_measurements_cover_only_gradable_mask_which_can_be_corrected(study, set_findings):
    set_findings(ungradable=np.s_[:12])
    study.rows[1]["override_checks"] = "gradable"
    study.analyze(run=OCTA_MODEL)
    vessels = np.asarray(Image.open(study.get_mask_path(target="vessel"))) > 0
    assert study.read_column("gradable_fraction") == study.read_column("measured_area_mm2") == [0.75, 1]
    assert study.read_column("vessel_area_density")[0] == pytest.approx(vessels[12:].mean(), abs=1e-4)
    corrected_mask = np.zeros((48, 48), bool)
    corrected_mask[:6] = True  # the inverse of the model's mask there, and below the model's minimum fraction
    Image.fromarray(corrected_mask).save(study.get_mask_path(target="gradable"))
    study.measure()
    assert study.read_column("gradable_fraction") == [0.125, 1]
    assert study.read_column("vessel_area_density")[0] == pytest.approx(vessels[:6].mean(), abs=1e-4)


def test_faz_with_ungradable_outline_is_withheld_until_it_is_drawn(study, set_findings):
    set_findings(ungradable=np.s_[:22])
    study.analyze(run=OCTA_MODEL)
    assert "outline is ungradable" in study.read_table()[0]["message"]
    study.correct_faz()
    study.measure()
    assert study.read_column("faz_area_mm2") == [pytest.approx(0.25), None]


def test_mostly_ungradable_scan_is_not_measured(study, set_findings):
    set_findings(ungradable=np.s_[:42])
    study.analyze(run=OCTA_MODEL)
    assert study.read_column("vessel_area_density") == [None, None]
    assert study.read_column("gradable_fraction") == [0.125, 0.125]
