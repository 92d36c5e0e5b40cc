"""En-face and secondary-capture DICOM. No patient attribute is read. Sections refer to PS3.3 of the standard."""

import math
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.orientation import build_orientation
from ...core.record import AXIAL_LENGTH_RANGE_MM
from ..colour_maps import apply_palette
from ..intensity import find_signal_range
from .raster import NotSinglePlaneError, Raster, invert_values, validate_shape

SUFFIXES = (".dcm", ".dicom")

_UNSUPPORTED_SOP_CLASSES = (
    "1.2.840.10008.5.1.4.1.1.77.1.5.4",  # Ophthalmic Tomography: B-scans
    "1.2.840.10008.5.1.4.1.1.77.1.5.8",  # B-scan Volume Analysis
    "1.2.840.10008.5.1.4.1.1.81.1",  # Thickness Map
)
# CID 4271 has two consecutive codes per slab: vasculature flow (odd), then structural reflectance (even).
_FIRST_IMAGE_TYPE_CODE = 128257
_IMAGE_TYPE_SLABS = (
    *("depth_encoded", "retina", "vitreous", "radial_peripapillary", "superficial", "intermediate", "deep"),
    *("outer_retina", "choriocapillaris", "choroid", "whole_eye"),
)
# Transfer syntaxes for which pydicom's plug-ins are copyleft or lack wheels, and their decoders in imagecodecs.
_DECODER_NAMES = {
    **dict.fromkeys((f"1.2.840.10008.1.2.4.{number}" for number in (51, 57, 70)), "jpeg_decode"),
    **dict.fromkeys((f"1.2.840.10008.1.2.4.{number}" for number in (80, 81)), "jpegls_decode"),
    **dict.fromkeys((f"1.2.840.10008.1.2.4.{number}" for number in (90, 91, 201, 202, 203)), "jpeg2k_decode"),
}


