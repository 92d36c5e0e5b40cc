from dataclasses import replace
from pathlib import Path

import pytest

from octaseg.core.errors import UserError
from octaseg.core.record import Record
from octaseg.core.repeats import group_repeats
from octaseg.io.splits import assign_splits


def make_records(*rows):
    return [
        Record(**{"image": Path(f"{index}.png"), "name": f"S{index}", "output_stem": ""} | row)
        for index, row in enumerate(rows)
    ]


def get_splits(rows, seed=0):
    return [record.split for record in assign_splits(make_records(*rows), seed=seed)]


@pytest.mark.parametrize("ids", [{"patient_id": 4, "eye_id": 2}, {"eye_id": 4}])
def test_linked_records_get_same_split(ids):
    rows = [{column: str(index // group_size) for column, group_size in ids.items()} for index in range(80)]
    splits = get_splits(rows)
    assert all(len(set(splits[index : index + 4])) == 1 for index in range(0, 80, 4))
    assert (splits.count("train"), splits.count("val")) == (68, 12)
    assert splits == get_splits(rows) != get_splits(rows, seed=1)


def test_explicit_split_propagates_to_linked_records():
    rows = [{"patient_id": "1", "split": "test"}, {"patient_id": "1", "eye_id": "e"}, {"eye_id": "e"}, {}]
    assert get_splits(rows) == ["test", "test", "test", "train"]


@pytest.mark.parametrize("shared", [{"patient_id": "7"}, {"eye_id": "7"}, {"image": Path("a.png")}])
def test_patient_eye_or_file_in_two_splits_is_rejected(shared):
    with pytest.raises(UserError, match=r"two splits, train \(S0\) and test \(S1\)"):
        get_splits([shared | {"split": "train", "manifest": "a"}, shared | {"split": "test", "manifest": "b"}])


def test_shared_eye_id_does_not_link_patients():
    assert sorted(get_splits([{"patient_id": patient, "eye_id": "OD"} for patient in "ab"])) == ["train", "val"]


@pytest.mark.parametrize(
    "field", ["manifest", "patient_id", "eye_id", "visit", "slab", "modality", "laterality", "fov_mm"]
)
def test_repeats_match_in_every_key_field(field):
    first, second, third, *without_eye = make_records(*[{"eye_id": "e"}] * 3, {}, {})
    assert group_repeats([first, replace(second, **{field: "other"}), third, *without_eye]) == [[first, third]]
