from dataclasses import fields

import numpy as np
import pytest

from octaseg.simulation import scan_eye, simulate_eye
from octaseg.transforms import Degradation
from octaseg.transforms.lesions import (
    LabelledCrop,
    enlarge_faz_region,
    insert_nonperfusion,
    remove_large_vessels,
    shuffle_capillaries,
)

SEEDS = range(8)


@pytest.fixture(scope="module")
def crop():
    scan = scan_eye(simulate_eye(1, fov_mm=2), scanner="crisp", seed=0, size=200, artefacts=False)
    planes = {field.name: np.ones_like(scan.pixels) for field in fields(LabelledCrop)}
    labels = {name: mask.astype(np.float32) for name, mask in scan.labels.items()}
    return LabelledCrop(
        **planes | labels | {"image": scan.pixels, "avascular": labels["faz"], "unstructured": 0 * scan.pixels}
    )


def get_lesion(crop):
    return np.maximum(crop.avascular, crop.unstructured)


def correlate_capillaries(original, edited):
    region = (get_lesion(edited) == 1) & (original.get_capillary_bed() == 1) & (edited.repeat_weight == 0)
    return np.corrcoef(original.vessel[region], edited.image[region])[0, 1], region


@pytest.mark.parametrize("edit", [shuffle_capillaries, insert_nonperfusion, enlarge_faz_region])
def test_an_edit_removes_capillary_structure_only_where_it_labels_a_lesion(crop, edit):
    correlations = []
    for seed in SEEDS:
        edited = edit(crop, np.random.default_rng(seed))
        is_unedited = get_lesion(edited) == 0
        np.testing.assert_array_equal(edited.image[is_unedited], crop.image[is_unedited])
        correlation, region = correlate_capillaries(crop, edited)
        assert not (edited.vessel * (1 - edited.unstructured))[region].any()
        correlations.append(correlation)
    assert np.nanmax(np.abs(correlations)) < 0.3


def test_only_enlargement_changes_the_faz_label(crop):
    rng = np.random.default_rng(0)
    assert all(np.array_equal(edit(crop, rng).faz, crop.faz) for edit in (shuffle_capillaries, insert_nonperfusion))
    assert enlarge_faz_region(crop, rng).faz.sum() > 1.05 * crop.faz.sum()


def test_removed_large_vessels_are_no_brighter_than_capillaries(crop):
    is_large, edited = crop.large_vessel > 0, remove_large_vessels(crop, np.random.default_rng(0))
    bed_mean = crop.image[crop.get_capillary_bed() == 1].mean()
    assert crop.image[is_large].mean() > 2 * bed_mean > 1.5 * edited.image[is_large].mean()
    assert not edited.large_vessel.any()


@pytest.mark.parametrize("artefact", [field.name for field in fields(Degradation)])
def test_each_degradation_changes_the_crop_and_preserves_its_vessels(crop, artefact):
    degradation = Degradation(**{field.name: float(field.name == artefact) for field in fields(Degradation)})
    images = [degradation(crop.image, crop.image[0], np.random.default_rng(seed))[0] for seed in SEEDS]
    assert max(np.abs(image - crop.image).max() for image in images) > 2 / 255
    assert all(np.corrcoef(image.ravel(), crop.image.ravel())[0, 1] > 0.7 for image in images)
