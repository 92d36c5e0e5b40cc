"""A small study on disk, and a real server for it in a thread."""

import csv
import threading
from contextlib import ExitStack, contextmanager
from itertools import count

import httpx
import numpy as np
import pytest
from PIL import Image

from octaseg.io.reader import read_scan
from octaseg.io.sources import list_scans
from octaseg.results import ResultFolder
from octaseg.review.server import ReviewServer

SIZE = 64


class Study:
    """Scans of noise, 1.28 mm wide, with a threshold instead of a network and a FAZ of 16 × 16 pixels."""

    def __init__(self, directory):
        self.directory, self.output_directory, self.rows = directory, directory / "out", []
        self.segmented_spacings = {}  # by name, of the last run

    def add_scan(self, image, **cells):
        pixels = np.random.default_rng(len(self.rows)).integers(1, 256, (SIZE, SIZE), dtype=np.uint8)
        Image.fromarray(pixels).save(self.directory / image)
        self.rows.append({"image": image, "fov_mm": 1.28, "laterality": "OD", **cells})

    def analyze(self, *, level=0.5, **options):
        with (self.directory / "scans.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({name: 0 for row in self.rows for name in row}))
            writer.writeheader()
            writer.writerows(self.rows)
        records, self.segmented_spacings = list_scans(manifest=self.directory / "scans.csv"), {}
        run = {"model": "threshold", "settings": {"level": level}, "modality": "any"}
        with ResultFolder(self.output_directory, records, targets=["vessel", "faz"], run=run, **options) as results:
            for record in results.pending():
                if not record.image.stat().st_size:
                    results.fail(record, "the file is empty")
                    continue
                scan = read_scan(record)
                faz = np.zeros(scan.pixels.shape, bool)
                faz[24:40, 24:40] = record.extra.get("faz") != "none"
                results.add(record, scan, {"vessel": (scan.pixels > level) & ~faz, "faz": faz})
                self.segmented_spacings[record.name] = scan.spacing_mm
            return results.finish()

    def measure(self, **options):
        return ResultFolder.reopen(self.output_directory, **options).finish()

    def read_table(self, name="results.csv"):
        with (self.output_directory / name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def read_column(self, name):
        return [row[name] for row in self.read_table()]

    def get_mask_path(self, row_index, target):
        return self.output_directory / self.read_table()[row_index][f"{target}_mask"]

    def read_mask(self, row_index, target):
        return np.asarray(Image.open(self.get_mask_path(row_index, target))) > 0

    @contextmanager
    def serve(self, port=0, **options):
        server = ReviewServer(self.output_directory, port=port, **options)
        (thread := threading.Thread(target=server.run)).start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


class Client:
    """One load of the page by one grader, without a browser. Scans are addressed by their position in its list."""

    _page_numbers = count()

    def __init__(self, url, grader="A"):
        address, token = url.split("/?token=")
        self.http = httpx.Client(
            base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        )
        self.grader, self.page_id, self.request_count = grader, f"page{next(self._page_numbers)}", 0
        self.scans, self.details = self.get("study")["scans"], {}

    def get(self, path, **parameters):
        return self.http.get(f"/api/{path}", params={"grader": self.grader, **parameters}).raise_for_status().json()

    def open_scan(self, index):
        self.details[index] = self.get(f"scans/{self.scans[index]['id']}")
        return self.details[index]

    def get_image(self, index):
        return self.http.get(f"/api/scans/{self.scans[index]['id']}/image").raise_for_status()

    def send(self, index, change, *, expected_status=200, **fields):
        detail = self.details.get(index) or self.open_scan(index)
        self.request_count += 1
        self.last_request = {
            "request_id": f"{self.page_id}-{self.request_count}",
            "grader": self.grader,
            "scan_id": self.scans[index]["id"],
            "revision": detail["revision"],
            "model_digest": detail["modelDigest"],
            "change": change,
            **fields,
        }
        response = self.http.post("/api/actions", json=self.last_request)
        assert response.status_code == expected_status, response.text
        return response.json()

    def decide(self, index, status, reason="", *, kind="decision", **options):
        return self.send(index, {"kind": kind, "status": status, "reason": reason}, **options)

    def set_value(self, index, kind, value, **options):
        return self.send(index, {"kind": kind, "value": value}, **options)

    def draw_box(self, index, target, top, left, bottom, right, mode="replace", **options):
        """Cover [top:bottom, left:right]."""
        points = np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) - 0.5
        return self.send(
            index, {"kind": "mask", "target": target, "stroke": {"points": points.tolist(), "mode": mode}}, **options
        )

    def revert(self, index, request=None, **options):
        return self.send(
            index, {"kind": "revert", "request_id": (request or self.last_request)["request_id"]}, **options
        )


@pytest.fixture
def study(tmp_path):
    """Not yet analysed. The first two scans are repeats."""
    study = Study(tmp_path)
    for name, eye_id, group in (("a", "e1", "control"), ("b", "e1", "control"), ("c", "e2", "diabetic")):
        study.add_scan(f"{name}.png", eye_id=eye_id, patient_id=f"patient_{eye_id}", group=group)
    return study


@pytest.fixture
def start_server(study):
    """Analyses the study if necessary. The servers stop after the test."""
    with ExitStack() as stack:

        def start(**options):
            if not study.output_directory.exists():
                study.analyze()
            return stack.enter_context(study.serve(**options))

        yield start


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def create_client(server, grader="A"):
            client = Client(server if isinstance(server, str) else server.access.url, grader)
            stack.callback(client.http.close)
            return client

        yield create_client


@pytest.fixture
def client(start_server, connect):
    return connect(start_server())
