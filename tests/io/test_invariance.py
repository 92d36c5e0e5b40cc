"""One scan in every format, bit depth, offset, palette and orientation, through `octaseg analyze`."""

import csv
import itertools
import re

import matplotlib
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from PIL import Image

from octaseg.cli import main
from octaseg.simulation import scan_eye, simulate_eye

SIZE, FOV_MM = 304, 3
SPACING_MM = FOV_MM / SIZE
# dtype, gain and offset of the stored values.
SAMPLE_TYPES = [("u1", 1, 0), ("u2", 257, 0), ("u2", 16, 0), ("u2", 4, 20000), ("i2", 4, -1024), ("i1", 1, -128)]
SAMPLE_TYPES += [("f4", 1 / 255, 0), ("f4", 1 / 255, 3), ("f2", 1, 0), ("f8", 0.01, -5)]
DTYPES_BY_SUFFIX = {
    ".png": ("u1", "u2"),
    ".tif": ("u1", "u2", "i1", "i2", "f2", "f4", "f8"),
    ".dcm": ("u1", "u2", "i1", "i2"),
    **dict.fromkeys((".nii.gz", ".nrrd", ".mha"), ("u1", "u2", "i1", "i2", "f4", "f8")),
}
LAYOUTS = list(itertools.product((False, True), repeat=3))  # flip rows, flip columns, then transpose
EXIF_ORIENTATIONS = dict(zip(LAYOUTS, (1, 5, 2, 6, 4, 8, 3, 7), strict=True))


def write_variant(path, values, layout, write_dicom):
    flip_rows, flip_columns, transpose = layout
    values = np.flip(values, [axis for axis in (0, 1) if layout[axis]])
    values = np.ascontiguousarray(values.swapaxes(0, 1) if transpose else values)
    order = slice(None, None, -1 if transpose else 1)
    direction = np.diag([-1.0 if flip_columns else 1, -1 if flip_rows else 1])[:, order]
    origin = np.array([flip_columns, flip_rows]) * (SIZE - 1) * SPACING_MM
    if path.suffix == ".png":
        exif = Image.Exif()
        exif[0x0112] = EXIF_ORIENTATIONS[layout]
        Image.fromarray(values).save(path, exif=exif)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, compression="zstd", extratags=[(0x0112, "H", 1, EXIF_ORIENTATIONS[layout])])
    elif path.suffix == ".dcm":
        write_dicom(path, values, PatientOrientation=["LR"[flip_columns], "FH"[flip_rows]][order])
    elif path.suffix == ".nrrd":
        header = {"space dimension": 2, "space directions": direction.T * SPACING_MM, "space origin": origin}
        nrrd.write(str(path), values.T, header)
    elif path.suffix == ".mha":
        import itk

        image = itk.image_from_array(values.astype("i2") if values.dtype == "i1" else values)
        image.SetDirection(np.ascontiguousarray(direction))
        image.SetSpacing([SPACING_MM] * 2)
        image.SetOrigin(origin.tolist())
        itk.imwrite(image, str(path))
    else:
        affine = np.eye(4)
        affine[:2, :2], affine[:2, 3] = direction * SPACING_MM, origin
        nibabel.Nifti1Image(values.T, affine).to_filename(path)


def test_measurements_are_invariant_to_storage(write_dicom, tmp_path):
    pixels = scan_eye(simulate_eye(5, fov_mm=FOV_MM), scanner="grainy", seed=0, size=SIZE).pixels
    grey = np.rint((pixels - pixels.min()) / np.ptp(pixels) * 255).astype(np.uint8)
    rng, names = np.random.default_rng(0), ["a.png", "a.bmp", "a.gif", "a.pgm", "a.webp", "a.jp2"]
    for name in names:
        Image.fromarray(grey).save(tmp_path / name, lossless=True)
    for suffix, dtypes in DTYPES_BY_SUFFIX.items():
        variants = [
            (grey * float(gain) + offset).astype(dtype) for dtype, gain, offset in SAMPLE_TYPES if dtype in dtypes
        ]
        if suffix in (".png", ".tif", ".dcm"):
            variants += [np.dstack([grey] * 3), grey[..., None] * np.uint8([1, 0, 0])]
            variants += [matplotlib.colormaps[name](grey, bytes=True)[..., :3] for name in ("hot", "turbo")]
        layout_indices = rng.permutation(max(len(variants), len(LAYOUTS))) % len(LAYOUTS)
        for values, layout_index in zip(itertools.cycle(variants), layout_indices):
            names.append(f"{len(names)}{suffix}")
            write_variant(tmp_path / names[-1], values, LAYOUTS[layout_index], write_dicom)
    manifest = tmp_path / "scans.csv"
    manifest.write_text("image,fov_mm,laterality\n" + "".join(f"{name},{FOV_MM},OD\n" for name in names))

    assert main(["analyze", "--manifest", str(manifest), "--output_dir", str(tmp_path / "results")]) == 0
    with (tmp_path / "results/results.csv").open(encoding="utf-8-sig") as file:
        reference, *rows = csv.DictReader(file)
    columns = [column for column, cell in reference.items() if re.fullmatch(r"\d+\.\d+", cell)]
    sector_columns = [column for column in columns if column.startswith("vessel_area_density_") and "inner" in column]
    assert len({reference[column] for column in sector_columns}) >= 4 and len(rows) == len(names) - 1
    for row in rows:
        assert row["status"] == reference["status"], row["message"]
        for column in columns:
            assert float(row[column]) == pytest.approx(float(reference[column]), rel=0.005), (row["image"], column)