def is_dicom(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or (path.is_file() and _has_signature(path))


def _has_signature(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_dicom(path: Path) -> Raster:
    import pydicom

    if _has_signature(path):
        syntax = pydicom.filereader.read_file_meta_info(path).get("TransferSyntaxUID")
        if syntax == pydicom.uid.DeflatedExplicitVRLittleEndian:  # pydicom would inflate the whole file first
            raise UserError("deflated DICOM is not supported; export it uncompressed")
    dataset = pydicom.dcmread(path, defer_size="64 KB", force=True)  # PixelData is loaded on first access
    if dataset.get("SOPClassUID") in _UNSUPPORTED_SOP_CLASSES:
        raise NotSinglePlaneError(f"the SOP class is {dataset.SOPClassUID.name} ({dataset.SOPClassUID}), not en face")
    if "Rows" not in dataset:
        raise UserError("the DICOM file has no Rows attribute: it is damaged or not an image; export the en-face slab")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise NotSinglePlaneError(f"the file is a volume ({dataset.NumberOfFrames} frames)")
    validate_shape((dataset.Columns, dataset.Rows))
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian  # the standard's default
    slab, modality = _read_image_type(dataset)
    axial_length_mm = dataset.get("OphthalmicAxialLength") or dataset.get("AxialLengthOfTheEye") or 0
    return Raster(
        values=_decode_pixels(dataset),
        spacing_mm=_read_pair(_find_attribute(dataset, "PixelSpacing", "PixelMeasuresSequence")),
        pixel_aspect_ratio=_read_pair(dataset.get("PixelAspectRatio")),
        orientation=_read_orientation(dataset),
        laterality={"R": "OD", "L": "OS"}.get(
            dataset.get("ImageLaterality")
            or _find_attribute(dataset, "FrameLaterality", "FrameAnatomySequence")
            or dataset.get("Laterality", "")
        ),
        slab=slab,
        modality=modality,
        # The value is single precision, and exporters write 0 for an unknown length.
        axial_length_mm=round(axial_length_mm, 4) if _is_axial_length(axial_length_mm) else None,
        scan_date=_read_date(dataset),
        scanner=" ".join(str(dataset.get(tag) or "") for tag in ("Manufacturer", "ManufacturerModelName")).strip(),
    )


def _decode_pixels(dataset: Any) -> np.ndarray:
    import pydicom

    # MONAI Label needs pydicom 2, which has these functions in another module and does not convert YBR.
    is_version_2 = pydicom.__version__.startswith("2.")
    pixel_module: Any = pydicom.pixel_data_handlers if is_version_2 else pydicom.pixels
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        if syntax in _DECODER_NAMES:
            _decompress_pixel_data(dataset, _DECODER_NAMES[syntax])
        values = dataset.pixel_array
    except RuntimeError:
        raise UserError(f"cannot decode PixelData ({syntax.name}); export it uncompressed") from None
    if values.ndim != (2 if dataset.SamplesPerPixel == 1 else 3):
        raise NotSinglePlaneError
    interpretation = dataset.PhotometricInterpretation
    if interpretation == "PALETTE COLOR":
        entry_count, first_index, _ = dataset.RedPaletteColorLookupTableDescriptor
        last_index = min(first_index + (entry_count or 2**16) - 1, np.iinfo(values.dtype).max)
        palette = pixel_module.apply_color_lut(np.arange(first_index, last_index + 1, dtype=values.dtype), dataset)
        return apply_palette(np.clip(values, first_index, last_index) - first_index, palette[:, :3])
    if interpretation.startswith("YBR_FULL") and is_version_2:
        return pixel_module.convert_color_space(values, interpretation, "RGB")
    if dataset.get("ModalityLUTSequence"):
        values = pixel_module.apply_modality_lut(values, dataset)
    return _convert_greyscale(values, dataset) if values.ndim == 2 else values


def _decompress_pixel_data(dataset: Any, decoder_name: str) -> None:
    """Replace the encapsulated frame by native pixel data, to which pydicom applies the sign and BitsStored."""
    import imagecodecs
    import pydicom

    encapsulation: Any = pydicom.encaps
    split_fragments = getattr(encapsulation, "generate_fragments", None) or encapsulation.generate_pixel_data_fragment
    buffer: Any = pydicom.filebase.DicomBytesIO(dataset.PixelData)
    buffer.is_little_endian = True
    _, *fragments = split_fragments(buffer)  # the first item is the Basic Offset Table
    values = getattr(imagecodecs, decoder_name)(b"".join(fragments))
    if values.shape == (3, dataset.Rows, dataset.Columns):  # JPEG-LS without interleaving
        values = np.moveaxis(values, 0, -1)
    values = values.reshape(dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    if dataset.SamplesPerPixel > 1:
        dataset.PlanarConfiguration = 0
        is_lossy_jpeg = dataset.file_meta.TransferSyntaxUID == pydicom.uid.JPEGExtended12Bit
        if is_lossy_jpeg or dataset.PhotometricInterpretation in ("YBR_ICT", "YBR_RCT"):  # converted by the decoder
            dataset.PhotometricInterpretation = "RGB"
    dataset.PixelData = values.astype(f"<u{dataset.BitsAllocated // 8}").tobytes()
    dataset["PixelData"].is_undefined_length = False
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian


def _convert_greyscale(values: np.ndarray, dataset: Any) -> np.ndarray:
    """Subtract the stored value that the rescale (C.11.1) or the window (C.11.2) maps to black.

    The window never clips: it is a display preference, and the clipped values are signal.
    """
    if (padding := dataset.get("PixelPaddingValue")) is not None and (is_signal := values != padding).any():
        signal = values[is_signal]
        if not signal.min() < padding < signal.max() and padding != 0:
            black = signal.max() if dataset.PhotometricInterpretation == "MONOCHROME1" else signal.min()
            values = np.where(is_signal, values, black)

    def get_number(keyword: str, sequence: str, default: float) -> float:
        value = _find_attribute(dataset, keyword, sequence)
        return default if value in (None, "") else float(np.ravel(value)[0])

    slope = get_number("RescaleSlope", "PixelValueTransformationSequence", 1) or 1
    intercept = get_number("RescaleIntercept", "PixelValueTransformationSequence", 0)
    is_inverse = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    if is_inverse != (slope < 0):
        return invert_values(values)
    levels = [-intercept / slope]
    if find_signal_range(values)[0]:  # without a pedestal, a window may merely span the range of the data
        centre, width = (get_number(f"Window{name}", "FrameVOILUTSequence", math.nan) for name in ("Center", "Width"))
        levels.append(float(np.ceil((centre - width / 2 - intercept) / slope - 1e-6)))
    # If no level lies just below the minimum, `normalize_intensity` estimates the black level.
    minimum, maximum = float(values.min()), float(values.max())
    black = max((level for level in levels if 0 <= minimum - level < maximum - minimum), default=0)
    return values - np.float64(black) if black > 0 or (black and minimum < 0) else values


def _find_attribute(dataset: Any, keyword: str, sequence: str) -> Any:
    """The value of `keyword` at the top level, or else in the functional group `sequence` (C.7.6.16)."""
    groups = [*dataset.get("SharedFunctionalGroupsSequence", []), *dataset.get("PerFrameFunctionalGroupsSequence", [])]
    containers = [dataset, *(item for group in groups for item in group.get(sequence, []))]
    return next((item.get(keyword) for item in containers if keyword in item and not item[keyword].is_empty), None)


def _read_pair(value: Any) -> tuple[float, float] | None:
    numbers = np.ravel(np.array([] if value is None else value, float))
    return (float(numbers[0]), float(numbers[1])) if len(numbers) == 2 and numbers.min() > 0 else None


def _read_orientation(dataset: Any) -> int:
    """PatientOrientation is the direction of a row, then of a column (C.7.6.1.1.1); L\\F is the standard view.

    ImageOrientationPatient is ignored, because converters write values that contradict the image.
    """
    if not (directions := dataset.get("PatientOrientation")):
        return 0
    letters = "".join(direction.strip()[:1].upper() for direction in directions).replace("S", "H").replace("I", "F")
    if len(letters) != 2 or not set(letters) & set("LR") or not set(letters) & set("HF"):
        raise UserError(
            f"PatientOrientation has the directions {letters[:4]!r}, which do not span the en-face plane; "
            "expected L or R together with F or H"
        )
    return build_orientation(transpose=letters[0] in "HF", flip_vertical="H" in letters, flip_horizontal="R" in letters)


def _read_image_type(dataset: Any) -> tuple[str, str]:
    """The slab and the modality from OphthalmicImageTypeCodeSequence; empty for a private or missing code."""
    for item in dataset.get("OphthalmicImageTypeCodeSequence", []):
        if item.get("CodingSchemeDesignator", "DCM") == "DCM" and (code := str(item.get("CodeValue"))).isdecimal():
            slab_index, is_structural = divmod(int(code) - _FIRST_IMAGE_TYPE_CODE, 2)
            if 0 <= slab_index < len(_IMAGE_TYPE_SLABS):
                return _IMAGE_TYPE_SLABS[slab_index], "oct" if is_structural else "octa"
    return "", ""


def _is_axial_length(value: object) -> bool:
    return isinstance(value, float) and AXIAL_LENGTH_RANGE_MM[0] <= value <= AXIAL_LENGTH_RANGE_MM[1]


def _read_date(dataset: Any) -> str:
    """The ISO date of the acquisition. ContentDate is not used: for a derived image it is the date of the export."""
    for keyword in "AcquisitionDateTime", "AcquisitionDate", "StudyDate", "SeriesDate":
        with suppress(ValueError):
            if (
                scan_date := date.fromisoformat(str(dataset.get(keyword))[:8])
            ).year > 1990:  # 19000101 is a placeholder
                return scan_date.isoformat()
    return ""
