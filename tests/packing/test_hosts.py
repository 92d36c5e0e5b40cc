"""What MONAI Label 0.8.5 and Deploy 4.0 do with a bundle, replayed. `make label deploy` runs the real ones."""

import sys

import monai.bundle
import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor
from PIL import Image

from octaseg.api import load_model
from octaseg.bundle.monai_integration import convert_label_maps
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import read_config
from octaseg.io.formats.nrrd_mha import ItkGeometry
from octaseg.io.reader import read_label
from octaseg.transforms import ReadScand
from octaseg.transforms.masks import split_label_map

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
FOV_MM, PIXEL_MM = 1.25, 1.25 / 128


@pytest.fixture
def non_square_scan(cohort):
    return np.asarray(Image.open(cohort.parent / "scans/eye001_1.png"))[:96]


def run_as_host(bundle, network_key, data):
    """Neither host runs `initialize`, and both load weights into the network themselves."""
    sys.path.insert(0, str(bundle))
    for name in [name for name in sys.modules if name.startswith("octaseg_")]:
        del sys.modules[name]  # each test has its own bundle directory
    parser = ConfigParser(read_config(bundle, "inference"))
    data = parser.get_parsed_content("preprocessing")(data)
    network = parser.get_parsed_content(network_key)
    name = data.get("model_filename", "model.pt")
    network.load_state_dict(torch.load(bundle / "models" / (name if isinstance(name, str) else name[0])))
    with torch.no_grad():
        data["pred"] = parser.get_parsed_content("inferer")(inputs=data["image"][None], network=network.eval())[0]
    data = parser.get_parsed_content("postprocessing")(data)
    assert data["pred"].shape[1:] == data["image"].meta["spatial_shape"]
    return split_label_map(data["pred"][0, :, :, 0].T.numpy())


def assert_masks_match(masks, expected):
    assert expected["vessel"].any()
    assert all(np.mean(masks[name] != mask) < 1e-3 for name, mask in expected.items())


def test_label_gets_the_masks_of_the_command_line_with_its_default_options(packed_bundle, non_square_scan, tmp_path):
    Image.fromarray(non_square_scan).save(path := tmp_path / "scan.png")
    options = read_config(packed_bundle, "inference")["displayable_configs"] | {
        "model_filename": ["cvae.pt", "model.pt"]
    }
    for fov_mm in (options["fov_mm"], str(FOV_MM)):
        masks = run_as_host(packed_bundle, "network_def", options | {"image": str(path), "fov_mm": fov_mm})
        assert_masks_match(masks, load_model().segment(path, fov_mm=fov_mm))


def test_deploy_gets_the_masks_of_the_command_line_from_any_directory(packed_bundle, non_square_scan):
    image = MetaTensor(non_square_scan.T[:, :, None].copy(), meta={"spacing": np.array([PIXEL_MM, PIXEL_MM, 1])})
    assert_masks_match(
        run_as_host(packed_bundle, "network", {"image": image}), load_model().segment(non_square_scan, fov_mm=FOV_MM)
    )


@pytest.mark.parametrize(
    ("shape", "meta"),
    [
        ((128, 96, 1), {"spacing": [0.01, 0.02, 1]}),
        ((128, 96, 1), {"spacing": [0.02, 0.01, 1], "row_pixel_spacing": 0.02, "col_pixel_spacing": 0.01}),
        ((1, 128, 96), {"affine": torch.tensor([0.01, 0.02, 1.0]).diag()}),
        ((1, 128, 1, 96), {"affine": torch.tensor([0.01, 1, 0.02, 1]).diag()}),
    ],
)
def test_a_tensor_keeps_its_pixel_spacing(non_square_scan, shape, meta):
    scan = ReadScand("image")({"image": MetaTensor(non_square_scan.T.reshape(shape).copy(), meta=meta)})["scan"]
    assert scan.pixels.shape == non_square_scan.shape
    assert scan.spacing_mm == pytest.approx((0.02, 0.01))


