import struct
import subprocess
import sys
import traceback
import zlib

import cv2
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps

from octaseg.core.errors import UserError
from octaseg.core.record import Record, parse_fov
from octaseg.io.reader import build_scan_from_array, read_scan


def make_record(path, **fields):
    return Record(image=path, name="S1", output_stem="S1", **fields)


def write_shuffled_palette(grey, path):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[grey])
    image.putpalette(np.repeat(order, 3).tolist())
    image.save(path)


def make_pillow_writer(mode="L", **options):
    return lambda grey, path: Image.fromarray(grey).convert(mode).save(path, **options)


def make_scaled_writer(factor, dtype, save=lambda path, values: Image.fromarray(values).save(path)):
    return lambda grey, path: save(path, (grey.astype(float) * factor).astype(dtype))


def write_three_channels(path, values):
    cv2.imwrite(str(path), np.dstack([values] * 3))


LOSSLESS_WRITERS = {
    "rgb.png": make_pillow_writer("RGB"),
    "rgba.png": make_pillow_writer("RGBA"),
    "alpha.png": make_pillow_writer("LA"),
    "palette.png": write_shuffled_palette,
    "palette.bmp": write_shuffled_palette,
    "palette.tif": write_shuffled_palette,
    "plain.bmp": make_pillow_writer(),
    "UPPER.TIF": make_pillow_writer(compression="tiff_lzw"),
    "tiff.png": make_pillow_writer(format="TIFF"),
    "a.nii.x.png": make_pillow_writer(),
    "dpi.png": make_pillow_writer(dpi=(2540, 2540)),
    "x257.png": make_scaled_writer(257, np.uint16),
    "x257.tif": make_scaled_writer(257, np.uint16),
    "12bit.png": make_scaled_writer(16, np.uint16),
    "12bit_rgb.png": make_scaled_writer(16, np.uint16, write_three_channels),
    "12bit_rgb.tif": make_scaled_writer(16, np.uint16, write_three_channels),
    "float.tif": make_scaled_writer(1 / 255, np.float32),
    "double.tif": make_scaled_writer(1 / 255, np.float64, tifffile.imwrite),
    "int32.tif": make_scaled_writer(1000, np.int32),
    "big_endian.tif": make_scaled_writer(
        257, np.uint16, lambda path, values: tifffile.imwrite(path, values, byteorder=">")
    ),
    "white_is_0.tif": lambda grey, path: tifffile.imwrite(path, ~grey, photometric="miniswhite"),
    "white_is_0_16.tif": lambda grey, path: tifffile.imwrite(path, ~(grey * np.uint16(257)), photometric="miniswhite"),
    "planar16.tif": lambda grey, path: tifffile.imwrite(
        path, np.stack([grey * np.uint16(257)] * 3), photometric="rgb", planarconfig="separate"
    ),
    "signed8.tif": lambda grey, path: tifffile.imwrite(path, (grey ^ 128).view(np.int8)),
    "signed16.tif": lambda grey, path: tifffile.imwrite(path, (grey * np.uint16(257) ^ 32768).view(np.int16)),
    "float16.tif": make_scaled_writer(1, np.float16, tifffile.imwrite),
    "zstd.tif": lambda grey, path: tifffile.imwrite(path, grey, compression="zstd", tile=(32, 32)),
    "lzma.tif": lambda grey, path: tifffile.imwrite(path, grey, compression="lzma", predictor=True),
    "12bit_packed.tif": lambda grey, path: tifffile.imwrite(path, grey * np.uint16(16), bitspersample=12),
    "palette16.tif": lambda grey, path: tifffile.imwrite(
        path, ~(grey * np.uint16(257)), colormap=np.stack([~np.arange(2**16, dtype=np.uint16)] * 3)
    ),
    "rgba.tif": make_pillow_writer("RGBA"),
    "cmyk.tif": make_pillow_writer("CMYK"),
    "plain.nii": lambda grey, path: nibabel.save(nibabel.Nifti1Image(grey.T, np.eye(4)), path),
}


