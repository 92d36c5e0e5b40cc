import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from octaseg.core.errors import UserError
from octaseg.core.record import Record, parse_fov
from octaseg.io.reader import build_scan_from_array, read_scan


def build_item(**tags):
    item = pydicom.Dataset()
    item.update(tags)
    return [item]


def build_image_type(code, scheme="DCM"):
    return {"OphthalmicImageTypeCodeSequence": build_item(CodeValue=str(code), CodingSchemeDesignator=scheme)}


@pytest.mark.parametrize(
    ("gain", "offset", "tags"),
    [
        (4, 20000, {"WindowCenter": 20510, "WindowWidth": 1020}),
        (4, 20000, {"WindowCenter": [20510.5, 300], "WindowWidth": [1021, 20]}),
        (4, 20000, {"RescaleSlope": 0.25, "RescaleIntercept": -5000}),
        (4, 20000, {"RescaleSlope": 1, "RescaleIntercept": -1000, "WindowCenter": 19510, "WindowWidth": 1020}),
        (1, 1024, {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        (1, 0, {"RescaleSlope": 2, "RescaleIntercept": -1024}),
        (1, 0, {"RescaleSlope": 1, "RescaleIntercept": 20}),
        (16, 0, {"WindowCenter": 1000, "WindowWidth": 500}),
        (-16, 4095, {"RescaleSlope": -1, "RescaleIntercept": 4095}),
        (-16, 4095, {"PresentationLUTShape": "INVERSE"}),
        (-16, 4095, {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}),
    ],
)
def test_rescale_and_window_give_black_level_without_clipping(
    gain, offset, tags, make_angiogram, write_dicom, tmp_path
):
    grey = make_angiogram()
    assert grey.min() > 0  # so that the minimum cannot substitute for the header
    path = write_dicom(tmp_path / "a.dcm", (grey.astype(int) * gain + offset).astype(np.uint16), **tags)
    assert np.array_equal(read_scan(path).pixels, build_scan_from_array(grey).pixels)


def test_modality_lut_and_padding_are_applied(make_angiogram, write_dicom, tmp_path):
    grey = make_angiogram()
    grey[:3, :3] = 0
    table = build_item(LUTDescriptor=[256, 0, 16], ModalityLUTType="US")
    table[0].add_new("LUTData", "US", list(range(255, -1, -1)))
    padded = grey.astype(np.uint16)
    padded[:2, :2] = 300
    paths = (
        write_dicom(tmp_path / "a.dcm", ~grey, ModalityLUTSequence=table),
        write_dicom(tmp_path / "b.dcm", padded, PixelPaddingValue=300),
    )
    assert all(np.array_equal(read_scan(path).pixels, build_scan_from_array(grey).pixels) for path in paths)


ENCODERS = {
    uid.JPEGLossless: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, predictor=4, bitspersample=values.itemsize * 8
    ),
    uid.JPEGLosslessSV1: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, predictor=1, bitspersample=values.itemsize * 8
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(values, reversible=True, codecformat="j2k"),
}


@pytest.mark.parametrize("syntax", ENCODERS)
@pytest.mark.parametrize("sample_type", ["uint8", "uint16", "int16", "rgb"])
def test_losslessly_compressed_pixels_are_decoded(syntax, sample_type, make_angiogram, write_dicom, tmp_path):
    grey = make_angiogram()
    wide = grey * np.uint16(257)
    values = {"uint8": grey, "uint16": wide, "int16": (wide ^ 32768).view(np.int16), "rgb": np.dstack([grey] * 3)}[
        sample_type
    ]
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", values))
    frame = ENCODERS[syntax](values.view(f"u{values.itemsize}"))
    dataset.PixelData = pydicom.encaps.encapsulate([frame], fragments_per_frame=2)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "a.dcm")
    assert np.array_equal(read_scan(tmp_path / "a.dcm").pixels, build_scan_from_array(grey).pixels)


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit])
@pytest.mark.parametrize("interpretation", ["YBR_FULL", "YBR_FULL_422"])
def test_lossy_colour_jpeg_is_converted_once(syntax, interpretation, make_angiogram, write_dicom, tmp_path):
    rgb = np.dstack([make_angiogram()] * 3)
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", rgb))
    dataset.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpeg8_encode(rgb, level=98)])
    dataset.PhotometricInterpretation, dataset.file_meta.TransferSyntaxUID = interpretation, syntax
    dataset.save_as(tmp_path / "a.dcm")
    assert np.abs(read_scan(tmp_path / "a.dcm").pixels - make_angiogram() / 241).mean() < 0.01


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (build_image_type(128265), ("superficial", "octa", None)),
        (build_image_type(128269) | {"OphthalmicAxialLength": 25.3}, ("deep", "octa", 25.3)),
        (build_image_type(128273) | {"AxialLengthOfTheEye": 22.1}, ("choriocapillaris", "octa", 22.1)),
        (build_image_type(128266) | {"OphthalmicAxialLength": 0.0}, ("superficial", "oct", None)),
        (build_image_type(128265, "99PRIVATE"), ("", "", None)),
    ],
)
def test_slab_modality_and_axial_length_are_read(tags, expected, make_angiogram, write_dicom, tmp_path):
    scan = read_scan(write_dicom(tmp_path / "a.dcm", make_angiogram(), **tags))
    assert (scan.slab, scan.modality, scan.axial_length_mm) == expected


def test_record_overrides_axial_length_but_cannot_contradict_slab(make_angiogram, write_dicom, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", make_angiogram(), OphthalmicAxialLength=25.0, **build_image_type(128269))
    scan = read_scan(Record(image=path, name="S1", output_stem="", slab="DCP", axial_length_mm=23))
    assert (scan.slab, scan.axial_length_mm) == ("DCP", 23)
    with pytest.raises(UserError, match="header says deep but slab is superficial"):
        read_scan(Record(image=path, name="S1", output_stem="", slab="SVP"))


def test_pixel_aspect_ratio_and_frame_laterality_are_read(make_angiogram, write_dicom, tmp_path):
    groups = build_item(FrameAnatomySequence=build_item(FrameLaterality="L"))
    path = write_dicom(
        tmp_path / "a.dcm", make_angiogram((60, 80)), PixelAspectRatio=[4, 3], SharedFunctionalGroupsSequence=groups
    )
    scan = read_scan(Record(image=path, name="S1", output_stem="", fov_mm=parse_fov(3)))
    assert (scan.spacing_mm, scan.laterality, scan.flags) == ((3 / 60, 3 / 80), "OS", ())


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"SOPClassUID": uid.OphthalmicTomographyImageStorage}, "SOP class is Ophthalmic Tomography Image Storage"),
        ({"SOPClassUID": uid.OphthalmicThicknessMapStorage}, "SOP class is Ophthalmic Thickness Map Storage"),
        ({"PatientOrientation": ["L", "P"]}, "PatientOrientation has the directions 'LP'"),
    ],
)
def test_image_that_is_not_en_face_is_rejected(tags, cause, make_angiogram, write_dicom, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_scan(write_dicom(tmp_path / "a.dcm", make_angiogram(), **tags))
