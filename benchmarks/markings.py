"""The reader's false positives on clean scans, its detection rate for markings drawn on real scans, and its speed."""

import argparse
import io
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from data_sets import DATA_SET_NAMES, read_data_set
from PIL import Image, ImageDraw, ImageFont, ImageOps

from octaseg.io.reader import build_scan_from_array, read_scan

MARKED_DATA_SETS = ("octa25k", "rossa", "kreitner", "octa500_3mm")
FONTS = [Path(matplotlib.get_data_path(), "fonts/ttf", f"DejaVu{name}.ttf") for name in ("Sans", "Sans-Bold", "Serif")]
CAPTIONS = ("AngioVue", "Superficial", "Angio / Retina", "OPTOVUE", "ZEISS", "Deep 3x3 mm")


def draw_frame(image: Image.Image, rng: random.Random) -> Image.Image:
    return ImageOps.expand(image, tuple(rng.randint(2, 40) for _ in range(4)), rng.choice((0, 255)))


def draw_text(image: Image.Image, rng: random.Random, intensity: int = 255) -> Image.Image:
    canvas, caption = ImageDraw.Draw(image), rng.choice(CAPTIONS)
    font = ImageFont.truetype(rng.choice(FONTS), round(image.height * rng.uniform(0.03, 0.06)))
    *_, width, height = canvas.textbbox((0, 0), caption, font=font)
    margin = rng.randint(2, 10)
    position = rng.choice((margin, image.width - width - margin)), image.height - height - margin
    canvas.text(position, caption, intensity, font)
    return image


def draw_box(image: Image.Image, rng: random.Random) -> Image.Image:
    width, height = (round(image.height * rng.uniform(*bounds)) for bounds in ((0.08, 0.3), (0.05, 0.12)))
    margin = rng.choice((0, 5))
    image.paste(rng.choice((0, 255)), (margin, image.height - height - margin, margin + width, image.height - margin))
    return image


def draw_crosshair(image: Image.Image, rng: random.Random) -> Image.Image:
    image = image.convert("RGB")
    canvas, centre = ImageDraw.Draw(image), image.width // 2
    canvas.line((0, centre, image.width, centre), rng.choice(("lime", "cyan")), rng.randint(1, 2))
    canvas.line((centre, 0, centre, image.height), rng.choice(("red", "yellow")), rng.randint(1, 2))
    return image


MARKINGS: dict[str, Callable[[Image.Image, random.Random], Image.Image]] = {
    "frame": draw_frame,
    "lines": draw_crosshair,
    "box": draw_box,
    "text": draw_text,
    "grey text": partial(draw_text, intensity=200),
}


def compress_as_jpeg(image: Image.Image) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return Image.open(buffer)


def apply_vignette(pixels: np.ndarray) -> np.ndarray:
    """Attenuate radially, reaching 0 inside the image border."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in pixels.shape), indexing="ij")
    return pixels * np.clip((0.95 - np.hypot(y, x)) * 4, 0, 1)


def is_marking_detected(original: Image.Image, marked: Image.Image, decoded: Image.Image) -> bool:
    """A frame must be located exactly; for any other marking, 95% of the drawn pixels must be excluded."""
    scan = build_scan_from_array(np.asarray(decoded))
    if marked.size != original.size:
        return scan.pixels[scan.field].shape == original.size[::-1]
    is_drawn = np.abs(np.asarray(marked.convert("RGB"), int) - np.asarray(original)[..., None]).max(axis=2) > 20
    return scan.valid is not None and scan.valid[is_drawn].mean() <= 0.05


def run_detection_cases(original: Image.Image, rng: random.Random) -> Iterator[tuple[str, bool]]:
    """The name of each case, and whether the reader handles it correctly."""
    pixels = np.asarray(original, float)
    for name, unmarked in (("saturated", np.minimum(pixels * 2, 255)), ("vignetted", apply_vignette(pixels))):
        yield f"{name}, not flagged", not build_scan_from_array(unmarked.round()).flags
    for name, draw_marking in MARKINGS.items():
        marked = draw_marking(original.copy(), rng)
        yield f"{name}, lossless", is_marking_detected(original, marked, marked)
        yield f"{name}, JPEG", is_marking_detected(original, marked, compress_as_jpeg(marked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--marked", type=int, default=40, help="the number of scans of each data set to draw on")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    rng, outcomes = random.Random(0), defaultdict(list)
    for name in DATA_SET_NAMES:
        records = read_data_set(args.data, name)
        start_time = time.process_time()
        flag_counts = Counter(flag for record in records for flag in read_scan(record).flags)
        mean_duration_ms = (time.process_time() - start_time) / len(records) * 1000
        print(f"{name}: {len(records)} clean scans, {mean_duration_ms:.1f} ms each, flags {dict(flag_counts)}")
        if name not in MARKED_DATA_SETS:
            continue
        # The detectors' thresholds were tuned on the training splits of the first three data sets.
        for record in [record for record in records if record.split != "train"][: args.marked]:
            for case, is_correct in run_detection_cases(Image.open(record.image), rng):
                outcomes[case].append(is_correct)
    for case, case_outcomes in outcomes.items():
        print(f"{case}: {sum(case_outcomes)} of {len(case_outcomes)}")


if __name__ == "__main__":
    main()
