"""Measurements of shapes with analytically known values."""

from functools import partial

import numpy as np
import phantoms
import pytest

from octaseg.measure import MeasureSettings, measure_masks

PHANTOM_GENERATORS = {
    "one-pixel lines": partial(phantoms.generate_lines, 304, width_um=10),
    "wide lines": partial(phantoms.generate_lines, 304, width_um=40),
    "upsampled lines": partial(phantoms.generate_lines, 1024, width_um=20, step_degrees=22.5),
    "sine curves": partial(phantoms.generate_sine_curves, 304, width_um=20),
    "wide sine curves": partial(phantoms.generate_sine_curves, 304, width_um=100),
    "grids": partial(phantoms.generate_grids, 304, width_um=20),
    "discs": partial(phantoms.generate_ellipses, 304, aspect_ratio=1),
    "ellipses": partial(phantoms.generate_ellipses, 304, aspect_ratio=2),
    "low-resolution ellipses": partial(phantoms.generate_ellipses, 200, aspect_ratio=2),
}
HORIZONTAL_LINE = np.linspace(-1, 1, 1000) + 0j


def measure_values(spacing_mm=0.01, settings=None, **masks):
    return measure_masks(masks, spacing_mm=spacing_mm, settings=settings or MeasureSettings()).values


def draw_disc(radius, centre=(149.5, 149.5)):
    rows, columns = np.indices((300, 300))
    return np.hypot(rows - centre[0], columns - centre[1]) < radius


def draw_curves(*curves):
    return phantoms.rasterize_curves(curves, 300, width_um=20)


