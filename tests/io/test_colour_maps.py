import cv2
import matplotlib
import numpy as np
import pydicom
import pytest
from PIL import Image

from octaseg.core.errors import UserError
from octaseg.io.reader import build_scan_from_array, read_scan

LEVELS = np.arange(256, dtype=np.uint8)


def get_matplotlib_table(name):
    return matplotlib.colormaps[name](LEVELS, bytes=True)[:, :3]


HOT_IRON = pydicom.pixels.apply_color_lut(LEVELS, palette="1.2.840.10008.1.5.1").astype(np.uint8)
TABLES = {
    **{name: get_matplotlib_table(name) for name in ("hot", "afmhot", "gist_heat", "turbo")},
    "hot iron": HOT_IRON,
    "OpenCV hot": cv2.applyColorMap(LEVELS[:, None], cv2.COLORMAP_HOT)[:, 0, ::-1],
    "hot in thirds": np.clip(3 * LEVELS[:, None].astype(int) - [0, 255, 510], 0, 255).astype(np.uint8),
    **{str(tint): np.outer(LEVELS, tint).astype(np.uint8) for tint in ((1, 0, 0), (0, 0, 1), (1, 0.5, 0.2))},
}


@pytest.fixture
def grey(make_angiogram):
    return make_angiogram((152, 152))


@pytest.mark.parametrize("name", TABLES)
def test_colour_map_is_inverted_exactly(name, grey):
    scan = build_scan_from_array(TABLES[name][grey])
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels) and scan.flags == ()


@pytest.mark.parametrize("name", ["jet", "viridis", "inferno", "magma", "plasma", "bone", "copper"])
def test_colour_map_with_duplicate_entries_is_inverted_within_rounding(name, grey):
    scan = build_scan_from_array(get_matplotlib_table(name)[grey])
    assert np.abs(scan.pixels - grey / 241).mean() < 0.003 and scan.flags == ()


def test_frame_and_overlay_are_found_on_colour_map(grey):
    rgb = TABLES["hot"][grey]
    rgb[70] = 0, 255, 255
    scan = build_scan_from_array(np.pad(rgb, ((20, 20), (20, 20), (0, 0)), constant_values=255))
    assert scan.flags == ("frame", "overlay") and not scan.valid[90].any()
    assert np.array_equal(scan.pixels[scan.field][:60], build_scan_from_array(grey).pixels[:60])


@pytest.mark.parametrize(("name", "suffix"), [("cubehelix", ".png"), ("gnuplot2", ".png"), ("hot", ".jpg")])
def test_unknown_or_compressed_colour_map_is_rejected(name, suffix, grey, tmp_path):
    Image.fromarray(get_matplotlib_table(name)[grey]).save(tmp_path / f"a{suffix}")
    with pytest.raises(UserError, match="colour map; export it in greyscale"):
        read_scan(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_palette_index_is_signal_for_any_colour_map(suffix, is_reversed, grey, tmp_path):
    image = Image.fromarray(~grey if is_reversed else grey)
    image.putpalette(get_matplotlib_table("cubehelix")[:: -1 if is_reversed else 1].tobytes())
    image.save(tmp_path / f"a{suffix}")
    assert np.array_equal(read_scan(tmp_path / f"a{suffix}").pixels, build_scan_from_array(grey).pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_dicom_hot_iron_palette_gives_stored_index(dtype, grey, write_dicom, tmp_path):
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for channel, name in enumerate(("Red", "Green", "Blue")):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = (HOT_IRON[:, channel] * np.uint16(257)).astype("<u2").tobytes()
    scan = read_scan(write_dicom(tmp_path / "a.dcm", grey.astype(dtype), **tags))
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels) and scan.flags == ()
