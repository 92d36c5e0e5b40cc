"""The output of `octaseg register`: a table of pairs, and an overlay figure for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from tqdm import tqdm

from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.output_directory import validate_output_directory
from ..core.record import Record
from ..core.repeats import group_repeats
from ..io.reader import read_scan
from ..io.table_writer import write_table
from .fields import resize_array
from .pairs import MAX_PARTNERS, MIN_CORRELATION, Pair, read_repeat_scan, register_repeats, validate_pair_settings

TABLE_FILE = "pairs.csv"
FIGURE_DIRECTORY = "pictures"
CACHE_DIRECTORY = "registration-cache"  # also the marker of a previous run
COLUMNS = ("eye_id", "fixed", "moving", "status", "correlation", "overlap", "picture", "message")
PANEL_GAP, CAPTION_HEIGHT = 6, 20  # in pixels


def write_registration_report(
    records: Sequence[Record],
    directory: Path,
    *,
    min_correlation: float = MIN_CORRELATION,
    max_partners: int = MAX_PARTNERS,
) -> tuple[str, int]:
    """Return the summary line and the number of unusable scans, each of which has a `failed` row."""
    validate_pair_settings(min_correlation, max_partners)
    repeat_records = [record for group in group_repeats(records) for record in group]
    if not repeat_records:
        raise UserError("the manifest has no repeats: rows with the same eye_id, visit, slab and fov_mm")
    validate_output_directory(directory, marker=CACHE_DIRECTORY, output_names=(TABLE_FILE, FIGURE_DIRECTORY))
    (directory / CACHE_DIRECTORY).mkdir(parents=True, exist_ok=True)
    valid_records, failures = [], []
    for record in repeat_records:
        try:
            read_repeat_scan(record)
            valid_records.append(record)
        except UserError as error:
            failures.append({"eye_id": record.eye_id, "fixed": record.name, "status": "failed", "message": str(error)})
    result = register_repeats(
        valid_records, cache_dir=directory / CACHE_DIRECTORY, min_correlation=min_correlation, max_partners=max_partners
    )
    for stale_path in [directory / TABLE_FILE, *(directory / FIGURE_DIRECTORY).glob("pair-*.png")]:
        stale_path.unlink(missing_ok=True)
    pair_statuses = [(pair, "kept") for pair in result.pairs] + [(pair, "dropped") for pair in result.dropped]
    rows = []
    for number, (pair, status) in enumerate(tqdm(pair_statuses, desc="Rendering", unit="pair", disable=None), 1):
        figure_path = f"{FIGURE_DIRECTORY}/pair-{number:04}-{status}.png"
        with write_atomically(directory / figure_path) as temporary_path:
            _render_figure(pair).save(temporary_path, compress_level=1)
        scores = round(pair.registration.correlation, 3), round(float(pair.registration.overlap.mean()), 3)
        cells = pair.fixed.eye_id, pair.fixed.name, pair.moving.name, status, *scores, figure_path, ""
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    write_table([*rows, *failures], directory / TABLE_FILE, columns=COLUMNS)
    return result.summary(), len(failures)


def _render_figure(pair: Pair) -> Image.Image:
    """Fixed in magenta and moving in green, so that aligned vessels are white."""
    images = (read_scan(record).pixels for record in (pair.fixed, pair.moving))
    # Without normalisation, a difference in brightness would tint the overlay.
    fixed, moving = (np.clip(image / (np.percentile(image, 99) or 1), 0, 1) for image in images)
    overlap = pair.registration.overlap
    panels = {
        "Before": np.dstack([fixed, resize_array(moving, fixed.shape), fixed]),
        f"After: {pair.registration.correlation:.2f}": np.dstack([fixed, pair.registration.warp(moving), fixed]),
        f"Overlap: {overlap.mean():.0%}": np.where(overlap[..., None], fixed[..., None], (0.1, 0.2, 0.6)),
    }
    height, width = fixed.shape
    figure = Image.new("RGB", (3 * width + 2 * PANEL_GAP, height + CAPTION_HEIGHT), "white")
    for index, (caption, panel) in enumerate(panels.items()):
        left = index * (width + PANEL_GAP)
        figure.paste(Image.fromarray(np.rint(panel * 255).astype(np.uint8)), (left, CAPTION_HEIGHT))
        ImageDraw.Draw(figure).text((left + 2, 2), caption, "black", font_size=13)
    return figure
