"""The interface through which other commands read a study and add to its report."""

import pytest

from octaseg.core.errors import UserError
from octaseg.results import open_study
from octaseg.results.sections import Figure, Figures, Paragraph, ReportSection, Table

OUTDATED_TEXT = "has changed since this section"


def add_section(study, path="statistics/a.svg"):
    section = ReportSection(name="statistics", title="Groups", command="octaseg stats", blocks=[])
    with open_study(study.output_directory) as opened, opened.write_section(section) as staged:
        staged[path].write_text("<svg/>")
        section.blocks += [Paragraph(text="<b>text"), Table(columns=["a"], rows=[["1"]])]
        section.blocks.append(Figures(figures=[Figure(path=path)]))


def read_report(study):
    return (study.output_directory / "report.html").read_text(encoding="utf-8")


def test_rows_and_masks_include_corrections_that_were_not_measured(study):
    study.rows[0]["group"], study.rows[1]["exclude"] = "DR", "yes"
    study.analyze()
    study.correct_faz()
    with open_study(study.output_directory) as opened:
        scan = opened.scans[0]
        assert [each.is_included for each in opened.scans] == [True, False]
        assert (scan.values["faz_area_mm2"], opened.get_cells(scan)["group"]) == (0.25, "DR")
        assert opened.load_masks(scan)["faz"].sum() == 24 * 24
    assert study.read_column("faz_area_mm2")[0] == 0.25


def test_directory_without_a_study_is_rejected(tmp_path):
    with pytest.raises(UserError, match="not a result directory"), open_study(tmp_path):
        pass


def test_section_stays_in_the_report_and_is_marked_once_outdated(study):
    study.rows[0] |= {"study_id": "S0", "exported_as": "a.png"}
    study.rows[1] |= {"study_id": "S1"}
    study.analyze()
    add_section(study)
    study.analyze()
    assert "&lt;b&gt;text" in read_report(study)
    assert OUTDATED_TEXT not in read_report(study)
    study.correct_faz()
    study.measure()
    assert OUTDATED_TEXT in read_report(study)
    assert "`octaseg stats` ran; run it again" in study.measure().text
    assert "statistics_is_outdated.txt" in study.read_outputs()
    add_section(study)
    assert "statistics_is_outdated.txt" not in study.read_outputs()
    assert OUTDATED_TEXT not in read_report(study)


def test_new_section_removes_obsolete_files_and_preserves_edited_ones(study):
    study.analyze()
    add_section(study)
    (study.output_directory / "statistics/a.svg").write_text("edited")
    add_section(study, "statistics/b.svg")
    outputs = study.read_outputs()
    assert [name for name in outputs if name.startswith("statistics")] == ["statistics/b.svg"]
    assert b"edited" in outputs.values()


@pytest.mark.parametrize("had_study_ids", [False, True])
def test_section_is_removed_when_names_or_images_become_hidden(study, had_study_ids):
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}" if had_study_ids else ""
    study.analyze(show_scan_images=True)
    add_section(study, "statistics/Secret.svg")
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    assert "Removed the outputs of `octaseg stats`" in study.analyze(show_scan_images=not had_study_ids).text
    assert [name for name, content in study.read_files().items() if b"Secret" in name.encode() + content] == []
    add_section(study)
    study.analyze()
    assert "statistics/a.svg" in study.read_outputs()
