import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from octaseg.core.orientation import Orientation, orient_array, restore_pixel_order
from octaseg.io.reader import build_scan_from_array, read_label, read_scan
from octaseg.io.writer import get_mask_suffix, write_mask, write_probability

DETERMINISTIC = settings(derandomize=True, deadline=None, max_examples=20, database=None)
SHAPES = st.tuples(st.integers(17, 60), st.integers(17, 60))
SPACINGS = st.tuples(st.floats(0.03, 0.08), st.floats(0.03, 0.08))
SLICE_AXES = st.sampled_from([None, 0, 1, 2])


def round_trip_mask(path):
    scan = read_scan(path)
    mask, mask_path = scan.pixels > 0.4, path.with_name(f"é mask{get_mask_suffix(scan)}")
    write_mask(mask, mask_path, like=scan)
    assert np.array_equal(read_label(mask_path, mask.shape, orientation=scan.orientation, is_region=True), mask)
    return scan, restore_pixel_order(mask, scan.orientation), mask_path


def insert_axis(values, axis):
    return values if axis is None else np.expand_dims(values, axis)


@DETERMINISTIC
@given(shape=SHAPES, orientation=st.integers(1, 8), suffix=st.sampled_from([".png", ".jpg", ".tif"]))
def test_bitmap_mask_is_upright_png_without_metadata(shape, orientation, suffix, make_angiogram, tmp_path_factory):
    path = tmp_path_factory.mktemp("bitmap") / f"a{suffix}"
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010E: "Roe Jane"})
    Image.fromarray(make_angiogram(shape)).save(path, exif=exif)
    _, mask, mask_path = round_trip_mask(path)
    assert mask.shape == (shape[::-1] if orientation > 4 else shape)
    with Image.open(mask_path) as image:
        assert (image.format, image.mode, image.info) == ("PNG", "L", {})
        assert np.array_equal(image, mask * 255)


@DETERMINISTIC
@given(
    shape=SHAPES,
    spacing=SPACINGS,
    axis=SLICE_AXES,
    rotation_seed=st.integers(0, 99),
    handedness=st.sampled_from([1, -1]),
)
def test_nifti_mask_preserves_geometry(
    shape, spacing, axis, rotation_seed, handedness, make_angiogram, tmp_path_factory
):
    path, grey = tmp_path_factory.mktemp("nifti") / "a.nii", make_angiogram(shape)
    zooms = np.insert(spacing[::-1], 2 if axis is None else axis, 0.5)
    affine = nibabel.affines.from_matvec(
        Rotation.random(random_state=rotation_seed).as_matrix() * zooms * handedness, [1, -2, 3]
    )
    source = nibabel.Nifti1Image(insert_axis(grey.T, axis), affine)
    source.header["descrip"] = "Roe Jane"
    source.set_qform(affine, code=1)
    nibabel.save(source, path)
    scan, mask, mask_path = round_trip_mask(path)
    assert np.array_equal(scan.pixels, build_scan_from_array(orient_array(grey, scan.orientation)).pixels)
    assert scan.spacing_mm == pytest.approx(spacing[::-1] if scan.orientation & Orientation.TRANSPOSE else spacing)
    source_image, mask_image = nibabel.load(path), nibabel.load(mask_path)
    assert np.array_equal(mask_image.dataobj, insert_axis(mask.T, axis))
    assert np.array_equal(mask_image.affine, source_image.affine) and np.array_equal(
        mask_image.get_qform(), source_image.get_qform()
    )
    assert b"Roe" not in mask_image.header.binaryblock


