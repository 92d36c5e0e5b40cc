import numpy as np
import pytest
from scipy import ndimage

from octaseg.core.errors import UserError
from octaseg.simulation import simulate_eye


@pytest.fixture(scope="module")
def healthy_labels():
    return [simulate_eye(seed).labels(304) for seed in range(5)]


def count_capillary_pixels(labels):
    return (labels["vessel"] & ~labels["large_vessel"]).sum()


def test_eye_is_deterministic_for_a_seed():
    first, same_seed, other_seed = (simulate_eye(seed, fov_mm=1).labels(96)["vessel"] for seed in (1, 1, 2))
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


def test_vessel_label_contains_large_vessels_and_excludes_faz(healthy_labels):
    for labels in healthy_labels:
        assert not (labels["large_vessel"] & ~labels["vessel"]).any()
        assert not (labels["faz"] & labels["vessel"]).any()


def test_healthy_eyes_have_realistic_densities_and_faz_areas(healthy_labels):
    for labels in healthy_labels:
        assert 0.36 < labels["vessel"].mean() < 0.46
        assert 0.04 < labels["large_vessel"].mean() < 0.14
        assert 0.1 < labels["faz"].mean() * 9 < 0.6


def test_faz_label_matches_one_background_component(healthy_labels):
    for labels in healthy_labels:
        components, _ = ndimage.label(~labels["vessel"])
        faz_component = components == np.bincount(components[labels["faz"]]).argmax()
        assert (faz_component ^ labels["faz"]).sum() < 0.02 * faz_component.sum()


def test_density_is_invariant_to_grid_size():
    eye = simulate_eye(3, fov_mm=2)
    assert np.ptp([eye.labels(size)["vessel"].mean() for size in (107, 203, 600)]) < 0.015


@pytest.mark.parametrize("capillary_loss", [0.1, 0.4])
def test_capillary_loss_removes_only_the_requested_fraction_of_capillaries(healthy_labels, capillary_loss):
    for seed, healthy in enumerate(healthy_labels[:3]):
        diseased = simulate_eye(seed, capillary_loss=capillary_loss).labels(304)
        lost_fraction = 1 - count_capillary_pixels(diseased) / count_capillary_pixels(healthy)
        assert lost_fraction == pytest.approx(capillary_loss, abs=0.025)
        assert np.array_equal(diseased["large_vessel"], healthy["large_vessel"])
        assert (diseased["faz"] ^ healthy["faz"]).mean() < 0.001
        assert (diseased["vessel"] & ~healthy["vessel"]).mean() < 0.001


def test_nonperfused_region_can_be_larger_than_faz():
    labels = simulate_eye(2, capillary_loss=0.3).labels(304)
    regions, _ = ndimage.label((ndimage.distance_transform_edt(~labels["vessel"]) > 6) & ~labels["faz"])
    assert np.bincount(regions.ravel())[1:].max() > labels["faz"].sum()


def test_widest_vessels_are_on_the_nasal_side():
    lateralities = set()
    for seed in range(3):
        eye = simulate_eye(seed, fov_mm=6)
        radii = ndimage.distance_transform_edt(eye.labels(600)["large_vessel"])
        left_radius, right_radius = (np.percentile(side[side > 0], 98) for side in (radii[:, :150], radii[:, -150:]))
        assert (right_radius > left_radius) == (eye.laterality == "OD")
        lateralities.add(eye.laterality)
    assert lateralities == {"OD", "OS"}


@pytest.mark.parametrize("capillary_loss", [0, 1])
def test_minimum_field_of_view_contains_faz(capillary_loss):
    for seed in range(10):
        assert simulate_eye(seed, fov_mm=0.5, capillary_loss=capillary_loss).labels(48)["faz"].any()


@pytest.mark.parametrize(
    ("name", "value"), [("fov_mm", 0), ("fov_mm", 300), ("fov_mm", np.nan), ("capillary_loss", 20)]
)
def test_out_of_range_error_names_the_parameter(name, value):
    with pytest.raises(UserError, match=name):
        simulate_eye(0, **{name: value})
