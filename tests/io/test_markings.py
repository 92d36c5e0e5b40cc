import contextlib
import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from octaseg.core.errors import UserError
from octaseg.io.reader import build_scan_from_array


@pytest.fixture
def grey(make_angiogram):
    return make_angiogram((304, 304))


def compress_jpeg(values):
    buffer = io.BytesIO()
    Image.fromarray(values).save(buffer, "JPEG", quality=85)
    return np.asarray(Image.open(buffer))


def draw_text(values, position, text, size=14, fill="white"):
    image = Image.fromarray(values).copy()
    ImageDraw.Draw(image).text(position, text, fill, ImageFont.load_default(size))
    return np.asarray(image)


@pytest.mark.parametrize("level", [0, 255, 160])
@pytest.mark.parametrize("widths", [1, 20, 150, ((3, 41), (17, 9)), ((0, 0), (48, 48)), ((0, 30), (0, 0))])
def test_frame_interior_equals_unframed_scan(level, widths, grey):
    scan = build_scan_from_array(np.pad(grey, widths, constant_values=level), fov_mm=3)
    clean = build_scan_from_array(grey, fov_mm=3)
    assert np.array_equal(scan.pixels[scan.field], clean.pixels)
    assert (scan.flags, scan.spacing_mm) == (("frame",), clean.spacing_mm)
    assert scan.valid[scan.field].all() and scan.valid.sum() == grey.size
    assert np.median(scan.pixels[~scan.valid]) == pytest.approx(np.median(clean.pixels), rel=0.2)


@pytest.mark.parametrize(
    "transform",
    [
        compress_jpeg,
        lambda framed: np.pad(framed, 11, constant_values=255),
        lambda framed: draw_text(framed, (30, 332), "Superficial 3x3 mm OD"),
    ],
)
def test_frame_is_detected_despite_jpeg_nested_frame_or_caption(transform, grey):
    scan = build_scan_from_array(transform(np.pad(grey, 27)))
    assert scan.pixels[scan.field].shape == grey.shape


def test_shadow_adjacent_to_frame_stays_in_field(grey):
    grey[:40, :150] = 0
    scan = build_scan_from_array(np.pad(grey, 10))
    assert scan.field == (slice(10, 314), slice(10, 314))


def test_blank_edge_is_excluded_without_changing_spacing(grey):
    grey[:, :25] = 0
    scan = build_scan_from_array(grey, fov_mm=3)
    assert (scan.flags, scan.spacing_mm) == (("blank_edge",), (3 / 304, 3 / 304))
    assert not scan.valid[:, :25].any() and scan.valid[:, 25:].all()


@pytest.mark.parametrize("encode", [np.asarray, compress_jpeg])
@pytest.mark.parametrize("colour", [(0, 255, 0), (255, 0, 0), (0, 255, 255)])
def test_coloured_lines_are_excluded_and_inpainted(encode, colour, grey):
    marking_mask = cv2.circle(cv2.line(np.zeros_like(grey), (0, 150), (303, 150), 1), (150, 150), 90, 1, 2) > 0
    scan = build_scan_from_array(encode(np.where(marking_mask[..., None], np.uint8(colour), grey[..., None])))
    assert scan.flags == ("overlay",)
    assert scan.valid[marking_mask].mean() < 0.02 and scan.valid.mean() > 0.9
    assert scan.pixels[marking_mask].mean() == pytest.approx(grey[marking_mask].mean() / 241, abs=0.06)


