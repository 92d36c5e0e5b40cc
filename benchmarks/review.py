"""Time the review application and the report in headless Chromium, on a large study.

Most scans are small and have the stored values of a full-size scan, so the study is cheap to build although its
tables have their real size. Viewing and editing are timed on the full-size scans.
"""

import argparse
import csv
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from markdown_tables import format_table
from PIL import Image
from playwright.sync_api import sync_playwright

from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_label, read_scan
from octaseg.results import ResultFolder, open_study
from octaseg.results.scan_state import save_state
from octaseg.simulation import write_cohort

TARGETS = ("vessel", "large_vessel", "faz")
PROTOCOLS = {"3": (304, 12), "6": (400, 2)}  # by field size: pixels, eyes
SMALL_SIZE = 32
VIEWING_SECONDS = 1  # a grader who reviews 500 scans in an hour has 7
BROWSER_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Resolves to the milliseconds from the next `eventType` to the first frame in which the element's text has changed.
START_TIMER = """([eventType, selector]) => {
    const getText = () => document.querySelector(selector).textContent, previousText = getText();
    globalThis.timer = new Promise((resolve) => addEventListener(eventType, ({ timeStamp }) => {
        const stop = () => resolve(performance.now() - timeStamp);
        const poll = () => (getText() === previousText ? requestAnimationFrame(poll) : setTimeout(stop));
        requestAnimationFrame(poll);
    }, { once: true, capture: true }));
}"""


def write_manifest(directory, scan_count):
    rows = []
    for fov_mm, (size, eye_count) in PROTOCOLS.items():
        manifest = write_cohort(directory / fov_mm, eyes=eye_count, repeats=2, size=size, fov_mm=float(fov_mm))
        for record in read_manifests(manifest):
            labels = {f"{target}_label": record.labels[target] for target in TARGETS}
            rows.append({"image": record.image, "fov_mm": fov_mm, "kind": f"full {fov_mm}", **labels})
    (directory / "small").mkdir()
    for index in range(len(rows), scan_count):
        pixels = np.random.default_rng(index).integers(1, 256, (SMALL_SIZE, SMALL_SIZE), dtype=np.uint8)
        Image.fromarray(pixels).save(directory / f"small/{index}.png")
        rows.append({"image": f"small/{index}.png", "fov_mm": 0.5, "kind": "small"})
    for index, row in enumerate(rows):
        row |= {"eye_id": f"eye{index // 2}", "patient_id": f"patient{index // 4}", "laterality": "OD"}
    with (directory / "scans.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return directory / "scans.csv"


def build_study(directory, scan_count):
    records, run = read_manifests(write_manifest(directory, scan_count)), {"model": "labels", "modality": "any"}
    with ResultFolder(directory / "study", records, targets=TARGETS, run=run) as results:
        for record in results.pending():
            scan = read_scan(record)
            masks = {target: read_label(path, scan.pixels.shape) for target, path in record.labels.items()}
            results.add(record, scan, masks or {"vessel": scan.pixels > 0.5})
        results.finish()
    with open_study(directory / "study") as study, study.store.database.transaction():
        for index, scan in enumerate(study.scans):
            if scan.record.extra["kind"] == "small":
                scan.state.values = study.scans[index % 23].values
                save_state(study.store.database, scan.state)


@contextmanager
def serve_study(directory):
    command = [sys.executable, "-c", "from octaseg.cli import main; main()", "review", directory]
    with subprocess.Popen(
        [*command, "--no_browser", "--port=0", "--grader=A"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line.strip() for line in process.stdout if "http://" in line)
        finally:
            process.terminate()


def time_first_screen(page, url, selector):
    page.goto("data:,")
    page.goto(url, wait_until="commit")
    return (
        page.wait_for_function(
            "(selector) => document.querySelector(selector) && performance.now()", arg=selector
        ).json_value()
        / 1000
    )


def time_next_scan(page):
    page.wait_for_timeout(1000 * VIEWING_SECONDS)
    page.evaluate(START_TIMER, ["keydown", "#detail-name"])
    page.keyboard.press("a")
    return page.evaluate("() => timer") / 1000


def time_faz_edit(page, radius):
    box = page.locator("#detail-image").bounding_box()
    for step in range(40):
        offsets = (radius * math.cos(step * math.pi / 20), radius * math.sin(step * math.pi / 20))
        page.mouse.move(box["x"] + box["width"] / 2 + offsets[0], box["y"] + box["height"] / 2 + offsets[1])
        if step == 0:
            page.mouse.down()
    page.evaluate(START_TIMER, ["pointerup", "#key-values"])
    page.mouse.up()
    return page.evaluate("() => timer") / 1000


def run_timings(page, directory):
    """Yield the name of each step and its durations."""
    report_url = (directory / "report.html").as_uri()
    yield "Report: first screen", [time_first_screen(page, report_url, "#histograms .plot") for _ in range(5)]
    start_time = time.perf_counter()
    with serve_study(directory) as url:
        yield "Review: start of the server", [time.perf_counter() - start_time]
        yield "Review: first screen", [time_first_screen(page, url, "#detail-image img") for _ in range(5)]
        time_first_screen(page, f"{url}#column=kind&value=full 3", "#detail-image img")
        yield "Accept, until the next scan shows", [time_next_scan(page) for _ in range(20)]
        for fov_mm, (size, _) in PROTOCOLS.items():
            time_first_screen(page, f"{url}#column=kind&value=full {fov_mm}&tool=faz", "#detail-image img")
            page.wait_for_timeout(1000 * VIEWING_SECONDS)
            durations = [time_faz_edit(page, radius) for radius in range(40, 90, 5)]
            yield f"Redraw the FAZ, until the numbers show ({fov_mm} mm, {size} px)", durations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=5000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        build_study(Path(name), args.scans)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_ARGUMENTS)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        rows = [
            {"Step": step, "Median (s)": f"{statistics.median(durations):.3f}", "Maximum (s)": f"{max(durations):.3f}"}
            for step, durations in run_timings(page, Path(name, "study"))
        ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
