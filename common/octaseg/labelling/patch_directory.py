"""The directory in which a user annotates patches."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel

from ..core.arrays import Mask
from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.output_directory import validate_output_directory
from ..core.record import Record
from ..core.scan import Scan
from ..core.stored_json import read_json_model, write_json_model
from ..core.targets import get_label_column
from ..io.formats import read_raster
from ..io.headings import COLUMNS, normalise_heading
from ..io.manifest import attach_custom_labels, read_manifests
from ..io.manifest_builder import write_manifest
from ..io.reader import read_label, read_scan
from ..io.record_labels import compute_fingerprint
from ..io.splits import assign_splits
from ..io.table_reader import read_table
from ..io.writer import get_mask_suffix, write_mask
from ..transforms.patches import PATCH_GRID_SIZE
from .selection import Box, get_slices, select_representative_cells, shuffle_stratified

INDEX_FILE, MANIFEST_FILE = "patches.json", "manifest.csv"
PATCH_DIRECTORY, CONTEXT_DIRECTORY, ANNOTATION_DIRECTORY = "to_paint", "context", "painted"
MIN_PATCH_IMAGE_SIZE = 400  # in pixels
MIN_ANNOTATION_CHROMA = 40  # an annotated pixel's channels differ by more than this, out of 255


class Patch(BaseModel):
    scan: str  # the record's output_stem
    fingerprint: str
    box: Box


class PatchIndex(BaseModel):
    manifest: Path
    target: str
    patches: dict[str, Patch]  # by file name


def export_patches(
    manifest: Path, directory: Path, *, target: str, patch_count: int, scan_count: int, seed: int
) -> int:
    """Write patches of unlabelled training scans, each with a context image. Return the number of scans used."""
    if patch_count < 1 or scan_count < 1 or seed < 0:
        raise UserError(f"count and scans must be positive and seed non-negative: {patch_count}, {scan_count}, {seed}")
    validate_output_directory(directory)
    train_records = [record for record in _read_records(manifest, target) if record.split == "train"]
    candidates = shuffle_stratified([record for record in train_records if not _get_label_paths(record)], seed=seed)
    scan_count = min(len(candidates), patch_count, max(scan_count, math.ceil(patch_count / PATCH_GRID_SIZE**2)))
    cells: list[tuple[Record, Scan, Box]] = []
    for scan_index, record in enumerate(candidates[:scan_count]):
        scan = read_scan(record)
        cell_count = math.ceil((patch_count - len(cells)) / (scan_count - scan_index))
        cells += [(record, scan, box) for box in select_representative_cells(scan, cell_count)]
    if len(cells) < patch_count:
        raise UserError(f"count is {patch_count}, but unlabelled training scans give {len(cells)} patches; add scans")
    index = PatchIndex(manifest=manifest.absolute(), target=target, patches={})
    for number, (record, scan, box) in enumerate(cells, 1):
        file_name = f"patch_{number:03d}.png"
        index.patches[file_name] = Patch(scan=record.output_stem, fingerprint=compute_fingerprint(scan), box=box)
        for subdirectory, render in ((PATCH_DIRECTORY, _render_patch), (CONTEXT_DIRECTORY, _render_context)):
            with write_atomically(directory / subdirectory / file_name) as temporary_path:
                render(scan, box).save(temporary_path)
    (directory / ANNOTATION_DIRECTORY).mkdir()
    write_json_model(index, directory / INDEX_FILE)
    return scan_count


def collect_patches(directory: Path) -> tuple[int, int]:
    """Convert the annotations to labels, label masks and a manifest. Return the annotated and exported patch counts."""
    if not (directory / INDEX_FILE).is_file():
        raise UserError(f"{directory} has no {INDEX_FILE}; pass the output_dir of `octaseg patches export`")
    index = read_json_model(directory / INDEX_FILE, PatchIndex)
    boxes_by_scan: dict[tuple[str, str], dict[Path, Box]] = defaultdict(dict)
    for path in sorted((directory / ANNOTATION_DIRECTORY).glob("[!.]*.[pP][nN][gG]")):
        if (patch := index.patches.get(f"{path.stem}.png")) is None:
            raise UserError(f"{path} does not match the file name of any exported patch; rename it")
        boxes_by_scan[patch.scan, patch.fingerprint][path] = patch.box
    if not boxes_by_scan:
        raise UserError(f"{directory / ANNOTATION_DIRECTORY} has no PNG file; save the annotated patches there")
    records = {record.output_stem: record for record in _read_records(index.manifest, index.target)}
    rows = _read_manifest_rows(index, records)
    for (stem, fingerprint), boxes in boxes_by_scan.items():
        record = records.get(stem)
        if record is None or _get_label_paths(record) or compute_fingerprint(scan := read_scan(record)) != fingerprint:
            raise UserError(f"{stem} has changed in {index.manifest} since its patches were exported; restore it")
        label, label_mask = np.zeros((2, *scan.pixels.shape), bool)
        for path, box in boxes.items():
            label[get_slices(box)], label_mask[get_slices(box)] = _read_annotation(path, scan, box), True
        for column, mask in ((get_label_column(index.target), label), ("label_mask", label_mask)):
            rows[stem][column] = mask_path = directory / column / f"{stem}{get_mask_suffix(scan)}"
            write_mask(mask, mask_path, like=scan)
    write_manifest(list(rows.values()), directory / MANIFEST_FILE)
    return sum(map(len, boxes_by_scan.values())), len(index.patches)


def _read_records(manifest: Path, target: str) -> list[Record]:
    """The records, with the splits that training will assign. Raises if `target` is not a valid name."""
    return assign_splits(attach_custom_labels(read_manifests(manifest), [target]), seed=0)


def _get_label_paths(record: Record) -> dict[str, Path]:
    """By column. A `*_label` cell in `record.extra` is the label of another custom target if it names a file."""
    paths = {column: Path(record.manifest).parent / cell for column, cell in record.extra.items()}
    paths = {column: path for column, path in paths.items() if column.endswith("_label") and path.is_file()}
    return paths | {get_label_column(target): path for target, path in record.labels.items()}


def _read_manifest_rows(index: PatchIndex, records: dict[str, Record]) -> dict[str, dict[str, object]]:
    """The source manifest's cells by output stem, with canonical headings, assigned splits and absolute paths."""
    columns = {normalise_heading(column): column for column in (*COLUMNS, get_label_column(index.target))}
    rows: dict[str, dict[str, object]] = {}
    for (_, cells), (stem, record) in zip(read_table(index.manifest), records.items(), strict=True):
        rows[stem] = {columns.get(normalise_heading(heading), heading): cell for heading, cell in cells.items()}
        rows[stem] |= {"image": record.image, "label_mask": record.label_mask, "split": record.split}
        rows[stem] |= _get_label_paths(record)
    return rows


