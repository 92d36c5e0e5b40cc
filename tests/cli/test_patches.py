import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from octaseg.cli import main
from octaseg.io.manifest import attach_custom_labels, read_manifests
from octaseg.io.reader import read_scan
from octaseg.io.record_labels import read_labels
from octaseg.labelling.selection import get_slices


def run_export(manifest, output_directory, *options):
    return main(["patches", "export", "--manifest", str(manifest), "--output_dir", str(output_directory), *options])


def run_collect(directory):
    return main(["patches", "collect", str(directory)])


def draw_square(image, colour=(255, 255, 255)):
    image.paste(colour, (0, 0, 50, 50))
    return image


@pytest.fixture
def unlabelled_manifest(cohort, tmp_path):
    shutil.copytree(cohort.parent / "scans", tmp_path / "scans")
    table = pd.read_csv(cohort)[["image", "eye_id", "scanner", "fov_mm", "capillary_loss"]]
    table.rename(columns={"image": "Image"}).to_csv(tmp_path / "scans.csv", index=False)
    return tmp_path / "scans.csv"


@pytest.fixture
def patch_directory(unlabelled_manifest, tmp_path):
    assert run_export(unlabelled_manifest, tmp_path / "patches", "--count", "6", "--scans", "3") == 0
    return tmp_path / "patches"


def test_annotations_are_collected_at_their_source_coordinates(patch_directory, cohort):
    source_records = read_manifests(cohort)
    ground_truth = {record.output_stem: np.array(Image.open(record.labels["vessel"])) > 0 for record in source_records}
    patches = json.loads((patch_directory / "patches.json").read_text())["patches"]
    expected = {patch["scan"]: np.zeros((2, 128, 128), bool) for patch in patches.values()}
    encodings = ["colour", "colour", "mask", "layer", "unmodified"]  # the sixth patch is not annotated
    for encoding, (file_name, patch) in zip(encodings, patches.items(), strict=False):
        image, cell = np.array(Image.open(patch_directory / "to_paint" / file_name)), get_slices(patch["box"])
        label = ground_truth[patch["scan"]][cell] & (encoding != "unmodified")
        upsampled_label = np.kron(label, np.ones((len(image) // len(label),) * 2, bool))
        image[upsampled_label] = 255, 0, 0
        layer = (upsampled_label[..., None] * [0, 0, 255, 255]).astype(np.uint8)
        annotation = {"mask": upsampled_label, "layer": layer}.get(encoding, image)
        Image.fromarray(annotation).save(patch_directory / "painted" / file_name)
        expected[patch["scan"]][0][cell], expected[patch["scan"]][1][cell] = label, True
    assert run_collect(patch_directory) == 0
    records = read_manifests(patch_directory / "manifest.csv")
    labelled_records = [record for record in records if record.labels]
    assert len(records) == 12 and "capillary_loss" in records[0].extra
    assert len({record.eye_id for record in labelled_records}) == 3
    assert len({record.scanner for record in labelled_records}) == 3
    stem_by_file_name = {record.image.name: record.output_stem for record in source_records}
    for record in labelled_records:
        labels, label_mask = read_labels(record, read_scan(record), ["vessel"])
        assert record.split == "train"
        assert np.array_equal([labels["vessel"] > 0.5, label_mask], expected[stem_by_file_name[record.image.name]])


def test_consecutive_exports_preserve_the_labels_of_each_custom_target(unlabelled_manifest, tmp_path):
    manifest, targets = unlabelled_manifest, ["artery", "vein"]
    for target in targets:
        directory = tmp_path / target
        assert run_export(manifest, directory, "--target", target, "--count", "1") == 0
        annotation = draw_square(Image.open(directory / "to_paint/patch_001.png"), (255, 0, 0))
        annotation.save(directory / "painted/patch_001.png")
        assert run_collect(directory) == 0
        manifest = directory / "manifest.csv"
    records = attach_custom_labels(read_manifests(manifest), targets)
    for target in targets:
        (record,) = (record for record in records if target in record.labels)
        labels, label_mask = read_labels(record, read_scan(record), targets)
        assert list(labels) == [target] and labels[target][label_mask].sum() == 4


def test_invalid_target_name_is_rejected(unlabelled_manifest, tmp_path, capsys):
    assert run_export(unlabelled_manifest, tmp_path / "patches", "--target", "Large Vessel") == 1
    assert "invalid target name" in capsys.readouterr().err
    assert not (tmp_path / "patches").exists()


@pytest.mark.parametrize(
    ("file_name", "modify_image", "message"),
    [
        ("patch_001.png", lambda image: image.resize((160, 160)), "do not crop or resize"),
        ("patch_001.png", draw_square, "patch_001.png: label"),
        ("first.png", lambda image: image, "does not match the file name"),
    ],
)
def test_invalid_annotation_is_rejected(patch_directory, file_name, modify_image, message, capsys):
    modify_image(Image.open(patch_directory / "to_paint/patch_001.png")).save(patch_directory / "painted" / file_name)
    assert run_collect(patch_directory) == 1
    assert message in capsys.readouterr().err
    assert not (patch_directory / "manifest.csv").exists()


def test_invalid_index_error_names_the_field(patch_directory, capsys):
    (patch_directory / "patches.json").write_text('{"manifest": "scans.csv", "patches": {}}')
    assert run_collect(patch_directory) == 1
    assert "patches.json: target" in capsys.readouterr().err


def test_scan_modified_after_export_is_rejected(patch_directory, tmp_path, capsys):
    shutil.copy(patch_directory / "to_paint/patch_001.png", patch_directory / "painted")
    for path in (tmp_path / "scans").iterdir():
        Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path)
    assert run_collect(patch_directory) == 1
    assert "has changed" in capsys.readouterr().err


def test_export_rejects_non_empty_output_directory(patch_directory, unlabelled_manifest):
    assert run_export(unlabelled_manifest, patch_directory) == 1