@pytest.mark.parametrize("image_size", [304, 1024, 2048])
@pytest.mark.parametrize("top", [0.02, 0.93])
def test_corner_text_is_excluded_and_inpainted(image_size, top, grey):
    clean = cv2.resize(grey, (image_size, image_size))
    marked = draw_text(clean, (0.02 * image_size, top * image_size), "AngioVue", image_size // 22)
    marked = draw_text(marked, (0.76 * image_size, top * image_size), "Superficial", image_size // 22)
    scan, marking_mask = build_scan_from_array(marked), marked != clean
    assert scan.flags == ("logo",)
    assert not scan.valid[marking_mask].any() and scan.valid.mean() > 0.9
    assert np.array_equal(scan.pixels[scan.valid], build_scan_from_array(clean).pixels[scan.valid])
    assert 0.15 < scan.pixels[marking_mask].mean() < 0.5


@pytest.mark.parametrize(("level", "text"), [(0, ""), (255, ""), (0, "Deep"), (255, "Deep")])
@pytest.mark.parametrize("margin", [0, 6])
def test_corner_box_is_excluded(level, text, margin, grey):
    box = np.s_[278 - margin : 304 - margin, margin : 70 + margin]
    grey[box] = level
    scan = build_scan_from_array(draw_text(grey, (margin + 5, 282 - margin), text, fill=255 - level))
    assert scan.flags == ("logo",)
    assert not scan.valid[box].any() and scan.valid.mean() > 0.93


@pytest.mark.parametrize("seed", range(4))
def test_unmarked_scans_are_unchanged(seed, make_angiogram):
    grey = make_angiogram((304, 304), seed)
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 304)] * 2))
    blink, dropped_lines = grey.copy(), grey.copy()
    blink[20:40] = 0
    dropped_lines[-3:] = 0
    saturated, circular_field = np.minimum(grey * 2.5, 255), grey * (radius < 0.9)
    for values in grey, saturated, circular_field, grey * np.clip(3 - 3.3 * radius, 0, 1), blink, dropped_lines:
        scan = build_scan_from_array(values)
        assert scan.flags == () and scan.valid is None


def test_photograph_is_read_from_green_channel():
    rows, columns = np.indices((304, 304))
    green = cv2.GaussianBlur(cv2.line(60.0 + rows / 4 + columns / 8, (0, 40), (303, 200), 30, 5), (0, 0), 2)
    rgb = np.dstack([220 - columns / 3, green, rows / 6]).astype(np.uint8)
    scan = build_scan_from_array(rgb)
    assert scan.flags == ("colour",) and scan.valid is None
    assert np.allclose(scan.pixels, rgb[..., 1] / rgb[..., 1].max(), atol=1e-3)


@pytest.mark.parametrize("widths", [40, ((40, 0), (40, 0)), ((0, 0), (0, 40)), ((40, 10), (0, 25))])
@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 255), (np.uint16, 65535)])
def test_white_border_on_any_sides_does_not_change_spacing(widths, dtype, level, grey):
    scan = build_scan_from_array(np.pad(grey.astype(dtype), widths, constant_values=level), fov_mm=3)
    assert np.array_equal(scan.pixels[scan.field], build_scan_from_array(grey).pixels)
    assert scan.spacing_mm == (3 / 304, 3 / 304)


@pytest.mark.parametrize("encode", [np.asarray, compress_jpeg])
@pytest.mark.parametrize("background", [(0, 0, 0), (40, 40, 40), (212, 208, 200), (255, 255, 255), (20, 40, 110)])
@pytest.mark.parametrize("canvas_shape", [(400, 560), (1080, 1920)])
def test_screenshot_is_cropped_exactly_or_rejected(encode, background, canvas_shape, grey):
    canvas = np.full((*canvas_shape, 3), background, np.uint8)
    canvas[:24], canvas[50:354, 20:324], canvas[50:200, 340:540] = 90, grey[..., None], grey[:150, :200, None]
    screenshot = encode(draw_text(canvas, (340, 230), "Signal strength 8/10", fill=(128, 128, 128)))
    with pytest.raises(UserError, match="screenshot"):
        build_scan_from_array(screenshot, fov_mm=3)
    canvas[50:200, 340:540] = background
    with contextlib.suppress(UserError):
        scan = build_scan_from_array(encode(canvas), fov_mm=3)
        assert scan.field == (slice(50, 354), slice(20, 324))


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("axis", [0, 1])
def test_panels_with_narrow_gutter_are_rejected(level, axis, grey):
    panels = np.concatenate([grey, np.full((4, 304), level, np.uint8), grey[:150]])
    with pytest.raises(UserError, match="screenshot"):
        build_scan_from_array(np.pad(panels.swapaxes(0, axis), 10, constant_values=level), fov_mm=3)


@pytest.mark.parametrize("size", [(405, 304), (304, 405), (540, 304), (1024, 768)])
def test_resized_square_field_requires_both_lengths(size, grey):
    resized = cv2.resize(grey, size)
    with pytest.raises(UserError, match="specify 3x3 for a resized square field"):
        build_scan_from_array(resized, fov_mm=3)
    assert build_scan_from_array(resized, fov_mm="3x3").spacing_mm == (3 / size[1], 3 / size[0])


def test_cropped_field_has_square_pixels(grey):
    assert build_scan_from_array(grey[:228], fov_mm=3).spacing_mm == (3 / 304, 3 / 304)
