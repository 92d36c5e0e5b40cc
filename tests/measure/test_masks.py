"""Invariants and input validation of `measure_masks`."""

import subprocess
import sys
from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octaseg.core.errors import UserError
from octaseg.core.targets import BUILTIN_TARGETS
from octaseg.measure import SECTORS, MeasureSettings, describe_columns, format_methods_text, measure_masks

TARGET_SUBSETS = [subset for size in (1, 2, 3) for subset in combinations(BUILTIN_TARGETS, size)]
FAZ_COLUMNS = ("faz_area_mm2", "faz_perimeter_mm", "faz_circularity", "faz_acircularity")
CENTRELINE_COLUMNS = ("vessel_length_density_per_mm", "vessel_diameter_um", "branch_density_per_mm", "tortuosity")
SPACING_MM = 3 / 304


def generate_masks(image_size=304):
    """Random capillaries of 1 to 3 px, produced like a network's masks: logits are resized, then thresholded."""
    rng = np.random.default_rng(0)

    def generate_noise(sigma):
        noise = cv2.GaussianBlur(rng.normal(size=(304, 304)), (0, 0), sigma)
        return noise / noise.std()

    rows, columns = np.indices((304, 304))
    faz_logits = 30 + 2 * generate_noise(4) - np.hypot(rows - 148, columns - 157)
    faz, large_vessel, capillary = (
        cv2.resize(logits, (image_size, image_size), interpolation=cv2.INTER_CUBIC) > 0
        for logits in (faz_logits, 0.01 - generate_noise(20) ** 2, generate_noise(0.9) - 0.15)
    )
    return {"vessel": (large_vessel | capillary) & ~faz, "large_vessel": large_vessel & ~faz, "faz": faz}


def measure_with_defaults(masks, **options):
    return measure_masks(masks, **{"spacing_mm": SPACING_MM, "laterality": "OD"} | options)


def get_measured_columns(result):
    return {name for name, value in result.values.items() if value is not None}


def create_empty_mask(image_size=304):
    return np.zeros((image_size, image_size), bool)


@pytest.fixture(scope="module")
def masks():
    return generate_masks()


def test_nonperfusion_fraction_is_relative_to_the_valid_area_outside_the_faz():
    vessel, faz, valid = ~create_empty_mask(300), create_empty_mask(300), ~create_empty_mask(300)
    vessel[100:200, 100:200], faz[100:200, 100:200] = False, True  # 1 mm²
    vessel[20:86, 20:126] = False  # 0.6 × 1 mm are over 30 µm from a vessel
    valid[250:] = False  # leaves 7.5 mm²
    values = measure_with_defaults({"vessel": vessel, "faz": faz}, spacing_mm=0.01, valid=valid).values
    assert values["nonperfusion_fraction"] == pytest.approx(0.6 / 6.5, rel=0.03)


@pytest.mark.parametrize("spacing_mm", [(0.026, 0.01), (0.01, 0.03)])
def test_capillary_columns_are_empty_if_pixels_cannot_resolve_capillaries(masks, spacing_mm):
    result = measure_with_defaults(masks, spacing_mm=spacing_mm)
    withheld = {*CENTRELINE_COLUMNS, "fractal_dimension", "capillary_area_density", "mean_intercapillary_area_mm2"}
    assert not any(name.startswith(tuple(withheld)) for name in get_measured_columns(result))
    assert any("cannot resolve capillaries" in note for note in result.notes)
    kept = {"vessel_area_density", "nonperfusion_fraction", "faz_area_mm2", "large_vessel_area_density"}
    assert kept <= get_measured_columns(result)
    overridden = measure_with_defaults(
        masks, spacing_mm=spacing_mm, settings=MeasureSettings(max_capillary_pixel_um=50)
    )
    assert withheld <= get_measured_columns(overridden)


def test_export_size_changes_measurements_by_under_two_percent(masks):
    expected = measure_with_defaults(masks).values
    values = measure_with_defaults(generate_masks(1024), spacing_mm=3 / 1024).values
    for name in [*(name for name in values if name.endswith(("area_density", "length_density_per_mm"))), *FAZ_COLUMNS]:
        assert values[name] == pytest.approx(expected[name], rel=0.02), name