@pytest.mark.parametrize("name", LOSSLESS_WRITERS)
def test_lossless_formats_give_identical_pixels(name, make_angiogram, tmp_path):
    grey = make_angiogram()
    LOSSLESS_WRITERS[name](grey, tmp_path / name)
    scan = read_scan(tmp_path / name)
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels)
    assert np.allclose(scan.pixels, grey / grey.max(), atol=5e-4)
    assert (scan.pixels.dtype, scan.spacing_mm, scan.flags, scan.valid) == (np.float32, None, (), None)


def test_float_copy_is_identical_for_every_maximum():
    for maximum in range(1, 256):
        grey = np.tile(np.arange(maximum + 1, dtype=np.uint8), (2, 1))
        assert np.array_equal(build_scan_from_array(grey / np.float32(255)).pixels, build_scan_from_array(grey).pixels)


def test_hot_pixel_does_not_set_scale(make_angiogram):
    values = make_angiogram().astype(np.uint16)
    values[30, 30] = 65535
    assert build_scan_from_array(values).pixels.mean() == pytest.approx(make_angiogram().mean() / 241, rel=0.15)


def test_format_is_detected_from_content(make_angiogram, tmp_path):
    Image.fromarray(make_angiogram()).save(tmp_path / "a.tif", "JPEG", quality=95)
    assert np.abs(read_scan(tmp_path / "a.tif").pixels - make_angiogram() / 241).mean() < 0.02


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "factor"), [(".png", 1), (".png", 257), (".tif", 1), (".tif", 257), (".jpg", 1)])
def test_exif_orientation_is_applied(orientation, suffix, factor, make_angiogram, tmp_path):
    image = Image.fromarray(make_angiogram())
    exif = image.getexif()
    exif[0x0112] = orientation
    stored = make_angiogram() if factor == 1 else make_angiogram() * np.uint16(factor)
    Image.fromarray(stored).save(tmp_path / f"a{suffix}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(image)) / 241
    assert np.abs(read_scan(tmp_path / f"a{suffix}").pixels - expected).mean() < 0.03


@pytest.mark.parametrize("name", ["a.dcm", "IM0001", "1.2.840.5"])
@pytest.mark.parametrize("variant", ["MONOCHROME2", "MONOCHROME1", "RGB", "PALETTE COLOR", "capture"])
def test_dicom_gives_pixels_spacing_and_laterality(name, variant, make_angiogram, write_dicom, tmp_path):
    grey = make_angiogram()
    tags = {"PixelSpacing": [0.01, 0.02], "ImageLaterality": "L", "PhotometricInterpretation": variant}
    if variant == "capture":
        tags |= {"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage, "PhotometricInterpretation": "MONOCHROME2"}
    for colour in ("Red", "Green", "Blue") if variant == "PALETTE COLOR" else ():
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
    stored = {"MONOCHROME1": 4095 - grey * np.uint16(16), "RGB": np.dstack([grey] * 3), "PALETTE COLOR": ~grey}
    scan = read_scan(write_dicom(tmp_path / name, stored.get(variant, grey), **tags))
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels)
    assert (scan.spacing_mm, scan.laterality, scan.flags, scan.geometry) == ((0.01, 0.02), "OS", (), None)


def test_dicom_spacing_is_found_in_functional_groups(make_angiogram, write_dicom, tmp_path):
    group, measures = pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [0.01, 0.02]
    group.PixelMeasuresSequence = [measures]
    path = write_dicom(tmp_path / "a.dcm", make_angiogram(), SharedFunctionalGroupsSequence=[group])
    assert read_scan(path).spacing_mm == (0.01, 0.02)


def test_laterality_conflict_with_header_is_rejected(make_angiogram, write_dicom, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", make_angiogram(), ImageLaterality="R")
    assert read_scan(make_record(path, laterality="OD")).laterality == "OD"
    with pytest.raises(UserError, match="header says OD but laterality is OS"):
        read_scan(make_record(path, laterality="OS"))


def test_fov_conflict_with_header_is_rejected(make_angiogram, write_dicom, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", make_angiogram((50, 100)), PixelSpacing=[0.059, 0.0295])
    assert read_scan(make_record(path, fov_mm=parse_fov(3))).spacing_mm == pytest.approx((0.06, 0.03))
    for conflicting_fov in (6, "3x1.5"):
        with pytest.raises(UserError, match=r"header gives a field of 2\.95x2\.95"):
            read_scan(make_record(path, fov_mm=parse_fov(conflicting_fov)))


@pytest.mark.parametrize(
    ("zoom", "unit", "expected"),
    [(1, "mm", None), (1, "micron", None), (25.4 / 96, "mm", None), (25.4 / 300, "mm", None), (20, "micron", 0.02)],
)
def test_default_spacings_are_ignored_and_units_are_converted(zoom, unit, expected, make_angiogram, tmp_path):
    image = nibabel.Nifti1Image(make_angiogram().T, np.diag([zoom, zoom, 1, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii.gz")
    assert read_scan(tmp_path / "a.nii.gz").spacing_mm == (expected and pytest.approx((expected, expected)))


def test_single_fov_value_is_width_with_square_pixels(make_angiogram):
    wide_image = make_angiogram((200, 300))
    assert build_scan_from_array(wide_image, fov_mm=3).spacing_mm == (0.01, 0.01)
    assert build_scan_from_array(wide_image, fov_mm=parse_fov("3 mm")).spacing_mm == (0.01, 0.01)
    assert build_scan_from_array(wide_image, fov_mm="3x2").spacing_mm == (0.01, 0.01)
    square_field = build_scan_from_array(wide_image, fov_mm="3x3")
    assert (square_field.spacing_mm, square_field.flags) == ((0.015, 0.01), ("stretched",))
    with pytest.raises(UserError, match="width first"):
        build_scan_from_array(wide_image, fov_mm="2x3")


def test_upscaled_export_has_same_field(make_angiogram):
    upscaled_scan = build_scan_from_array(
        cv2.resize(make_angiogram((304, 304)), (1024, 1024), interpolation=cv2.INTER_CUBIC), fov_mm=3
    )
    assert (upscaled_scan.spacing_mm, upscaled_scan.flags) == ((3 / 1024, 3 / 1024), ())
    downscaled = cv2.resize(upscaled_scan.pixels, (304, 304), interpolation=cv2.INTER_AREA)
    assert downscaled.mean() == pytest.approx(build_scan_from_array(make_angiogram((304, 304))).pixels.mean(), rel=0.02)


def test_metadata_is_not_inferred_from_name_or_size(make_angiogram, tmp_path):
    Image.fromarray(make_angiogram((304, 304))).save(tmp_path / "ROSE_01.png")
    scan = read_scan(tmp_path / "ROSE_01.png")
    assert (scan.laterality, scan.spacing_mm) == (None, None)


def get_error_message(path):
    """The error message, after asserting that it is one line and that the traceback omits the file name."""
    with pytest.raises(UserError) as exception_info:
        read_scan(make_record(path))
    message = str(exception_info.value)
    assert message.startswith("S1: ") and "\n" not in message
    assert path.name not in "".join(traceback.format_exception(exception_info.value))
    return message


def build_text_header(suffix, size):
    lengths = " ".join(map(str, size))
    if suffix == ".nrrd":
        return f"NRRD0004\ntype: uchar\ndimension: {len(size)}\nsizes: {lengths}\nencoding: raw\n\n".encode()
    return f"NDims = {len(size)}\nDimSize = {lengths}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n".encode()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".dcm", ".nii", ".nii.gz", ".nrrd", ".mha"])
def test_corrupt_file_is_rejected_without_file_name(suffix, make_angiogram, write_dicom, tmp_path, capfd):
    path, grey = tmp_path / f"Roe_Jane{suffix}", make_angiogram()
    assert "no such file" in get_error_message(path)
    if suffix == ".dcm":
        write_dicom(path, grey)
    elif ".nii" in suffix:
        LOSSLESS_WRITERS["plain.nii"](grey, path)
    elif suffix in (".nrrd", ".mha"):
        path.write_bytes(build_text_header(suffix, grey.shape[::-1]) + grey.tobytes())
    else:
        Image.fromarray(grey).save(path)
    assert read_scan(path).pixels.shape == grey.shape
    complete_content = path.read_bytes()
    for content, reason in (
        (complete_content[: len(complete_content) * 2 // 3], "damaged"),
        (b"notes " * 99, "damaged"),
        (b"", "empty"),
    ):
        path.write_bytes(content)
        assert reason in get_error_message(path)
    assert "Roe_Jane" not in "".join(capfd.readouterr())


def test_constant_and_nan_images_are_rejected(tmp_path):
    Image.new("L", (40, 40), 7).save(tmp_path / "flat.png")
    assert "constant" in get_error_message(tmp_path / "flat.png")
    tifffile.imwrite(tmp_path / "holes.tif", np.float32([[0, 1], [np.nan, 1]]))
    assert "NaN" in get_error_message(tmp_path / "holes.tif")


def test_volumes_and_multipage_files_are_rejected(make_angiogram, write_dicom, tmp_path):
    pages = [Image.fromarray(make_angiogram(seed=seed)) for seed in range(3)]
    volume = np.stack(pages)
    for name in "pages.tif", "frames.png", "frames.gif":
        pages[0].save(tmp_path / name, save_all=True, append_images=pages[1:])
    tifffile.imwrite(tmp_path / "deep.tif", volume.astype(np.uint16), photometric="minisblack")
    tifffile.imwrite(tmp_path / "planes.tif", volume, photometric="minisblack", planarconfig="separate")
    nibabel.save(nibabel.Nifti1Image(volume.T, np.eye(4)), tmp_path / "volume.nii.gz")
    write_dicom(tmp_path / "volume.dcm", volume[0], NumberOfFrames=3, PixelData=volume.tobytes())
    write_dicom(tmp_path / "undeclared.dcm", volume[0], PixelData=volume.tobytes())
    for suffix in ".nrrd", ".mha":
        (tmp_path / f"volume{suffix}").write_bytes(build_text_header(suffix, volume.shape[::-1]) + volume.tobytes())
    for path in tmp_path.iterdir():
        assert "export the en-face slab" in get_error_message(path), path


def test_tiff_thumbnail_is_not_counted_as_page(make_angiogram, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(make_angiogram())
        tiff.write(make_angiogram()[::4, ::4], subfiletype=1)
    assert read_scan(tmp_path / "a.tif").pixels.shape == make_angiogram().shape


@pytest.mark.parametrize("image_size", [9000, 30000])
def test_oversized_image_is_rejected_before_decoding(image_size, make_angiogram, write_dicom, tmp_path):
    """The files lack the declared pixel data, so decoding them would give a different message."""

    def patch_header(name, find_offset, layout, *values):
        Image.fromarray(make_angiogram()).save(tmp_path / name)
        content = bytearray((tmp_path / name).read_bytes())
        struct.pack_into(layout, content, find_offset(content), *values)
        (tmp_path / name).write_bytes(content)

    chunk = b"IHDR" + struct.pack(">IIBBBBB", image_size, image_size, 8, 0, 0, 0, 0)
    patch_header("huge.png", lambda _: 12, ">17sI", chunk, zlib.crc32(chunk))
    patch_header("huge.bmp", lambda _: 18, "<ii", image_size, image_size)
    patch_header("huge.jpg", lambda content: content.index(b"\xff\xc0") + 5, ">HH", image_size, image_size)
    tifffile.imwrite(tmp_path / "huge.tif", make_angiogram().astype(np.float32))
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+b") as tiff:
        for tag in "ImageWidth", "ImageLength":
            tiff.pages.first.tags[tag].overwrite(image_size)
    write_dicom(tmp_path / "huge.dcm", make_angiogram(), Rows=image_size, Columns=image_size)
    header = nibabel.Nifti1Header()
    header.set_data_shape((image_size, image_size))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    for suffix in ".nrrd", ".mha":
        (tmp_path / f"huge{suffix}").write_bytes(build_text_header(suffix, (image_size, image_size)) + bytes(100))
    for path in tmp_path.iterdir():
        assert "more pixels than the limit" in get_error_message(path), path


def test_deflated_dicom_is_rejected(make_angiogram, write_dicom, tmp_path):
    path = write_dicom(tmp_path / "packed.dcm", make_angiogram(), syntax=pydicom.uid.DeflatedExplicitVRLittleEndian)
    assert "export it uncompressed" in get_error_message(path)


def test_reading_png_imports_no_other_decoder(make_angiogram, tmp_path):
    Image.fromarray(make_angiogram()).save(tmp_path / "a.png")
    code = (
        "import sys; from octaseg.io import discovery, reader, writer;"
        "reader.read_scan(discovery.find_scans(sys.argv[1])[0][0]);"
        "assert not {'itk', 'nrrd', 'pydicom', 'nibabel', 'tifffile', 'imagecodecs', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_decoder_log_omits_file_name(tmp_path, caplog):
    (tmp_path / "Roe_Jane.tif").write_bytes(b"II*" + bytes(40))
    get_error_message(tmp_path / "Roe_Jane.tif")
    assert caplog.text and "Roe_Jane" not in caplog.text


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        (np.uint16, 4, 20000),
        (np.uint16, 1, 65000),
        (np.uint16, 16, 100),
        (np.uint16, 16, 64),
        (np.int16, 4, -1024),
        (np.float32, 0.01, 1),
    ],
)
@pytest.mark.parametrize("has_outliers", [False, True])
def test_pedestal_is_subtracted(dtype, gain, offset, has_outliers, make_angiogram):
    grey = make_angiogram(maximum=255)
    grey[30:32, 30:32] = 0
    values = (grey * float(gain) + offset).astype(dtype)
    if has_outliers and offset > 1000:
        values[30, 30] = 0
    assert np.array_equal(build_scan_from_array(values).pixels, build_scan_from_array(grey).pixels)


@pytest.mark.parametrize(("suffix", "vendor"), [(".fda", "Topcon"), (".vol", "Heidelberg"), (".E2E", "Heidelberg")])
def test_proprietary_format_is_named(suffix, vendor, tmp_path):
    (path := tmp_path / f"Roe_Jane{suffix}").write_bytes(bytes(200))
    message = get_error_message(path)
    assert f"{suffix.lower()} is a proprietary {vendor}" in message and "export the en-face OCTA slab" in message


@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("Roe_R_Angio 6x6.png", {"fov_mm": parse_fov(3)}, "file name says 6x6 mm but fov_mm is 3;"),
        ("Roe_6mm.png", {"fov_mm": parse_fov("3x3")}, "file name says 6 mm but fov_mm is 3x3;"),
        ("Roe_R_Angio 6x6.png", {"laterality": "OS"}, "file name says OD but laterality is OS"),
        ("Roe_OD_6x6.png", {"fov_mm": parse_fov(6.4), "laterality": "OD"}, None),
        ("Roe_L_ROSE_OD_304x304.png", {"fov_mm": parse_fov(3), "laterality": "OD"}, None),
        ("Roe_10x10.png", {"fov_mm": parse_fov(2.9)}, None),
        ("os/6x6/Roe.png", {"fov_mm": parse_fov(3), "laterality": "OD"}, None),
    ],
)
def test_conflict_with_file_name_is_rejected_without_quoting_it(name, fields, cause, make_angiogram, tmp_path):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_angiogram((64, 64))).save(path)
    if cause is None:
        assert read_scan(make_record(path, **fields)).spacing_mm[1] == fields["fov_mm"][1] / 64
        return
    with pytest.raises(UserError, match=cause) as exception_info:
        read_scan(make_record(path, **fields))
    assert "Roe" not in str(exception_info.value)


def test_conflict_with_listed_directory_is_rejected(make_angiogram, tmp_path):
    (tmp_path / "6x6").mkdir()
    Image.fromarray(make_angiogram()).save(tmp_path / "6x6/a.png")
    with pytest.raises(UserError, match="says 6x6 mm"):
        read_scan(Record(image=tmp_path / "6x6/a.png", name="6x6/a.png", output_stem="", fov_mm=parse_fov(3)))
