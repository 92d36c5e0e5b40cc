import itertools

import nibabel
import numpy as np
import pytest
from PIL import Image

from octaseg.api import load_model
from octaseg.core.orientation import orient_array, orient_point
from octaseg.core.record import Record, parse_fov
from octaseg.io.manifest_builder import build_manifest_row
from octaseg.io.reader import build_scan_from_array, read_label, read_scan
from octaseg.io.writer import write_mask

# nibabel's orientation arrays: the new axis and the direction of each of the first two axes.
REORIENTATIONS = [
    np.array([[first_axis, first_sign], [1 - first_axis, second_sign], [2, 1]])
    for first_axis, first_sign, second_sign in itertools.product((0, 1), (1, -1), (1, -1))
]
UPRIGHT_AFFINES = {
    "nibabel": np.diag([0.02, 0.03, 1, 1]),
    "ITK": np.diag([-0.02, -0.03, 1, 1]),
    "LPS with origin": nibabel.affines.from_matvec(np.diag([-0.02, -0.03, 1]), [5, -7, 2]),
    "coronal": np.array([[-0.02, 0, 0, 0], [0, 0, 1, 0], [0, -0.03, 0, 0], [0, 0, 0, 1]]),
}
DICOM_LAYOUTS = {
    "LF": lambda grey: grey,
    "RF": np.fliplr,
    "LH": np.flipud,
    "RH": np.flip,
    "FL": np.transpose,
    "FR": np.rot90,
    "HL": lambda grey: np.rot90(grey, -1),
    "HR": lambda grey: np.flip(grey).T,
}


@pytest.mark.parametrize("directions", DICOM_LAYOUTS)
def test_patient_orientation_gives_standard_view_and_source_order_mask(
    directions, make_angiogram, write_dicom, tmp_path
):
    grey, to_layout = make_angiogram(), DICOM_LAYOUTS[directions]
    spacing = [0.02, 0.03] if directions[0] in "LR" else [0.03, 0.02]
    tags = {
        "PatientOrientation": list(directions),
        "ImageOrientationPatient": [-1, 0, 0, 0, 0, 1],
        "PixelSpacing": spacing,
    }
    scan = read_scan(write_dicom(tmp_path / "a.dcm", np.ascontiguousarray(to_layout(grey)), **tags))
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels) and scan.spacing_mm == (0.02, 0.03)
    write_mask(grey > 120, tmp_path / "mask.png", like=scan)
    assert np.array_equal(np.asarray(Image.open(tmp_path / "mask.png")) > 0, to_layout(grey) > 120)
    assert np.array_equal(read_label(tmp_path / "mask.png", grey.shape, orientation=scan.orientation), grey > 120)


def test_fov_mm_describes_the_axes_of_a_transposed_file(make_angiogram, write_dicom, tmp_path):
    grey = make_angiogram()
    height_mm, width_mm = grey.shape[0] * 0.02, grey.shape[1] * 0.03
    path = write_dicom(tmp_path / "a.dcm", grey, PatientOrientation=["F", "L"], PixelSpacing=[0.02, 0.03])
    row = build_manifest_row(Record(image=path, name="a.dcm", output_stem="")).cells
    for fov_mm in (width_mm, f"{width_mm}x{height_mm}", row["fov_mm"]):
        scan = read_scan(Record(image=path, name="a.dcm", output_stem="", fov_mm=parse_fov(fov_mm)))
        assert scan.spacing_mm == pytest.approx((0.03, 0.02))


@pytest.mark.parametrize("affine_name", UPRIGHT_AFFINES)
def test_reoriented_nifti_gives_standard_view(affine_name, make_angiogram, tmp_path):
    grey = make_angiogram()
    upright = nibabel.Nifti1Image(grey.T[..., None], UPRIGHT_AFFINES[affine_name])
    for reorientation in REORIENTATIONS:
        upright.as_reoriented(reorientation).to_filename(tmp_path / "a.nii")
        scan = read_scan(tmp_path / "a.nii")
        assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels)
        assert scan.spacing_mm == pytest.approx((0.03, 0.02))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("origin", [(0, 0), (5, -7)])
