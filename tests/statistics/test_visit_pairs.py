import time
from datetime import date, timedelta

import pytest

from octaseg.core.errors import UserError
from octaseg.statistics.scans import ScanRow
from octaseg.statistics.visit_pairs import StudyVisits


def create_row(visit, patient_id="P", fov_mm=3, **cells):
    return ScanRow(
        cells={"patient_id": patient_id, "eye_id": "OD", "visit": visit} | cells, field_size_mm=(fov_mm,) * 2
    )


def list_pairs(rows, visit_order=()):
    return [pair.candidates[0] for pair in StudyVisits(rows, visit_order).pairs if not pair.rejection_reason]


def test_each_later_visit_is_paired_with_the_first_of_its_patient_and_field_size():
    rows = [create_row("10"), create_row("2"), create_row("1"), create_row("2", "Q")]
    rows += [create_row("2", fov_mm=6), create_row("10", fov_mm=6)]
    assert list_pairs(rows) == [(2, 1), (2, 0), (4, 5)]


def test_repeats_are_chosen_by_scanner_and_then_by_quality():
    scans = [("1", "A", "0.5"), ("1", "A", "0.6"), ("1", "B", "0.9"), ("2", "a", "0.5")]
    assert list_pairs([create_row(visit, scanner=name, quality_score=score) for visit, name, score in scans]) == [
        (1, 3)
    ]


def test_visits_without_a_known_order_need_one():
    rows = [create_row("winter"), create_row("spring"), create_row("summer")]
    with pytest.raises(UserError, match="--visits"):
        list_pairs(rows)
    assert list_pairs(rows, ["Summer", "winter"]) == [(2, 0)]


def test_repeats_pair_within_a_visit_and_by_scanners():
    scans = [("1", "A"), ("1", "A"), ("1", "B"), ("1", "A"), ("2", "A"), ("", "A"), ("", "A")]
    visits = StudyVisits([create_row(visit, scanner=scanner) for visit, scanner in scans])
    pairs = {"".join(sorted(key[1])): [pair for _, pair in each] for key, each in visits.list_repeat_pairs().items()}
    assert pairs == {"a": [(0, 1), (1, 3)], "ab": [(0, 2)]}
    assert "2 scans have no visit" in visits.warnings[0]


def test_time_grows_linearly_with_the_number_of_dated_visits():
    def measure_seconds(scan_count):
        rows = [create_row(str(date(2000, 1, 1) + timedelta(index)), str(index // 2)) for index in range(scan_count)]
        start_time = time.process_time()
        assert len(list_pairs(rows)) == scan_count // 2
        return time.process_time() - start_time

    assert measure_seconds(16_000) < 30 * measure_seconds(2000)  # 64 times if quadratic
