"""Single-slice NIfTI files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .raster import LPS_TO_RAS, Raster, find_orientation, move_slice_axis_last, validate_shape

SUFFIXES = (".nii", ".nii.gz")

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
# Other header fields, such as the description and the extensions, may identify the patient.
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


@dataclass
class NiftiGeometry:
    shape: tuple[int, ...]
    header_fields: dict[str, np.ndarray]
    affine: np.ndarray
    suffix: str = ".nii.gz"

    def write_array(self, values: np.ndarray, path: Path) -> None:
        import nibabel

        image = nibabel.Nifti1Image(values.T.reshape(self.shape), None)
        for field, value in self.header_fields.items():
            image.header[field] = value
        image.to_filename(path)


def read_nifti(path: Path) -> Raster:
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    validate_shape(image.shape)
    values = np.asarray(image.dataobj).squeeze().T
    steps = [float(zoom) for zoom, length in zip(image.header.get_zooms(), image.shape, strict=True) if length > 1]
    mm_per_unit = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    header_fields = {field: np.array(image.header[field]) for field in _GEOMETRY_FIELDS}
    # Without a qform or sform, nibabel centres the image, whereas viewers put its first pixel at the origin.
    has_transform = header_fields["qform_code"] or header_fields["sform_code"]
    affine = image.affine if has_transform else LPS_TO_RAS @ np.diag([*(*image.header.get_zooms(), 1)[:3], 1])
    affine = np.diag([mm_per_unit] * 3 + [1]) @ move_slice_axis_last(affine, image.shape)
    has_nibabel_codes = not header_fields["qform_code"]  # ITK always writes a qform
    return Raster(
        values=structured_to_unstructured(values)[..., :3] if values.dtype.names else values,
        spacing_mm=None if steps == [1, 1] else (steps[1] * mm_per_unit, steps[0] * mm_per_unit),
        orientation=find_orientation(affine, image.shape, accepts_ras=True, prefers_ras=has_nibabel_codes),
        geometry=NiftiGeometry(image.shape, header_fields, affine),
    )