@DETERMINISTIC
@given(shape=SHAPES, spacing=SPACINGS, axis=SLICE_AXES, suffix=st.sampled_from([".nrrd", ".mha"]))
def test_nrrd_and_mha_masks_preserve_geometry(shape, spacing, axis, suffix, make_angiogram, tmp_path_factory):
    import itk

    path, grey = tmp_path_factory.mktemp("itk") / f"a{suffix}", make_angiogram(shape)
    source = itk.image_from_array(insert_axis(grey, axis))
    source.SetSpacing((spacing if axis is None else np.insert(spacing, axis, 0.5).tolist())[::-1])
    source.SetOrigin([1.5, -2, 3][: source.ndim])
    source.SetDirection(np.roll(np.diag([1.0, -1, 1][: source.ndim]), 1, axis=0))
    source["patient"] = "Roe Jane"
    itk.imwrite(source, str(path))
    scan, mask, mask_path = round_trip_mask(path)
    assert np.array_equal(scan.pixels, build_scan_from_array(orient_array(grey, scan.orientation)).pixels)
    assert scan.spacing_mm == pytest.approx(spacing[::-1] if scan.orientation & Orientation.TRANSPOSE else spacing)
    mask_image = itk.imread(str(mask_path))
    assert np.array_equal(itk.array_from_image(mask_image), insert_axis(mask, axis))
    assert all(np.allclose(mask_image[key], source[key]) for key in ("spacing", "origin", "direction"))
    assert mask_path.suffix == suffix and b"Roe" not in mask_path.read_bytes()


def test_probabilities_preserve_precision(make_angiogram, tmp_path):
    nibabel.save(nibabel.Nifti1Image(make_angiogram().T, np.eye(4)), tmp_path / "a.nii")
    probability = np.random.default_rng(0).random(make_angiogram().shape, np.float32)
    write_probability(probability, tmp_path / "p.nii.gz", like=read_scan(tmp_path / "a.nii"))
    assert np.array_equal(nibabel.load(tmp_path / "p.nii.gz").get_fdata().T, probability)
    write_probability(probability, tmp_path / "p.png", like=build_scan_from_array(make_angiogram()))
    assert np.allclose(np.asarray(Image.open(tmp_path / "p.png")) / 65535, probability, atol=1e-5)


def test_failed_write_raises_os_error(make_angiogram, tmp_path):
    import itk

    itk.imwrite(itk.image_from_array(make_angiogram()), str(tmp_path / "a.mha"))
    with pytest.raises(FileNotFoundError):
        read_scan(tmp_path / "a.mha").geometry.write_array(make_angiogram(), tmp_path / "missing" / "b.mha")


def test_shape_mismatch_writes_nothing(make_angiogram, tmp_path):
    with pytest.raises(ValueError, match="shape"):
        write_mask(make_angiogram().T > 99, tmp_path / "m.png", like=build_scan_from_array(make_angiogram()))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("compression", [False, True])
@pytest.mark.parametrize(("dtype", "is_rgb"), [(np.int16, False), (np.float32, False), (np.uint8, True)])
def test_itk_sample_types_are_read_and_output_is_reproducible(
    suffix, compression, dtype, is_rgb, make_angiogram, tmp_path
):
    import itk

    grey = make_angiogram()
    values = (np.dstack([grey] * 3) if is_rgb else grey).astype(dtype)
    itk.imwrite(itk.image_from_array(values, is_vector=is_rgb), str(tmp_path / f"a{suffix}"), compression=compression)
    scan = read_scan(tmp_path / f"a{suffix}")
    assert np.array_equal(scan.pixels, build_scan_from_array(grey).pixels)
    write_probability(scan.pixels, tmp_path / f"p{suffix}", like=scan)
    assert np.array_equal(itk.array_from_image(itk.imread(str(tmp_path / f"p{suffix}"))), scan.pixels)
    assert b"GMT" not in (tmp_path / f"p{suffix}").read_bytes()


def test_nrrd_in_ras_space_has_same_affine_as_in_itk(make_angiogram, tmp_path):
    import itk
    import nrrd

    header = {"space": "RAS", "space directions": np.diag([0.02, -0.03, 1]), "space origin": np.array([1.0, 2, 3])}
    nrrd.write(str(tmp_path / "a.nrrd"), make_angiogram().T[..., None], header)
    source, mask_image = (
        itk.imread(str(path)) for path in (tmp_path / "a.nrrd", round_trip_mask(tmp_path / "a.nrrd")[2])
    )
    assert all(np.allclose(mask_image[key], source[key]) for key in ("spacing", "origin", "direction"))