@pytest.mark.parametrize("fovea", [None, (150.1, 140.7), (151.5, 151.5)])
def test_mirrored_scan_with_opposite_laterality_gives_identical_values(masks, fovea):
    valid = ~create_empty_mask()
    valid[:, :7] = valid[280:, 200:] = False
    right_eye = measure_with_defaults(masks, fovea=fovea, valid=valid)
    left_eye = measure_with_defaults(
        {target: mask[:, ::-1] for target, mask in masks.items()},
        laterality="OS",
        fovea=fovea and (fovea[0], 303 - fovea[1]),
        valid=valid[:, ::-1],
    )
    assert left_eye.values == right_eye.values
    assert left_eye.fovea == pytest.approx((right_eye.fovea[0], 303 - right_eye.fovea[1]))
    assert right_eye.values["tortuosity_inner_nasal"] > 1


@pytest.mark.parametrize(
    ("rotation_count", "laterality", "dense_quadrant"),
    [
        *[(0, "OD", "nasal"), (1, "OD", "superior"), (2, "OD", "temporal"), (3, "OD", "inferior")],
        *[(0, "OS", "temporal"), (1, "OS", "superior"), (2, "OS", "nasal"), (3, "OS", "inferior")],
    ],
)
def test_dense_quadrant_maps_to_expected_sector(rotation_count, laterality, dense_quadrant):
    rows, columns = np.indices((200, 200)) - 99.5
    right_quadrant_stripes = (columns > np.abs(rows)) & (np.arange(200) % 4 < 2)
    masks = {"vessel": np.rot90(right_quadrant_stripes, rotation_count)}
    values = measure_masks(masks, spacing_mm=0.03, laterality=laterality, fovea=(99.5, 99.5)).values
    for ring in ("inner", "outer"):
        for quadrant in ("superior", "nasal", "inferior", "temporal"):
            expected = 0.5 if quadrant == dense_quadrant else 0
            assert values[f"vessel_area_density_{ring}_{quadrant}"] == pytest.approx(expected, abs=0.02)
        assert values[f"vessel_area_density_{ring}_ring"] == pytest.approx(0.125, abs=0.01)


def test_sector_areas_match_etdrs_grid():
    masks = {"vessel": create_empty_mask(), "faz": create_empty_mask()}
    values = measure_with_defaults(masks, spacing_mm=(6.2 / 304, 6.6 / 304), fovea=(150, 155)).values
    for sector, relative_area in {"central": 1, "inner_ring": 8, "inner_nasal": 2, "outer_superior": 27 / 4}.items():
        assert values[f"nonperfusion_area_mm2_{sector}"] == pytest.approx(relative_area * np.pi / 4, rel=0.01)


def test_sector_mostly_outside_image_is_omitted(masks):
    result = measure_with_defaults(masks, fovea=(152, 303.5))
    assert result.fovea == (152, 303.5)
    assert result.values["in_frame_central"] == pytest.approx(0.5, abs=0.01)
    assert result.values["in_frame_inner_nasal"] == 0
    assert result.values["vessel_area_density_inner_nasal"] is None
    assert result.values["vessel_area_density_inner_temporal"] > 0.3
    assert "inner nasal" in " ".join(result.notes)


def test_unknown_laterality_omits_only_nasal_and_temporal_sectors(masks):
    all_columns = get_measured_columns(measure_with_defaults(masks))
    result = measure_with_defaults(masks, laterality=None)
    assert get_measured_columns(result) == {name for name in all_columns if not name.endswith(("nasal", "temporal"))}
    assert "OD or OS" in " ".join(result.notes)


def test_unknown_spacing_gives_only_area_densities(masks):
    result = measure_with_defaults(masks | {"artery": masks["large_vessel"]}, spacing_mm=None, axial_length_mm=25)
    prefixes = "vessel", "capillary", "large_vessel", "artery"
    assert get_measured_columns(result) == {f"{prefix}_area_density" for prefix in prefixes}
    assert result.values["vessel_area_density"] == masks["vessel"].mean()
    assert result.spacing_mm is None
    assert "field size" in result.notes[0]


def test_axial_length_scales_spacing_before_measurement(masks):
    scale = (27 - 1.82) / (23.95 - 1.82)
    result = measure_with_defaults(masks, axial_length_mm=27)
    assert result.spacing_mm == pytest.approx((SPACING_MM * scale,) * 2)
    assert result.values == pytest.approx(measure_with_defaults(masks, spacing_mm=SPACING_MM * scale).values)
    nominal_area_mm2 = measure_with_defaults(masks).values["faz_area_mm2"]
    assert result.values["faz_area_mm2"] == pytest.approx(nominal_area_mm2 * scale**2)
    matching_settings = MeasureSettings(reference_axial_length_mm=27)
    assert measure_with_defaults(masks, axial_length_mm=27, settings=matching_settings).spacing_mm == (SPACING_MM,) * 2