def test_image_flipped_and_permuted_by_itk_gives_standard_view(suffix, origin, make_angiogram, tmp_path):
    import itk

    grey = make_angiogram()
    for transpose, flip_x, flip_y in itertools.product((False, True), repeat=3):
        values = grey[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
        direction, order = np.diag([-1.0 if flip_x else 1, -1 if flip_y else 1]), [1, 0] if transpose else [0, 1]
        image = itk.image_from_array(np.ascontiguousarray(values.T if transpose else values))
        image.SetSpacing(np.array([0.02, 0.03])[order].tolist())
        image.SetOrigin([origin[0] + flip_x * 79 * 0.02, origin[1] + flip_y * 63 * 0.03])
        image.SetDirection(np.ascontiguousarray(direction[:, order]))
        itk.imwrite(image, str(tmp_path / f"a{suffix}"))
        assert np.array_equal(read_scan(tmp_path / f"a{suffix}").pixels, build_scan_from_array(grey).pixels)


def test_negated_nifti_axis_is_flipped(make_angiogram, tmp_path):
    grey = make_angiogram()
    nibabel.Nifti1Image(grey.T[::-1], np.diag([-0.02, 0.02, 1, 1])).to_filename(tmp_path / "a.nii")
    assert np.array_equal(read_scan(tmp_path / "a.nii").pixels, build_scan_from_array(grey).pixels)


def test_mask_is_aligned_after_editor_reorients_or_drops_geometry(make_angiogram, tmp_path):
    grey, path = make_angiogram(), tmp_path / "mask.nii.gz"
    source = nibabel.Nifti1Image(grey.T[..., None], UPRIGHT_AFFINES["nibabel"]).as_reoriented(REORIENTATIONS[5])
    source.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    write_mask(grey > 120, path, like=scan)
    written = nibabel.Nifti1Image(np.asarray(nibabel.load(path).dataobj), nibabel.load(path).affine)
    assert np.array_equal(written.dataobj, source.dataobj > 120) and np.allclose(written.affine, source.affine)
    for edited in *map(written.as_reoriented, REORIENTATIONS), nibabel.Nifti1Image(written.dataobj, np.eye(4)):
        edited.to_filename(path)
        assert np.array_equal(read_label(path, grey.shape, orientation=scan.orientation), grey > 120)


@pytest.mark.parametrize("orientation", range(8))
def test_point_follows_its_pixel(orientation):
    values = np.arange(35).reshape(5, 7)
    oriented = orient_array(values, orientation)
    assert oriented[orient_point((1, 2), oriented.shape, orientation)] == values[1, 2]


def test_monai_label_map_has_source_pixel_order(make_angiogram, tmp_path):
    from octaseg.transforms.dictionary import LabelMapd, ReadScand

    grey = make_angiogram()
    source = nibabel.Nifti1Image(grey.T[..., None], UPRIGHT_AFFINES["ITK"]).as_reoriented(REORIENTATIONS[5])
    source.to_filename(tmp_path / "a.nii")
    data = ReadScand("image")({"image": tmp_path / "a.nii"})
    label_map = LabelMapd("pred")(data | {"masks": {"vessel": grey > 120}})["pred"]
    assert np.array_equal(label_map[0], source.dataobj > 120)
    assert data["image"].meta["spatial_shape"] == source.shape
    assert np.allclose(data["image"].meta["original_affine"], source.affine)


def test_api_returns_masks_in_source_pixel_order(make_angiogram, write_dicom, tmp_path):
    grey, model = make_angiogram(), load_model()
    path = write_dicom(tmp_path / "a.dcm", np.rot90(grey).copy(), PatientOrientation=["F", "R"])
    expected = np.rot90(model.segment(grey, fov_mm=0.8)["vessel"])
    assert expected.any() and np.array_equal(model.segment(path, fov_mm=0.64)["vessel"], expected)
