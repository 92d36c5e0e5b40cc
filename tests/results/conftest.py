import csv
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from octaseg.core.errors import UserError
from octaseg.io.reader import read_scan
from octaseg.io.sources import list_scans
from octaseg.results import ResultFolder

SIZE = 48
RUN = {"model": "threshold", "weights_sha256": "ab12", "settings": {"level": 0.5}, "citation": "Otsu 1979"}
RUN["modality"] = "any"  # the scans are noise, which the check of an OCTA model rejects


class Study:
    """Small generated scans, their manifest, and a threshold instead of a network."""

    def __init__(self, directory):
        self.directory, self.output_directory = directory, directory / "out"
        self.rows, self.segmented_names = [], []

    def add_scan(self, image, *, seed=None, **cells):
        self.write_scan(image, len(self.rows) if seed is None else seed)
        self.rows.append({"image": image, "fov_mm": 1, **cells})

    def write_scan(self, image, seed):
        pixels = np.random.default_rng(seed).integers(1, 256, (SIZE, SIZE), dtype=np.uint8)
        (self.directory / image).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(self.directory / image)

    def rename_scan(self, row_index, image):
        (self.directory / self.rows[row_index]["image"]).rename(self.directory / image)
        self.rows[row_index]["image"] = image

    def write_manifest(self):
        with (self.directory / "scans.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({name: 0 for row in self.rows for name in row}))
            writer.writeheader()
            writer.writerows(self.rows)
        return self.directory / "scans.csv"

    def open_results(self, output_directory=None, *, run=None, fov_mm=None, targets=("vessel", "faz"), **options):
        records = list_scans(manifest=self.write_manifest(), fov_mm=fov_mm)
        output_directory = output_directory or self.output_directory
        return ResultFolder(output_directory, records, targets=targets, run=RUN | (run or {}), **options)

    def segment_scan(self, results, record):
        self.segmented_names.append(record.name)
        try:
            scan = read_scan(record)
        except UserError as error:
            return results.fail(record, f"{record.image}: {error}")
        faz = np.zeros(scan.pixels.shape, bool)
        faz[18:30, 18:30] = True
        vessel = (scan.pixels > results.settings.run["settings"].get("level", 0.5)) & ~faz
        results.add(record, scan, {"vessel": vessel, "faz": faz}, {"vessel": scan.pixels})

    def analyze(self, output_directory=None, **options):
        self.segmented_names = []
        with self.open_results(output_directory, **options) as results:
            for record in results.pending():
                self.segment_scan(results, record)
            return results.finish()

    def measure(self, **options):
        return ResultFolder.reopen(self.output_directory, **options).finish()

    def read_table(self, name="results.csv"):
        with (self.output_directory / name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def read_column(self, name):
        return [float(row[name]) if row[name] else None for row in self.read_table()]

    def read_files(self, output_directory=None, *, include_store=True):
        root = output_directory or self.output_directory
        files = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}
        return {name: content for name, content in files.items() if include_store or not name.startswith(".octaseg")}

    def read_outputs(self, output_directory=None):
        return self.read_files(output_directory, include_store=False)

    def read_correction_history(self):
        with closing(sqlite3.connect(self.output_directory / ".octaseg/study.sqlite")) as connection:
            return [content for (content,) in connection.execute("SELECT content FROM corrections ORDER BY id")]

    def get_mask_path(self, row_index=0, target="faz"):
        return self.output_directory / self.read_table()[row_index][f"{target}_mask"]

    def correct_faz(self, row_index=0, *, side=24, size=SIZE):
        """Replace the FAZ, which covers 1/16 of the scan, by a square. The default covers 1/4."""
        mask = np.zeros((size, size), np.uint8)
        mask[12 : 12 + side, 12 : 12 + side] = 255
        Image.fromarray(mask).save(path := self.get_mask_path(row_index))
        return path

    @contextmanager
    def capture_kills(self):
        """Yield a list of copies of the output directory, as a kill before each rename would leave it."""
        snapshots, replace = [], Path.replace

        def copy_and_replace(path, target):
            if target.parent.name != "staging":
                snapshots.append(shutil.copytree(self.output_directory, self.directory / f"killed{len(snapshots)}"))
            return replace(path, target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "replace", copy_and_replace)
            yield snapshots


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path)
    study.add_scan("a.png")
    study.add_scan("b.png")
    return study


@pytest.fixture(scope="session")
def create_study(tmp_path_factory):
    return lambda: Study(tmp_path_factory.mktemp("study"))


@pytest.fixture
def trust_timestamps(monkeypatch):
    """Treat files as old enough for their metadata to stand for their content."""
    monkeypatch.setattr("octaseg.results.files.TIMESTAMP_RESOLUTION_NS", -(10**9))
