import io
import zipfile

import numpy as np

from octaseg.cli import main
from octaseg.io.manifest import read_manifests
from octaseg.io.reader import read_scan
from octaseg.io.record_labels import read_labels


def export_labels(study):
    return main(["review", str(study.output_directory), "--export_labels", str(study.directory / "labels")])


def test_only_corrected_masks_of_included_scans_are_labels(study, start_server, connect):
    study.add_scan("Secret_OD_3x3.png", fov_mm=3, patient_id="p")
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    client = connect(start_server(show_scan_images=True))
    client.decide(0, "accepted")
    client.draw_box(1, "faz", 20, 20, 40, 40)
    client.decide(1, "rejected", "blur")
    client.draw_box(2, "gradable", 0, 0, 8, 64, "erase")
    client.draw_box(3, "faz", 20, 20, 40, 40)
    client.draw_box(3, "gradable", 0, 0, 8, 64, "erase")
    client.set_value(3, "fov_mm", "1.6")
    assert export_labels(study) == 0
    (record,) = read_manifests(study.directory / "labels/manifest.csv")
    scan = read_scan(record)
    labels, annotated_mask = read_labels(record, scan, ["vessel", "faz"])
    assert (record.name, record.patient_id, scan.spacing_mm) == ("S3", "p", (0.025, 0.025))
    assert (list(labels), labels["faz"].sum(), annotated_mask.sum()) == (["faz"], 400, 56 * 64)
    assert np.abs(scan.pixels - read_scan(study.directory / "Secret_OD_3x3.png").pixels).max() < 0.01
    assert record.extra["masks_from"].startswith("model output")
    archive = zipfile.ZipFile(io.BytesIO(client.http.get("/api/labels.zip").content))
    assert archive.read("manifest.csv") == (study.directory / "labels/manifest.csv").read_bytes()
    assert b"Secret" not in archive.read("manifest.csv") + " ".join(archive.namelist()).encode()


def test_export_says_what_is_missing(study, client, capsys):
    assert (export_labels(study), "no labels to export" in capsys.readouterr().err) == (1, True)
    client.draw_box(0, "faz", 20, 20, 40, 40)
    (study.directory / "a.png").unlink()
    assert (export_labels(study), "not reachable" in capsys.readouterr().err) == (1, True)
    client.draw_box(1, "faz", 20, 20, 40, 40)
    assert (export_labels(study), "1 more" in capsys.readouterr().out) == (0, True)
    assert (export_labels(study), "not empty" in capsys.readouterr().err) == (1, True)


def test_finetune_takes_the_export_as_it_is(study, cohort, start_server, connect):
    assert main(["analyze", "--manifest", str(cohort), "--output_dir", str(study.output_directory)]) == 0
    client = connect(start_server())
    client.draw_box(0, "large_vessel", 10, 10, 14, 100, "add")
    client.draw_box(2, "faz", 40, 40, 90, 90)
    assert export_labels(study) == 0
    arguments = ["--manifest", study.directory / "labels/manifest.csv", "--output_dir", study.directory / "tuned"]
    assert main(["finetune", *map(str, arguments), "--max_steps", "2"]) == 0
    assert (study.directory / "tuned/models/model.pt").is_file()