@pytest.mark.parametrize(("shape", "axes"), [((128, 96, 1), [0, 1, 2, 3]), ((128, 1, 96), [0, 2, 1, 3])])
def test_a_result_keeps_the_nifti_affine(non_square_scan, tmp_path, shape, axes):
    affine = np.array([[0, 0.01, 0, 5], [-0.01, 0, 0, -7], [0, 0, 0.01, 2], [0, 0, 0, 1]])
    nibabel.Nifti1Image(non_square_scan.T.reshape(shape), affine).to_filename(path := tmp_path / "scan.nii")
    meta = ReadScand("image")({"image": path})["image"].meta
    np.testing.assert_allclose(meta["original_affine"], affine[:, axes], atol=1e-6)


def test_itk_geometry_is_converted_from_lps_to_ras():
    geometry = ItkGeometry(".nrrd", (128, 96), (0.01, 0.02), (5.0, 7.0), np.array([[0.0, 1], [1, 0]]))
    assert geometry.affine @ [100, 50, 0, 1] == pytest.approx([-6, -8, 0, 1])


@pytest.mark.parametrize("expects_replacement", [True, False])
def test_a_label_training_request_replaces_the_weights_unless_they_get_worse(
    packed_bundle, cohort, tmp_path, expects_replacement
):
    """The validation label, where there is one, is the model's own mask, so any change lowers Dice."""
    scans = [cohort.parent / f"scans/eye00{eye}_1.png" for eye in (1, 2)]
    true_label = read_label(cohort.parent / "labels/large_vessel/eye001_1.png", (128, 128))
    labels = (
        [true_label]
        if expects_replacement
        else [true_label, load_model().segment(scans[1], fov_mm=FOV_MM)["large_vessel"]]
    )
    records = []
    for scan, label in zip(scans, labels, strict=False):
        Image.fromarray(label * np.uint8(2)).save(path := tmp_path / f"label#{scan.name}")
        records.append({"image": str(scan), "label": str(path)})
    config = read_config(packed_bundle, "inference") | {"fov_mm": FOV_MM}
    ConfigParser.export_config_file(config, packed_bundle / "configs/inference.json")
    weights = (packed_bundle / "models/model.pt").read_bytes()
    overrides = {"train#dataset#data": records[:1], "validate#dataset#data": records[1:], "train#trainer#max_epochs": 1}
    config_file = str(packed_bundle / "configs/train.json")
    monai.bundle.run(
        run_id="", config_file=config_file, bundle_root=str(packed_bundle), logging_file=False, **overrides
    )
    assert ((packed_bundle / "models/model.pt").read_bytes() != weights) == expects_replacement
    if expects_replacement:
        assert (packed_bundle / "models/original/models/model.pt").read_bytes() == weights
        assert not (packed_bundle / "models/cvae.pt").exists()
        assert len(list(packed_bundle.glob("octaseg_*"))) == 1
    load_model(packed_bundle, backend="runtime")  # raises if the export is stale


def test_a_label_map_labels_only_the_classes_that_it_shows(tmp_path):
    maps = {"all": [0, 1, 2, 3], "large": [0, 2, 2, 0], "white": [0, 255, 255, 0], "custom": [0, 1, 3, 4]}
    for name, values in maps.items():
        Image.fromarray(np.tile(np.uint8(values), (4, 1))).save(tmp_path / f"{name}.png")
    pairs = [[tmp_path / "scan.png", tmp_path / f"{name}.png"] for name in maps]
    full, partial = convert_label_maps(splits={"train": pairs[:2]}, output_directory=tmp_path / "labels")
    assert read_label(full.labels["vessel"], (4, 4))[0].tolist() == [False, True, True, False]
    assert list(partial.labels) == ["large_vessel"]
    (custom,) = convert_label_maps(
        splits={"train": [pairs.pop()]}, output_directory=tmp_path / "custom", targets=["artery"]
    )
    assert set(custom.labels) == {"artery", "faz"}  # the artery hides part of the vessel label
    with pytest.raises(UserError, match="only 0, 1"):
        convert_label_maps(splits={"train": pairs[2:]}, output_directory=tmp_path / "rejected")