def draw_mesh(period, line_width):
    is_line = (np.arange(300) + line_width // 2) % period < line_width
    return is_line | is_line[:, None]


@pytest.mark.parametrize("name", PHANTOM_GENERATORS)
def test_phantom_error_is_under_two_percent(name):
    for phantom in PHANTOM_GENERATORS[name]():
        (mask,) = phantom.masks.values()
        values = measure_values(phantoms.FIELD_SIZE_MM / len(mask), **phantom.masks)
        expected = phantom.expected_values
        assert {column: values[column] for column in expected} == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("shape", [(304, 304), (200, 1024), (400, 400), (1216, 245)])
def test_resampling_preserves_area_at_any_line_offset(shape):
    # The edges of 304 pixels coincide with those of 400 cells at multiples of 19.
    for offset in range(3):
        vessel = np.zeros(shape, bool)
        vessel[offset::19] = vessel[:, offset::19] = True
        values = measure_values((3 / shape[0], 3 / shape[1]), vessel=vessel)
        assert values["vessel_area_density"] == pytest.approx(vessel.mean(), rel=1e-5)


def test_measurements_are_invariant_to_pixel_aspect_ratio():
    masks = next(phantoms.generate_sine_curves(600, width_um=30)).masks
    masks |= next(phantoms.generate_ellipses(600, aspect_ratio=2)).masks
    expected = measure_values(0.005, **masks)
    values = measure_values((0.01, 0.005), **{target: mask[::2] for target, mask in masks.items()})
    for column in ("vessel_length_density_per_mm", "tortuosity", "faz_area_mm2", "faz_circularity"):
        assert values[column] == pytest.approx(expected[column], rel=0.02)


@pytest.mark.parametrize("width_px", [1, 3, 8])
def test_diameter_equals_line_width(width_px):
    line = np.zeros((300, 300), bool)
    line[100 : 100 + width_px] = True
    values = measure_values(vessel=line, large_vessel=line)
    assert values["vessel_diameter_um"] == pytest.approx(10 * width_px, rel=0.03)
    assert values["large_vessel_diameter_um"] == values["vessel_diameter_um"]


def test_capillary_density_excludes_large_vessels():
    vessel, large_vessel = np.zeros((2, 300, 300), bool)
    vessel[:30], large_vessel[24:36] = True, True
    values = measure_values(vessel=vessel, large_vessel=large_vessel)
    densities = [values[f"{prefix}_area_density"] for prefix in ("vessel", "capillary", "large_vessel")]
    assert densities == pytest.approx([0.1, 0.08, 0.04], rel=1e-4)


@pytest.mark.parametrize(("branch_length_mm", "expected_count"), [(0.015, 0), (0.1, 5)])
def test_pruned_spurs_do_not_create_junctions(branch_length_mm, expected_count):
    branches = [x + 1j * np.linspace(0, branch_length_mm, 50) for x in np.linspace(-0.8, 0.8, 5)]
    values = measure_values(vessel=draw_curves(HORIZONTAL_LINE, *branches))
    junction_count = values["branch_density_per_mm"] * values["vessel_length_density_per_mm"] * 9
    assert junction_count == pytest.approx(expected_count)


def test_closed_loop_has_length_but_no_tortuosity():
    values = measure_values(vessel=draw_curves(0.5 * np.exp(1j * np.pi * HORIZONTAL_LINE)))
    assert values["vessel_length_density_per_mm"] * 9 == pytest.approx(np.pi, rel=0.02)
    assert values["tortuosity"] is None


def test_tortuosity_weights_branches_by_length():
    semicircle = 0.2 * np.exp(0.5j * np.pi * HORIZONTAL_LINE) + 0.7j
    values = measure_values(vessel=draw_curves(HORIZONTAL_LINE, semicircle))
    assert values["tortuosity"] == pytest.approx((2 + 0.2 * np.pi) / (2 + 0.4), rel=0.02)


def test_fractal_dimension_is_one_for_line_and_two_for_dense_mesh():
    line = np.zeros((288, 288), bool)
    line[100:102] = True
    assert measure_values(vessel=line)["fractal_dimension"] == pytest.approx(1, abs=0.02)
    assert measure_values(0.0075, vessel=draw_mesh(4, 1))["fractal_dimension"] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("distance_um", [30, 50])
def test_nonperfusion_excludes_vessel_margin_and_faz(distance_um):
    hole, faz = draw_disc(40, (70, 70)), draw_disc(30, (200, 200))
    settings = MeasureSettings(nonperfusion_distance_um=distance_um)
    values = measure_values(settings=settings, vessel=~(hole | faz), faz=faz)
    assert values["nonperfusion_area_mm2"] == pytest.approx(np.pi * (0.4 - distance_um / 1000) ** 2, rel=0.02)


def test_one_pixel_discontinuity_does_not_merge_gaps():
    intact_mesh, broken_mesh = draw_mesh(20, 2), draw_mesh(20, 2)
    broken_mesh[10::20] &= np.arange(300) % 20 == 7
    for vessel in (intact_mesh, broken_mesh):
        values = measure_values(vessel=vessel, faz=np.zeros_like(vessel))
        assert values["mean_intercapillary_area_mm2"] == pytest.approx(0.18**2, rel=0.02)


def test_fd300_uses_distance_band():
    faz, vessel = np.zeros((2, 300, 300), bool)
    faz[140:160, 100:200] = True
    vessel[125:140, 100:200] = True
    vessel[:105] = True  # outside the band
    band_area_mm2 = 2 * (0.2 + 1) * 0.3 + np.pi * 0.3**2
    assert measure_values(vessel=vessel, faz=faz)["fd300"] == pytest.approx(0.15 / band_area_mm2, rel=0.02)


@pytest.mark.parametrize("centre", [(25, 25), (25, 274), (274, 25), (274, 274)])
def test_fd300_band_is_clipped_to_image(centre):
    masks = {"vessel": draw_disc(60, centre), "faz": draw_disc(20, centre)}
    assert measure_values(settings=MeasureSettings(min_in_frame=0.3), **masks)["fd300"] == pytest.approx(1)
    assert measure_values(settings=MeasureSettings(min_in_frame=0.9), **masks)["fd300"] is None


def test_faz_is_largest_component_with_holes_filled():
    values = measure_values(faz=(draw_disc(30) & ~draw_disc(10)) | draw_disc(12, (40, 40)))
    assert values["faz_area_mm2"] == pytest.approx(np.pi * 0.09, rel=0.01)
    assert values["faz_acircularity"] == pytest.approx(values["faz_circularity"] ** -0.5)
