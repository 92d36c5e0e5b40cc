"""The shipped model, through its real config."""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from octaseg.api import load_model, measure
from octaseg.cli import main
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import find_bundle
from octaseg.metrics.scores import compute_dice
from octaseg.simulation import scan_eye, simulate_eye


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def scan():
    return scan_eye(simulate_eye(11), scanner="crisp", seed=0)


@pytest.fixture(scope="module")
def pixels(scan):
    return np.rint(scan.pixels * 255).astype(np.uint8)


@pytest.fixture
def analyze(tmp_path):
    (tmp_path / "scans").mkdir()

    def run_analyze(*options):
        exit_code = main(["analyze", str(tmp_path / "scans"), "--output_dir", str(tmp_path / "out"), *options])
        return exit_code, pd.read_csv(tmp_path / "out/results.csv").set_index("image")

    return run_analyze


@pytest.mark.parametrize("fov_mm", [3, None])
def test_the_shipped_model_finds_all_three_targets(model, scan, fov_mm):
    masks = model.segment(scan.pixels, fov_mm=fov_mm)
    assert all(compute_dice(masks[target], label) > 0.8 for target, label in scan.labels.items())


def test_the_shipped_model_does_not_mark_lost_capillaries(model):
    healthy, diseased = (scan_eye(simulate_eye(11, capillary_loss=p), scanner="grainy", seed=0) for p in (0, 0.3))
    lost = healthy.labels["vessel"] & ~diseased.labels["vessel"]
    assert model.segment(healthy.pixels, fov_mm=3)["vessel"][lost].mean() > 0.6
    assert model.segment(diseased.pixels, fov_mm=3)["vessel"][lost].mean() < 0.1


def test_a_corrupt_scan_gets_a_row_and_the_others_complete(analyze, pixels, tmp_path, capsys):
    (tmp_path / "scans/a.png").write_bytes(b"\x89PNG broken")
    Image.fromarray(pixels).save(tmp_path / "scans/b.png")
    Image.fromarray(pixels[:4]).save(tmp_path / "scans/c.png")
    exit_code, table = analyze("--fov_mm", "3")
    assert exit_code == 1
    assert table["status"].to_dict() == {"a.png": "failed", "b.png": "ok", "c.png": "failed"}
    assert "2 of the scans failed" in capsys.readouterr().err


def test_later_command_keeps_the_options_that_it_drops(analyze, pixels, tmp_path):
    Image.fromarray(pixels[:128, :128]).save(tmp_path / "scans/a.png")
    first_table = analyze("--fov_mm", "1.25", "--save_probabilities")[1]
    Image.fromarray(pixels[-128:, :128]).save(tmp_path / "scans/b.png")
    exit_code, table = analyze("--masks_only")
    assert (exit_code, table["fov_mm"].tolist()) == (0, [1.25, 1.25])
    assert table["vessel_area_density"]["a.png"] == first_table["vessel_area_density"]["a.png"]
    assert len(list(tmp_path.glob("out/probabilities/*_faz.png"))) == 2
    assert (tmp_path / "out/report.html").exists()


def test_the_api_matches_the_command_line(analyze, model, pixels, tmp_path):
    Image.fromarray(pixels[:250]).save(tmp_path / "scans/a.png")
    row = analyze("--fov_mm", "3")[1].loc["a.png"]
    masks = model.segment(pixels[:250], fov_mm=3)
    for target, mask in masks.items():
        assert np.array_equal(np.asarray(Image.open(tmp_path / "out" / row[f"{target}_mask"])), mask * 255)
    values = measure(masks, fov_mm=3).values
    for name in ("vessel_area_density", "vessel_length_density_per_mm", "faz_area_mm2"):
        assert values[name] == pytest.approx(row[name], rel=1e-4)


def test_measurements_are_invariant_to_lossless_format_and_export_size(analyze, pixels, tmp_path):
    image = Image.fromarray(pixels)
    image.save(tmp_path / "scans/clean.png")
    image.convert("RGB").save(tmp_path / "scans/rgb.bmp")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "scans/deep.tif")
    nibabel.Nifti1Image(pixels.T[..., None], np.eye(4)).to_filename(tmp_path / "scans/slice.nii.gz")
    Image.fromarray(np.pad(pixels, 20)).save(tmp_path / "scans/framed.png")
    image.resize((1024, 1024), Image.Resampling.BICUBIC).save(tmp_path / "scans/large.png")
    table = analyze("--fov_mm", "3")[1][["vessel_area_density", "vessel_length_density_per_mm", "faz_area_mm2"]]
    for name in ("rgb.bmp", "deep.tif", "slice.nii.gz"):
        assert table.loc[name].tolist() == table.loc["clean.png"].tolist()
    for name in ("framed.png", "large.png"):
        np.testing.assert_allclose(table.loc[name], table.loc["clean.png"], rtol=0.02)


def test_a_mask_does_not_depend_on_its_batch(pixels):
    model = load_model(backend="torch")
    samples = [model.segmenter.preprocessing({"image": image}) for image in (pixels, pixels[::-1], pixels)]
    model.segmenter.predict(samples[:2])
    model.segmenter.predict(samples[2:])
    assert torch.equal(samples[0]["pred"], samples[2]["pred"])


def test_hosts_get_a_label_map_in_monais_axis_order(pixels):
    result = load_model(backend="torch").segmenter({"image": torch.from_numpy(pixels[:250].T.copy())[None]})
    assert result["image"].meta["spatial_shape"] == (304, 250, 1)
    assert (result["pred"].shape, result["pred"].dtype) == ((1, 304, 250, 1), torch.uint8)
    masks = load_model(backend="torch").segment(pixels[:250])
    expected = masks["vessel"].astype(int) + masks["large_vessel"] + 3 * masks["faz"]
    assert np.array_equal(result["pred"][0, :, :, 0].T, expected)


class Payload:
    def __reduce__(self):
        return pytest.fail, ("code in a weights file was run",)


@pytest.mark.parametrize(
    ("corrupt_state", "message"),
    [
        (lambda state: dict(list(state.items())[1:]), "do not fit"),
        (lambda state: {"model": state}, "do not fit"),
        (lambda state: state | {"extra": Payload()}, "other than tensors"),
    ],
)
def test_invalid_weights_are_rejected(tmp_path, corrupt_state, message):
    weights_path = shutil.copytree(find_bundle("acrross"), tmp_path / "bundle") / "models/model.pt"
    torch.save(corrupt_state(torch.load(weights_path, weights_only=True)), weights_path)
    with pytest.raises(UserError, match=message):
        load_model(tmp_path / "bundle")


def test_the_disentanglement_figure_is_drawn_for_any_pair(cohort, tmp_path):
    scans = [str(path) for path in sorted(cohort.parent.glob("scans/*"))[:2]]
    assert main(["disentangle", *scans, "--fov_mm", "1.25", "--output", str(tmp_path / "pair.png")]) == 0
    assert np.asarray(Image.open(tmp_path / "pair.png")).std() > 20
