"""A study_id replaces file names, paths and burnt-in text in every output."""

import base64
import io
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from octaseg.core.record import Record
from octaseg.core.scan import Scan
from octaseg.results.cohort import redact_source_path


def assert_no_source_names(study):
    for path in study.output_directory.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        for identifier in ("Secret", "19500", study.directory.name, "scans.csv"):
            assert identifier not in path.name
            assert identifier.encode() not in content, path


def test_study_id_removes_source_paths_from_all_outputs(study):
    study.rows = []
    for index in range(3):
        image = f"Secret clinic/Secret_19500{index}.png"
        study.add_scan(image, study_id="S1", eye_id="e", exported_as=image, faz_label="Secret_faz.png")
    (study.directory / image).write_bytes(b"corrupt")
    summary = study.analyze(save_probabilities=True)
    assert (summary.ok, summary.failed) == (2, 1)
    assert "Secret" not in summary.text
    study.correct_faz()
    (study.directory / study.rows[1]["image"]).unlink()
    assert "Secret" not in study.analyze().text
    assert_no_source_names(study)


def test_study_ids_added_later_remove_file_names_and_keep_corrections(study):
    study.rows = []
    for index in range(3):
        study.add_scan(f"Secret clinic/Secret_19500{index}.png")
    study.analyze(save_probabilities=True)
    content, output_count = study.correct_faz().read_bytes(), len(study.read_outputs())
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    assert study.analyze().corrected == 1
    assert (study.get_mask_path().read_bytes(), len(study.read_outputs())) == (content, output_count)
    assert_no_source_names(study)


def test_short_file_name_is_not_redacted():
    record = Record(image=Path("/clinic/1"), name="S1", output_stem="S1")
    assert redact_source_path("1", record) == "1"
    assert redact_source_path("cannot read /clinic/1", record) == "cannot read S1"


@pytest.fixture
def count_thumbnails_with_text(study):
    """Burn text that the segmenter ignores into the FAZ of each scan."""
    text = Image.new("1", (12, 12))
    ImageDraw.Draw(text).text((0, 0), "JD", fill=1)
    is_text = np.asarray(text)
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
        pixels = np.array(Image.open(study.directory / row["image"]))
        pixels[18:30, 18:30] = np.where(is_text, 200, 40)
        Image.fromarray(pixels).save(study.directory / row["image"])

    def count_thumbnails():
        jpegs = [content for name, content in study.read_files().items() if name.endswith(".jpg")]
        assert jpegs
        regions = [np.asarray(Image.open(io.BytesIO(jpeg)))[18:30, 18:30] for jpeg in jpegs]
        return sum(region[is_text].mean() - region[~is_text].mean() > 10 for region in regions)

    return count_thumbnails


def test_burnt_in_text_is_shown_only_on_request(study, count_thumbnails_with_text):
    study.analyze()
    assert count_thumbnails_with_text() == 0
    for options in ({"show_scan_images": True}, {}):
        study.analyze(**options)
        assert count_thumbnails_with_text() == 2
    study.rows.pop()
    study.analyze()
    study.measure(show_scan_images=False)
    assert count_thumbnails_with_text() == 0


def test_study_ids_added_later_remove_burnt_in_text(study, count_thumbnails_with_text):
    rows, study.rows = study.rows, [row | {"study_id": ""} for row in study.rows]
    study.analyze()
    assert count_thumbnails_with_text() == 2
    study.rows = rows[:1]
    study.analyze()
    assert count_thumbnails_with_text() == 0


def test_excluded_region_does_not_outline_burnt_in_text(study):
    text = Image.new("1", (200, 200))
    ImageDraw.Draw(text).text((40, 60), "DOE JANE", fill=1, font_size=18)
    left, top, right, bottom = text.getbbox()
    valid = ~np.asarray(text)
    study.rows = [{"image": "a.png", "study_id": "S1"}]
    results = study.open_results(targets=["vessel"])
    scan = Scan(pixels=np.random.default_rng(0).random(valid.shape, np.float32), valid=valid)
    results.add(*results.pending(), scan, {"vessel": valid})
    results.finish()
    (script,) = study.output_directory.glob("report_files/*.js")
    layers = json.loads(script.read_text().split("=", 1)[1].rstrip(";\n"))["layers"]
    for name, expected_value in (("excluded", 1), ("vessel", 0)):
        layer = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(layers[name])), np.uint8)).reshape(
            200, 200
        )
        assert layer[top:bottom, left:right].mean() == pytest.approx(expected_value, abs=0.1)
        assert layer[bottom + 5 :].mean() == 1 - expected_value