def test_frame_only_offsets_fovea_coordinates(masks):
    margins = ((5, 40), (22, 0))
    padded_masks = {target: np.pad(mask, margins, constant_values=target != "faz") for target, mask in masks.items()}
    expected = measure_with_defaults(masks)
    result = measure_with_defaults(padded_masks, valid=np.pad(~create_empty_mask(), margins))
    assert result.values == expected.values
    assert result.fovea == pytest.approx(np.add(expected.fovea, (5, 22)))


def test_logo_is_excluded_from_vessels_gaps_and_area(masks):
    logo = create_empty_mask()
    logo[230:290, 20:140] = True
    baseline = measure_with_defaults(masks).values
    values = measure_with_defaults(masks | {"vessel": masks["vessel"] | logo}, valid=~logo).values
    assert values == measure_with_defaults(masks | {"vessel": masks["vessel"] & ~logo}, valid=~logo).values
    assert values["measured_area_mm2"] == pytest.approx(9 * (~logo).mean())
    assert values["vessel_area_density"] == pytest.approx(masks["vessel"][~logo].mean(), rel=1e-4)
    assert values["vessel_length_density_per_mm"] == pytest.approx(baseline["vessel_length_density_per_mm"], rel=0.02)
    assert values["nonperfusion_area_mm2"] < baseline["nonperfusion_area_mm2"] + 0.01


@pytest.mark.parametrize("cause", ["border", "frame", "logo", "empty", "single_pixel"])
def test_missing_or_truncated_faz_omits_faz_and_sector_columns(masks, cause):
    faz, valid = masks["faz"], ~create_empty_mask()
    if cause == "border":
        faz = np.pad(faz[:, 150:], ((0, 0), (0, 150)))
    elif cause == "frame":
        valid[:, 180:] = False
    elif cause == "logo":
        valid[160:220, 100:220] = False
    else:
        faz = create_empty_mask()
        faz[150, 150] = cause == "single_pixel"
    result = measure_with_defaults(masks | {"faz": faz}, valid=valid)
    assert result.fovea is None
    assert not any(name.endswith(SECTORS) or name in (*FAZ_COLUMNS, "fd300") for name in get_measured_columns(result))
    assert "FAZ" in result.notes[0]
    result_with_fovea = measure_with_defaults(masks | {"faz": faz}, valid=valid, fovea=(100, 100))
    assert "vessel_area_density_central" in get_measured_columns(result_with_fovea)


def test_thin_crosshair_does_not_truncate_faz(masks):
    valid = ~create_empty_mask()
    valid[148] = valid[:, 157] = False
    expected = measure_with_defaults(masks).values["faz_area_mm2"]
    assert measure_with_defaults(masks, valid=valid).values["faz_area_mm2"] == expected


def test_empty_mask_has_zero_density_and_no_shape_measurements():
    values = measure_with_defaults({"vessel": create_empty_mask(), "faz": create_empty_mask()}).values
    assert [values[name] for name in CENTRELINE_COLUMNS] == [0, None, None, None]
    assert values["vessel_area_density"] == 0
    assert values["nonperfusion_area_mm2"] == pytest.approx(9)


@pytest.mark.parametrize("region", [np.s_[150, 150], np.s_[:], np.s_[50:150, 50:150]], ids=["pixel", "full", "square"])
def test_mask_without_centrelines_has_area_but_no_length(region):
    vessel = create_empty_mask()
    vessel[region] = True
    result = measure_with_defaults({"vessel": vessel})
    assert result.values["vessel_area_density"] == pytest.approx(vessel.mean())
    assert not get_measured_columns(result) & {*CENTRELINE_COLUMNS, "fractal_dimension"}
    assert "vessel mask" in " ".join(result.notes)


@pytest.mark.parametrize(("period", "width"), [(2, 1), (4, 1), (7, 2), (8, 3), (8, 4), (16, 1), (16, 4), (32, 8)])
def test_dense_mesh_length_is_correct_or_missing(period, width):
    is_line = (np.arange(1216) + period // 2) % period < width
    result = measure_masks({"vessel": is_line | is_line[:, None], "faz": create_empty_mask(1216)}, spacing_mm=3 / 1216)
    length_density = result.values["vessel_length_density_per_mm"]
    assert result.values["vessel_area_density"] == pytest.approx(1 - (~is_line).mean() ** 2, rel=1e-4)
    if length_density is None:
        assert period < 16 or width == 1
        assert "vessel mask" in " ".join(result.notes)
    else:
        assert length_density == pytest.approx(2 * 1216 / period / 3, rel=0.02)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    spacing_mm=st.tuples(*[st.sampled_from([0.001, 0.008, 0.03])] * 2),
    densities=st.tuples(*[st.sampled_from([0, 0.02, 0.5, 0.97, 1])] * 4),
    laterality=st.sampled_from(["OD", "OS", None]),
    fovea=st.sampled_from([None, (0, 0)]),
)
def test_random_masks_give_nonnegative_values_or_notes(shape, spacing_mm, densities, laterality, fovea):
    rng = np.random.default_rng(0)
    *random_masks, valid = (rng.random(shape) < density for density in densities)
    valid[0, 0] = True
    masks = dict(zip(BUILTIN_TARGETS, random_masks, strict=True))
    result = measure_masks(masks, spacing_mm=spacing_mm, laterality=laterality, fovea=fovea, valid=valid)
    assert all(value is None or (type(value) is float and value >= 0) for value in result.values.values())
    assert result.notes
    if (masks["vessel"] & valid).any():
        assert result.values["vessel_area_density"] > 0
        assert result.values["vessel_length_density_per_mm"] != 0


