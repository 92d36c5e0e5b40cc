"""A simulated cohort on disk: scans, labels and their manifest."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.output_directory import is_system_file, validate_output_directory
from ..core.targets import get_label_column
from .eye import simulate_eye
from .scanner import SCANNERS, scan_eye

MANIFEST_FILE = "manifest.csv"
INVENTORY_FILE = ".simulated"  # lists the generated files, which are the only ones that a later run may replace
STUDY_SCANNER = "crisp"
LOSS_PER_VISIT = 0.08  # as a fraction of the capillary length


@dataclass(frozen=True, kw_only=True)
class _EyePlan:
    seed: int
    laterality: str | None  # None accepts the one that `seed` gives
    patient_index: int
    capillary_losses: list[float]  # at each visit
    scanners: list[str]  # of each repeat
    cells: dict[str, object]  # additional columns of the manifest


def write_cohort(
    folder: Path | str,
    *,
    eyes: int = 12,
    repeats: int = 3,
    size: int = 304,
    fov_mm: float = 3.0,
    seed: int = 0,
    modality: str = "octa",
    groups: bool = False,
    visits: int = 1,
) -> Path:
    """Write a cohort and return its manifest. A previous cohort is replaced; any other file in `folder` is an error.

    With `groups`, each patient has two eyes and is a control or has disease. With `groups` or several `visits`, there
    is one scanner. Capillary loss grows from visit to visit in the eyes that have any.
    """
    if min(eyes, repeats, visits) < 1 or seed < 0:
        counts = f"{eyes}, {repeats}, {visits} and {seed}"
        raise UserError(f"eyes, repeats and visits must be at least 1 and seed at least 0, not {counts}")
    directory = Path(folder)
    stale_paths = _find_previous_cohort(directory)
    patient_count, rows = math.ceil(eyes / 2) if groups else eyes, []
    for eye_index in range(eyes):
        rng = np.random.default_rng([seed, eye_index])
        plan = _plan_eye(rng, eye_index, seed=seed, repeats=repeats, groups=groups, visits=visits)
        eye_id = f"eye{eye_index + 1:03d}"
        for visit_index, capillary_loss in enumerate(plan.capillary_losses):
            eye = simulate_eye(plan.seed, fov_mm=fov_mm, capillary_loss=capillary_loss)
            is_mirrored = plan.laterality not in (None, eye.laterality)
            for repeat_index, scanner in enumerate(plan.scanners):
                scan_seed, is_moved = int(rng.integers(2**32)), visit_index + repeat_index > 0
                scan = scan_eye(eye, scanner=scanner, seed=scan_seed, size=size, move=is_moved, modality=modality)
                while stale_paths:  # deferred until the first scan has validated the settings
                    stale_paths.pop().unlink()
                file_name = f"{eye_id}{f'_visit{visit_index + 1}' if visits > 1 else ''}_{repeat_index + 1}.png"
                view = np.s_[:, :: -1 if is_mirrored else 1]
                label_cells = {
                    get_label_column(target): _write_image(mask[view], directory, f"labels/{target}/{file_name}")
                    for target, mask in scan.labels.items()
                }
                rows.append(
                    {
                        "image": _write_image(scan.pixels[view], directory, f"scans/{file_name}"),
                        "patient_id": f"patient{plan.patient_index + 1:03d}",
                        "eye_id": eye_id,
                        **({"visit": visit_index + 1} if visits > 1 else {}),
                        "split": _get_split(plan.patient_index, patient_count),
                        "scanner": scanner,
                        "fov_mm": fov_mm,
                        "laterality": plan.laterality or eye.laterality,
                        **label_cells,
                        "capillary_loss": capillary_loss,
                        **plan.cells,
                    }
                )
    manifest = _add_to_inventory(directory, MANIFEST_FILE)
    with write_atomically(manifest) as temporary_path, temporary_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return manifest


def _plan_eye(
    rng: np.random.Generator, eye_index: int, *, seed: int, repeats: int, groups: bool, visits: int
) -> _EyePlan:
    patient_index, cells = eye_index // 2 if groups else eye_index, dict[str, object]()
    if groups:
        patient_rng, has_disease = np.random.default_rng([seed, patient_index, 1]), patient_index % 2 == 1
        cells["group"] = "disease" if has_disease else "control"
        cells |= {"age": int(patient_rng.integers(45, 80)), "sex": str(patient_rng.choice(["F", "M"]))}
        loss = patient_rng.uniform(0.08, 0.2) + rng.uniform(-0.03, 0.03) if has_disease else 0.0
    else:
        loss = rng.uniform(0.08, 0.35) if eye_index % 3 == 1 else 0.0
    cycled_scanners = [list(SCANNERS)[(eye_index + index) % len(SCANNERS)] for index in range(repeats)]
    return _EyePlan(
        seed=int(rng.integers(2**32)),
        laterality=("OD", "OS")[eye_index % 2] if groups else None,
        patient_index=patient_index,
        capillary_losses=[loss and round(min(loss + LOSS_PER_VISIT * index, 1), 2) for index in range(visits)],
        scanners=[STUDY_SCANNER] * repeats if groups or visits > 1 else cycled_scanners,
        cells=cells,
    )


def _get_split(index: int, patient_count: int) -> str:
    held_out = max(1, round(patient_count / 6)) if patient_count >= 3 else 0
    return "train" if index < patient_count - 2 * held_out else "val" if index < patient_count - held_out else "test"


def _find_previous_cohort(directory: Path) -> list[Path]:
    """The files in `directory`, with the inventory before those it lists. Raises if one is not in the inventory."""
    inventory = directory / INVENTORY_FILE
    generated = {INVENTORY_FILE, *inventory.read_text(encoding="utf-8").splitlines()} if inventory.exists() else set()
    paths = [path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir()]
    names = sorted(path.relative_to(directory).as_posix() for path in paths if not is_system_file(path))
    unmanaged_names = [name for name in names if name.replace(".partial.", "") not in generated]
    validate_output_directory(directory, output_names=unmanaged_names)
    return [directory / name for name in names if name not in unmanaged_names]


def _add_to_inventory(directory: Path, relative_path: str) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / INVENTORY_FILE).open("a", encoding="utf-8") as inventory:
        print(relative_path, file=inventory)
    return directory / relative_path


def _write_image(pixels: np.ndarray, directory: Path, relative_path: str) -> str:
    with write_atomically(_add_to_inventory(directory, relative_path)) as temporary_path:
        Image.fromarray(np.rint(pixels * 255).astype(np.uint8)).save(temporary_path)
    return relative_path