def _read_annotation(path: Path, scan: Scan, box: Box) -> Mask:
    """Accepts colour strokes on the exported patch, the unmodified patch (an empty label), or a binary mask."""
    height, width = scan.pixels[get_slices(box)].shape
    exported = np.array(_render_patch(scan, box))[..., 0]
    try:
        raster = read_raster(path)
        values = raster.values
        if values.shape[:2] != exported.shape:
            raise UserError(f"expected shape {exported.shape}, got {values.shape[:2]}; do not crop or resize the patch")
        if np.array_equal(values if values.ndim == 2 else values.max(2), exported):
            return np.zeros((height, width), bool)
        if raster.opacity is None and values.ndim == 3 and (mask := np.ptp(values, 2) > MIN_ANNOTATION_CHROMA).any():
            zoom = _compute_zoom(box)
            return mask.reshape(height, zoom, width, zoom).mean((1, 3)) >= 0.5
        return read_label(path, (height, width), is_region=True)  # a patch may lie inside the target
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _compute_zoom(box: Box) -> int:
    return math.ceil(MIN_PATCH_IMAGE_SIZE / (box[1] - box[0]))


def _render_patch(scan: Scan, box: Box, zoom: int | None = None) -> Image.Image:
    zoom = zoom or _compute_zoom(box)
    image = Image.fromarray(np.rint(scan.pixels[get_slices(box)] * 255).astype(np.uint8))
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC).convert("RGB")


def _render_context(scan: Scan, box: Box) -> Image.Image:
    """The outlined patch with a margin of one patch height."""
    top, bottom, left, right = box
    margin, zoom = bottom - top, _compute_zoom(box)
    x, y = max(0, left - margin), max(0, top - margin)
    image = _render_patch(scan, (y, bottom + margin, x, right + margin), zoom)
    corners = [zoom * offset for offset in (left - x, top - y, right - x, bottom - y)]
    ImageDraw.Draw(image).rectangle(corners, outline="yellow", width=2)
    return image
