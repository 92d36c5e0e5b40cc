import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from octaseg.core.errors import UserError
from octaseg.io.reader import read_label, read_label_fraction
from octaseg.simulation import scan_eye, simulate_eye

MASK = cv2.line(cv2.circle(np.zeros((60, 80), np.uint8), (25, 30), 14, 1, -1), (50, 5), (70, 55), 1, 3) > 0
RIGHT_HALF = np.arange(80) > 45


def colourize(colour, mask=MASK):
    return np.multiply.outer(mask, colour).astype(np.uint8)


@pytest.fixture
def save_label(tmp_path):
    def save_values(values, suffix=".png"):
        Image.fromarray(values).save(tmp_path / f"Roe_Jane{suffix}")
        return tmp_path / f"Roe_Jane{suffix}"

    return save_values


@pytest.mark.parametrize(
    "values",
    [
        *(MASK, colourize(1), colourize(255), MASK * np.uint16(65535)),
        *(colourize((255, 255, 255)), colourize((200, 0, 0)), colourize((0, 0, 0, 255))),
        np.dstack([np.full((60, 80, 3), 255, np.uint8), colourize(255)]),
    ],
)
def test_equivalent_encodings_give_identical_masks(values, save_label):
    assert np.array_equal(read_label(save_label(values), MASK.shape), MASK)


@pytest.mark.parametrize(("blur", "suffix"), [(0.5, ".png"), (1.0, ".png"), (0.1, ".jpg")])
def test_antialiased_edges_are_thresholded_at_half(blur, suffix, save_label):
    label = read_label(save_label(cv2.GaussianBlur(colourize(255), (0, 0), blur), suffix), MASK.shape)
    assert (label != MASK).sum() <= 0.02 * MASK.sum()


@pytest.mark.parametrize("value", [0, 1, 255])
def test_empty_and_full_labels_are_preserved(value, save_label):
    assert (read_label(save_label(np.full((6, 8), value, np.uint8)), (6, 8)) == bool(value)).all()


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (colourize(1) + colourize(1, MASK & RIGHT_HALF), ".png"),
        (colourize(1) + 1, ".png"),
        (colourize(100) + colourize(155, MASK & RIGHT_HALF), ".png"),
        (colourize(100) + colourize(155, MASK & RIGHT_HALF), ".jpg"),
        (colourize((255, 0, 0), MASK & RIGHT_HALF) + colourize((0, 0, 255), MASK & ~RIGHT_HALF), ".png"),
    ],
)
def test_multiclass_label_is_rejected(values, suffix, save_label):
    with pytest.raises(UserError, match="several classes"):
        read_label(save_label(values, suffix), MASK.shape)


def test_greyscale_image_is_rejected(make_angiogram, save_label):
    with pytest.raises(UserError, match="not a mask"):
        read_label(save_label(make_angiogram()), make_angiogram().shape)


def test_high_resolution_label_gives_majority_and_fraction(save_label):
    large_label = np.random.default_rng(0).random((200, 240)) < 0.5
    fraction = large_label.reshape(100, 2, 120, 2).mean(axis=(1, 3))
    label = read_label(save_label(large_label), (100, 120), is_region=True)
    assert np.array_equal(read_label_fraction(save_label(large_label), (100, 120)), fraction)
    assert label[fraction > 0.5].all() and not label[fraction < 0.5].any()
    assert label.mean() == pytest.approx(large_label.mean(), abs=0.02)


@pytest.mark.parametrize("shape", [(80, 60), (30, 80), (120, 160), (45, 60)])
def test_shape_mismatch_is_rejected_without_file_name(shape, save_label):
    with pytest.raises(UserError, match="80×60 pixels") as exception_info:
        read_label(save_label(MASK), shape)
    assert "Roe" not in str(exception_info.value)


@pytest.fixture(scope="module")
def simulated_labels():
    return scan_eye(simulate_eye(1, fov_mm=1.5), scanner="grainy", seed=0, size=152).labels


def write_white_is_zero(mask, path):
    tifffile.imwrite(path, mask, photometric="miniswhite")


INVERTED_WRITERS = {
    "a.png": lambda mask, path: Image.fromarray(~mask).save(path),
    "a.jpg": lambda mask, path: Image.fromarray(colourize(255, ~mask)).save(path, quality=98),
    "1bit.tif": write_white_is_zero,
    "255.tif": lambda mask, path: write_white_is_zero(colourize(255, mask), path),
    "1.tif": lambda mask, path: write_white_is_zero(colourize(1, mask), path),
}


@pytest.mark.parametrize("name", INVERTED_WRITERS)
@pytest.mark.parametrize("target", ["vessel", "large_vessel", "faz"])
def test_inverted_label_is_corrected_by_reference_or_rejected(name, target, simulated_labels, tmp_path):
    mask = simulated_labels[target]
    INVERTED_WRITERS[name](mask, tmp_path / name)
    reference = mask & (np.arange(152) > 70)  # the correction added the left part
    assert np.array_equal(read_label(tmp_path / name, mask.shape, reference), mask)
    for read in read_label, read_label_fraction:
        with pytest.raises(UserError, match="black on white"):
            read(tmp_path / name, mask.shape)


def test_label_that_is_disjoint_from_reference_is_not_inverted(save_label):
    assert np.array_equal(read_label(save_label(MASK & RIGHT_HALF), MASK.shape, MASK & ~RIGHT_HALF), MASK & RIGHT_HALF)


def test_large_label_beside_reference_is_not_inverted(save_label):
    mask = np.broadcast_to(RIGHT_HALF, MASK.shape).copy()
    assert np.array_equal(read_label(save_label(mask), MASK.shape, MASK & ~mask), mask)


def test_region_may_be_mostly_white(save_label):
    assert np.array_equal(read_label(save_label(~MASK), MASK.shape, is_region=True), ~MASK)


def test_all_white_correction_is_rejected(save_label):
    with pytest.raises(UserError, match="100% of it is white"):
        read_label(save_label(np.ones_like(MASK)), MASK.shape, MASK)


@pytest.mark.parametrize(("brush", "eraser"), [(250, 0), (254, 0), (230, 12)])
def test_near_white_brush_and_near_black_eraser_are_read(brush, eraser, save_label):
    values = colourize(255)
    values[:10, :10], values[25:35] = brush, eraser
    assert np.array_equal(read_label(save_label(values), MASK.shape), values > 127)


def test_class_index_beside_white_brush_is_rejected(save_label):
    with pytest.raises(UserError, match="several classes"):
        read_label(save_label(colourize(1) + colourize(254, MASK & RIGHT_HALF)), MASK.shape)