@pytest.mark.parametrize("targets", TARGET_SUBSETS)
def test_described_columns_match_measured_columns(masks, targets):
    columns = describe_columns(targets)
    result = measure_with_defaults({target: masks[target] for target in targets}, fovea=(148, 157))
    assert [column.name for column in columns] == list(result.values)
    expected_names = {column.name for column in columns if column.is_primary or column.sector == "inner_nasal"}
    assert get_measured_columns(result) >= expected_names
    assert all(column.definition and not (column.is_primary and column.sector) for column in columns)
    assert ("circularity" in format_methods_text(targets)) == ("faz" in targets)


@pytest.mark.parametrize("targets", [(), ("vessel",), ("faz",), BUILTIN_TARGETS])
def test_custom_target_adds_only_its_area_density(masks, targets):
    selected_masks = {target: masks[target] for target in targets} | {"artery": masks["large_vessel"]}
    values = measure_with_defaults(selected_masks, fovea=(148, 157)).values
    expected = measure_with_defaults(masks, fovea=(148, 157)).values
    assert list(values) == [column.name for column in describe_columns(["artery", *targets])]
    for suffix in ("", *(f"_{sector}" for sector in SECTORS)):
        assert values.pop(f"artery_area_density{suffix}") == expected[f"large_vessel_area_density{suffix}"]
    assert values.items() <= expected.items()
    assert "artery" in format_methods_text(["artery", *targets])


def test_custom_target_cannot_overwrite_builtin_column():
    names = [column.name for column in describe_columns(BUILTIN_TARGETS)]
    prefixes = {name.removesuffix("_area_density") for name in names if name.endswith("_area_density")}
    for target in prefixes - set(BUILTIN_TARGETS):
        with pytest.raises(UserError, match="invalid target name"):
            describe_columns([target])


def test_descriptions_use_custom_settings():
    custom_settings = MeasureSettings(nonperfusion_distance_um=47)
    definitions = {column.name: column.definition for column in describe_columns(BUILTIN_TARGETS, custom_settings)}
    assert "47 µm" in definitions["nonperfusion_area_mm2"]
    assert "47 µm" in format_methods_text(BUILTIN_TARGETS, custom_settings)


def test_uint8_masks_equal_boolean_masks(masks):
    uint8_masks = {target: mask * np.uint8(255) for target, mask in masks.items()}
    assert measure_with_defaults(uint8_masks).values == measure_with_defaults(masks).values


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"spacing_mm": 0}, "spacing"),
        ({"spacing_mm": (0.01, float("nan"))}, "spacing"),
        ({"spacing_mm": 10}, "larger than a retina"),
        ({"laterality": "left"}, "OD or OS"),
        ({"axial_length_mm": 2.4}, "axial length"),
        ({"fovea": (10, 400)}, "outside"),
        ({"valid": create_empty_mask()}, "no valid pixels"),
        ({"valid": ~create_empty_mask(10)}, "one size"),
        ({"masks": {"capillary": create_empty_mask()}}, "invalid target name"),
        ({"masks": {}}, "masks is empty"),
        ({"masks": {"vessel": np.linspace(0, 1, 100).reshape(10, 10)}}, "threshold"),
    ],
)
def test_invalid_input_is_rejected(options, expected_message):
    with pytest.raises(UserError, match=expected_message):
        measure_with_defaults(**{"masks": {"vessel": create_empty_mask()}} | options)


def test_out_of_range_setting_is_rejected():
    with pytest.raises(UserError, match="min_spur_um"):
        MeasureSettings(min_spur_um=-1)


def test_import_does_not_load_scipy_or_scikit_image():
    script = "import sys, octaseg.measure, octaseg.quality; assert not {'scipy', 'skimage'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
