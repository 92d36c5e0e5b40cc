"""A study keeps its model and its settings."""

import pytest

from octaseg.core.errors import UserError
from octaseg.measure import MeasureSettings

NEW_MODEL = {"weights_sha256": "ff", "settings": {"level": 0.8}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"weights_sha256": "ff"}, "weights"), ({"model": "other"}, "model"), ({"settings": {"level": 0.6}}, "level")],
)
def test_different_model_is_rejected_before_any_write(study, change, cause):
    study.analyze()
    previous_files = study.read_files()
    with pytest.raises(UserError, match=f"different run.*{cause}.*--update_model"):
        study.open_results(run=change)
    assert study.read_files() == previous_files


def test_rejection_names_nested_setting(study):
    study.analyze(run={"settings": {"grid": {"kind": "x" * 50, "size": 304}}})
    with pytest.raises(UserError, match=r"grid\.size was 304, now 400"):
        study.open_results(run={"settings": {"grid": {"kind": "x" * 50, "size": 400}}})


def test_tuple_and_list_settings_are_equal(study):
    study.analyze(run={"settings": {"size": (3, 4)}})
    assert study.analyze(run={"settings": {"size": [3, 4]}}).reused == 2


def test_empty_run_does_not_reserve_directory(study):
    study.open_results()
    assert study.analyze(run=NEW_MODEL).ok == 2


def test_model_update_keeps_corrections(study):
    study.analyze()
    corrected_content = study.correct_faz().read_bytes()
    summary = study.analyze(run=NEW_MODEL, update_model=True)
    assert (summary.reused, summary.corrected, summary.preserved_paths) == (0, 1, [])
    assert study.get_mask_path().read_bytes() == corrected_content
    assert study.read_column("faz_area_mm2") == pytest.approx([1 / 4, 1 / 16])
    assert max(study.read_column("vessel_area_density")) < 0.25
    assert b'"ff"' in study.read_files()["run.json"]
    assert study.analyze(run=NEW_MODEL).reused == 2


def test_interrupted_model_update_never_mixes_models(study):
    study.analyze()
    previous_table = study.read_table()
    with study.open_results(run=NEW_MODEL, update_model=True) as results:
        study.segment_scan(results, results.pending()[0])
    for run_command, cause in ((study.measure, "not finished"), (study.analyze, "different run")):
        with pytest.raises(UserError, match=cause):
            run_command()
    assert study.read_table() == previous_table
    study.analyze(run=NEW_MODEL)
    assert study.segmented_names == ["b.png"]
    assert max(study.read_column("vessel_area_density")) < 0.25


def test_model_update_with_unreachable_scan_is_rejected_before_any_write(study):
    study.analyze()
    (study.directory / "a.png").unlink()
    previous_files = study.read_files()
    with pytest.raises(UserError, match=r"a\.png.*another model"):
        study.analyze(run=NEW_MODEL, update_model=True)
    assert study.read_files() == previous_files


def test_scan_that_was_unlisted_during_model_update_is_segmented_on_return(study):
    study.analyze()
    row = study.rows.pop()
    study.analyze(run=NEW_MODEL, update_model=True)
    study.rows.append(row)
    study.analyze(run=NEW_MODEL)
    assert study.segmented_names == ["b.png"]


def test_correction_survives_model_without_its_target(study):
    study.analyze()
    corrected_content = study.correct_faz().read_bytes()
    summary = study.analyze(targets=["vessel"], update_model=True)
    assert corrected_content in [study.read_files()[path] for path in summary.preserved_paths]
    assert study.analyze(update_model=True).corrected == 1


@pytest.mark.parametrize("options", [{}, {"analyse": False}])
def test_dropped_options_delete_nothing_and_apply_to_new_scans(study, options):
    study.analyze(save_probabilities=True)
    previous_outputs = study.read_outputs()
    assert "save_probabilities = True" in study.analyze(**options).text
    assert (study.read_outputs(), study.segmented_names) == (previous_outputs, [])
    study.add_scan("c.png")
    study.analyze(**options)
    assert len(list(study.output_directory.glob("probabilities/*"))) == 3
    assert study.read_column("faz_area_mm2") == pytest.approx([1 / 16] * 3)


def test_masks_only_study_gains_measurements_and_probabilities(study):
    study.analyze(analyse=False)
    assert not {"faz_area_mm2", "quality_score"} & set(study.read_table()[0])
    assert not any(name.startswith(("report", "methods", "probabilities")) for name in study.read_files())
    with pytest.raises(UserError, match="masks only"):
        study.measure()
    study.correct_faz()
    study.analyze()
    assert study.read_column("faz_area_mm2") == pytest.approx([1 / 4, 1 / 16])
    study.analyze(save_probabilities=True)
    assert len(list(study.output_directory.glob("probabilities/*"))) == 2


@pytest.mark.parametrize("measure_settings", [None, MeasureSettings(), MeasureSettings(min_spur_um=20)])
def test_measure_settings_are_kept_until_they_are_given(study, measure_settings):
    study.rows[0]["axial_length_mm"] = 26
    study.analyze()
    initial_areas = study.read_column("faz_area_mm2")
    study.measure(reference_axial_length_mm=26)
    assert "reference_axial_length_mm = 26" in study.analyze(measure_settings=measure_settings).text
    assert study.segmented_names == []
    assert study.read_column("faz_area_mm2") == pytest.approx([1 / 16] * 2)
    study.measure(reference_axial_length_mm=23.95)
    assert study.read_column("faz_area_mm2") == initial_areas != pytest.approx([1 / 16] * 2)


def test_default_field_size_is_kept_until_it_is_given(study):
    study.rows[0]["fov_mm"] = ""
    study.analyze(fov_mm=2)
    study.add_scan("c.png", fov_mm="")
    assert "fov_mm = 2" in study.analyze().text
    assert study.segmented_names == ["c.png"]
    assert study.read_column("faz_area_mm2") == pytest.approx([1 / 4, 1 / 16, 1 / 4])
    study.analyze(fov_mm=4)
    assert study.read_column("faz_area_mm2") == pytest.approx([1, 1 / 16, 1])


def test_field_size_of_manifest_is_not_a_default(study):
    study.analyze()
    study.rows[0]["fov_mm"] = ""
    assert study.analyze().no_scale == 1
