"""Manifest rows for public data sets in their published directory layouts. File cells are `Path` objects."""

from collections.abc import Iterable
from pathlib import Path

from ..core.errors import UserError
from ..core.targets import FAZ, LARGE_VESSEL, VESSEL, get_label_column
from .formats import SUFFIXES

Row = dict[str, object]

_OCTA500_LABEL_DIRECTORIES = {LARGE_VESSEL: "GT_LargeVessel", FAZ: "GT_FAZ", VESSEL: "GT_Capillary"}
# By field size in mm: the first scan number of the training, validation and test splits, and the exclusive end.
_OCTA500_SPLIT_BOUNDS = {3: (10301, 10441, 10451, 10501), 6: (10001, 10181, 10201, 10301)}


def list_octa500(directory: Path, *, fov_mm: int) -> list[Row]:
    """The ILM-to-OPL projections of one field size, with the published split."""
    images = _index_by_stem(_find_directories(directory, "OCTA(ILM_OPL)"))
    labels = {
        get_label_column(target): _index_by_stem(_find_directories(directory, name))
        for target, name in _OCTA500_LABEL_DIRECTORIES.items()
    }
    train_start, validation_start, test_start, end = _OCTA500_SPLIT_BOUNDS[fov_mm]
    rows = [
        {
            "image": images[str(number)],
            "patient_id": f"octa500-{10333 if number == 10388 else number}",  # these two are duplicates
            "split": "train" if number < validation_start else "val" if number < test_start else "test",
            "scanner": "optovue",
            "fov_mm": fov_mm,
        }
        | {column: files[str(number)] for column, files in labels.items() if str(number) in files}
        for number in range(train_start, end)
        if str(number) in images
    ]
    if not any(row.keys() & labels.keys() for row in rows):
        raise UserError(
            f"{directory} has no labelled {fov_mm} mm scan of OCTA-500: "
            "expected the directory OCTA(ILM_OPL) and one such as GT_LargeVessel, at any depth"
        )
    return rows


def list_rose1(directory: Path) -> list[Row]:
    """The superficial plexus: `SVC/train` and `SVC/test`, each with `img` and `gt`. There is no validation split."""
    rows = []
    for split in ("train", "test"):
        parents = [path / split for path in _find_directories(directory, "SVC")]
        images, labels = (_index_by_stem(parent / name for parent in parents) for name in ("img", "gt"))
        rows += _pair_with_labels(images, labels, VESSEL, split=split, scanner="optovue", fov_mm=3)
    if not rows:
        raise UserError(f"{directory} has no scan of ROSE-1: expected the directory SVC/train/img, at any depth")
    return rows


def list_octagon(directory: Path, label_directory: Path) -> list[Row]:
    """Superficial 3 mm scans and FAZ masks with the same stems, all in the test split."""
    if not (images := _index_by_stem([directory])):
        raise UserError(f"{directory} has no scans; specify the directory of OCTAGON's superficial 3x3 images")
    return _pair_with_labels(images, _index_by_stem([label_directory]), FAZ, split="test", scanner="topcon", fov_mm=3)


def _find_directories(root: Path, name: str) -> list[Path]:
    return [path for path in (root, *root.glob("**/*/")) if path.name == name]


def _index_by_stem(directories: Iterable[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(path for directory in directories for path in directory.glob("[!.]*")):
        if path.name.lower().endswith(SUFFIXES) and files.setdefault(path.stem, path) != path:
            raise UserError(f"{files[path.stem]} and {path} have the same stem; keep one of them")
    return files


def _pair_with_labels(images: dict[str, Path], labels: dict[str, Path], target: str, **cells: object) -> list[Row]:
    if unlabelled_paths := [path for stem, path in images.items() if stem not in labels]:
        raise UserError(f"{unlabelled_paths[0]} has no label with the same stem")
    return [{"image": path, get_label_column(target): labels[stem], **cells} for stem, path in images.items()]
