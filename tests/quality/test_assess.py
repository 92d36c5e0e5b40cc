"""The shipped check model, on simulated eyes that it was not trained on."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from octaseg.core.scan import Scan
from octaseg.quality import assess_quality, inspect_scan
from octaseg.quality.score import LOW_SCORE
from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

ROWS, COLUMNS = np.indices((304, 304))


@pytest.fixture(scope="module")
def eye():
    return simulate_eye(0)


@pytest.fixture(scope="module")
def clean_image(eye):
    return scan_eye(eye, scanner="crisp", seed=0, artefacts=False).pixels


@pytest.fixture(scope="module")
def wide_image():
    return scan_eye(simulate_eye(1, fov_mm=6), scanner="soft", seed=0, size=400, artefacts=False).pixels


def build_scan(image, fov_mm=3):
    return Scan(pixels=image.astype(np.float32), spacing_mm=fov_mm and (fov_mm / image.shape[1],) * 2)


def assess_image(image, fov_mm=3, **masks):
    return assess_quality(build_scan(image, fov_mm), masks)


def draw_disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


def generate_grain(sigma):
    grain = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(ROWS.shape), (0, 0), sigma)
    return grain / grain.std()


@pytest.mark.parametrize("scanner", SCANNERS)
def test_clean_scan_passes_every_check(eye, scanner):
    scan = scan_eye(eye, scanner=scanner, seed=0, artefacts=False)
    for masks in ({}, scan.labels, {"artery": scan.labels["large_vessel"]}):
        check = assess_image(scan.pixels, **masks)
        assert (check.flags, check.detected_slab, check.gradable_fraction) == ((), "superficial", 1)
        assert check.score > 0.8


@pytest.mark.parametrize(
    ("expected_flag", "add_artefact"),
    [
        ("motion", lambda image: image + 0.4 * (ROWS % 30 == 10)),
        ("motion", lambda image: image + 0.4 * (COLUMNS % 30 == 10)),
        ("shadow", lambda image: image * (1 - 0.85 * cv2.GaussianBlur(draw_disc(60, 60, 80) * 1.0, (0, 0), 8))),
        ("blur", lambda image: cv2.GaussianBlur(image, (0, 0), 2)),
        ("noise", lambda image: np.maximum(image + 0.3 * generate_grain(0.6), 0)),
    ],
)
def test_artefact_sets_only_its_flag_and_lowers_score(clean_image, expected_flag, add_artefact):
    check = assess_image(add_artefact(clean_image))
    assert (check.flags, len(check.reasons)) == ((expected_flag,), 1)
    assert check.score < assess_image(clean_image).score - 0.15


@pytest.mark.parametrize(
    ("region", "corrupt_image"),
    [
        (draw_disc(70, 220, 55), lambda image: 0.1 * image),
        (130 + 10 * np.sin(ROWS / 6) > ROWS + COLUMNS, np.zeros_like),
        (abs(ROWS - 60) < 16, lambda image: cv2.blur(image, (40, 1)) + 0.3 * np.random.default_rng(0).random((304, 1))),
        (ROWS > 230, lambda image: cv2.GaussianBlur(image, (0, 0), 4.5)),
    ],
    ids=["shadow", "wedge", "motion band", "defocus"],
)
def test_gradable_mask_omits_only_corrupted_region(clean_image, region, corrupt_image):
    weights = cv2.GaussianBlur(region * 1.0, (0, 0), 2.5)
    _, gradable = inspect_scan(build_scan(clean_image + weights * (corrupt_image(clean_image) - clean_image)), {})
    assert gradable[region].mean() < 0.25  # its boundary has a resolution of about 10 px
    assert gradable[~region].mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_capillary_loss_stays_gradable_and_keeps_score(seed):
    healthy_check, diseased_check = (
        assess_image(scan_eye(simulate_eye(seed, capillary_loss=loss), scanner="soft", seed=0, artefacts=False).pixels)
        for loss in (0, 0.4)
    )
    assert (diseased_check.flags, diseased_check.gradable_fraction) == ((), 1)
    assert diseased_check.score == pytest.approx(healthy_check.score, abs=0.05)


def test_every_low_score_has_reason(clean_image):
    checks = [
        assess_image(
            cv2.GaussianBlur(clean_image, (0, 0), sigma) + noise * generate_grain(0.3) + 0.3 * (ROWS % 70 == 9)
        )
        for sigma in (0.5, 1.3, 2)
        for noise in (0, 0.1, 0.2)
    ]
    low_checks = [check for check in checks if check.score < LOW_SCORE]
    assert low_checks
    assert all(check.reasons for check in low_checks)


def test_images_other_than_retinal_octa_are_unsupported(eye, clean_image):
    en_face_oct = scan_eye(eye, scanner="soft", seed=0, modality="oct").pixels
    vessels = cv2.GaussianBlur(eye.labels(304)["large_vessel"] * 1.0, (0, 0), 1)
    images = {
        "OCT": en_face_oct,
        "photograph": cv2.GaussianBlur(en_face_oct, (0, 0), 1) * draw_disc(152, 152, 145),
        "negative": 1 - clean_image,
        "angiogram": 0.3 - 0.2 * cv2.GaussianBlur(draw_disc(152, 152, 60) * 1.0, (0, 0), 30) + 0.6 * vessels,
        "choriocapillaris": (0.5 + 0.16 * generate_grain(1.2)) * (1 - 0.3 * vessels),
        "outer retina": 0.08 * np.maximum(generate_grain(0.6) + 0.5, 0),
        "noise": np.random.default_rng(0).random(ROWS.shape),
    }
    checks = {name: assess_image(image.clip(0, 1)) for name, image in images.items()}
    assert [name for name, check in checks.items() if check.is_supported or check.score] == []
    assert "dcda" in checks["OCT"].unsupported_reason
    assert "angiogram" in checks["angiogram"].unsupported_reason


def test_deep_plexus_is_recognised_and_supported():
    faz = cv2.GaussianBlur(draw_disc(150, 155, 42) * 1.0, (0, 0), 6)
    check = assess_image(
        (0.12 + 0.45 * np.exp(-2 * generate_grain(2.2) ** 2) + 0.07 * generate_grain(0.6)) * (1 - 0.85 * faz)
    )
    assert (check.is_supported, check.detected_slab) == (True, "deep")


def test_header_outranks_image(clean_image):
    assert assess_quality(replace(build_scan(clean_image), modality="oct"), {}).flags == ("not_octa",)
    assert assess_quality(replace(build_scan(clean_image), slab="outer_retina"), {}).flags == ("unsupported_slab",)


def test_oct_model_supports_oct_and_rejects_octa(eye, clean_image):
    en_face_oct = scan_eye(eye, scanner="soft", seed=0, modality="oct").pixels
    for image, expected_flags in ((clean_image, ("is_octa", "logo")), (en_face_oct, ("logo",))):
        check = assess_quality(Scan(pixels=image, flags=("logo",)), {}, modality="OCT")
        assert (check.score, check.flags, check.is_supported) == (None, expected_flags, image is en_face_oct)


def test_field_size_is_detected_and_factor_of_two_conflicts(clean_image, wide_image):
    for image, fov_mm in (
        (clean_image, 3),
        (wide_image, 6),
        (wide_image[100:300, 100:300], 3),
        (wide_image[80:320], 6),
    ):
        assert assess_image(image, None).detected_fov_mm == pytest.approx(fov_mm, rel=0.25)
        assert [bool(assess_image(image, fov_mm * factor).scale_conflict) for factor in (0.5, 1, 2)] == [
            True,
            False,
            True,
        ]


def test_corner_with_dark_disc_has_no_fovea(wide_image):
    corner = wide_image[:160, :160] * np.where(np.hypot(*(np.indices((160, 160)) - 80)) < 17, 0.15, 1)
    assert assess_image(corner, 2.4).flags == ("no_fovea",)
    assert assess_image(wide_image[120:280, 120:280], 2.4).has_fovea


def test_faz_that_does_not_follow_scan_is_uncertain(eye, clean_image):
    faz = eye.labels(304)["faz"].astype(np.uint8)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (19, 19))
    assert not assess_image(clean_image, faz=faz > 0).is_faz_uncertain
    for wrong_faz in (cv2.erode(faz, kernel), cv2.dilate(faz, kernel), np.roll(faz, 18, axis=0)):
        assert assess_image(clean_image, faz=wrong_faz > 0).flags == ("faz_uncertain",)


@pytest.mark.parametrize(
    ("faz", "expected_flags"),
    [
        (draw_disc(160, 140, 30), set()),
        (draw_disc(160, 140, 30) | draw_disc(0, 0, 3), set()),
        (draw_disc(152, 80, 30), {"decentred"}),
        (draw_disc(290, 152, 30), {"faz_cut", "decentred"}),
        (draw_disc(0, 0, 0), {"no_faz"}),
    ],
)
def test_faz_position_determines_flags(clean_image, faz, expected_flags):
    assert set(assess_image(clean_image, faz=faz).flags) - {"faz_uncertain"} == expected_flags


@pytest.mark.parametrize("interpolation", [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
def test_check_is_invariant_to_export_size_and_brightness(clean_image, interpolation):
    image = clean_image * (ROWS + COLUMNS > 170)
    expected, check = (
        assess_image(image),
        assess_image(cv2.resize(image, (1024, 1024), interpolation=interpolation) / 4),
    )
    assert check.flags == expected.flags == ("shadow",)
    assert check.score == pytest.approx(expected.score, abs=0.04)
    assert check.detected_fov_mm == pytest.approx(expected.detected_fov_mm, rel=0.1)


def test_frame_is_flagged_and_changes_nothing_else(eye, clean_image):
    faz, margins = eye.labels(304)["faz"], ((0, 200), (90, 0))
    valid = np.pad(np.ones_like(faz), margins)
    padded_scan = Scan(pixels=np.pad(clean_image, margins), field=np.s_[:304, 90:], valid=valid, flags=("frame",))
    check = assess_quality(padded_scan, {"faz": np.pad(faz, margins)})
    assert check.flags == ("frame",)
    assert check.model_copy(update={"flags": (), "reasons": ()}) == assess_image(clean_image, None, faz=faz)
    assert np.array_equal(inspect_scan(padded_scan, {})[1], valid)


@pytest.mark.parametrize("shape", [(2, 2), (8, 600), (600, 40)])
def test_extreme_shapes_get_valid_score(shape):
    for pixels in (np.random.default_rng(0).random(shape, np.float32), np.zeros(shape, np.float32)):
        for spacing_mm in (None, (0.01, 0.02)):
            assert 0 <= assess_quality(Scan(pixels=pixels, spacing_mm=spacing_mm), {"faz": pixels > 0.5}).score <= 1
