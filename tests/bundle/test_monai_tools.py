"""MONAI's own checks, `load` and exports."""

import shutil

import monai.bundle
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from onnx.reference import ReferenceEvaluator

from octaseg.bundle import open_workflow
from octaseg.core.errors import UserError, get_user_error_message
from octaseg.io.bundle_files import SHIPPED_BUNDLES_DIRECTORY, read_config
from octaseg.networks.training_free import TrainingFree

BUNDLES = sorted(path.name for path in SHIPPED_BUNDLES_DIRECTORY.iterdir())
# The official schema is a download, so the test checks the keys that the bundle specification requires.
METADATA_KEYS = {
    *("schema", "version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"),
    *("task", "description", "authors", "copyright", "network_data_format"),
}
TENSOR_KEYS = {
    *("type", "format", "modality", "num_channels", "spatial_shape", "dtype", "value_range", "is_patch_data"),
    "channel_def",
}
DYNAMIC_AXES = {"image": [0, 2, 3], "pred": [0, 2, 3]}
DYNAMIC_SHAPE_ARGUMENTS = {
    "use_trace": True,
    "input_shape": [1, 1, 64, 64],
    "converter_kwargs": {
        "input_names": ["image"],
        "output_names": ["pred"],
        "dynamic_axes": DYNAMIC_AXES,
        "dynamo": False,
    },
}
pytestmark = pytest.mark.filterwarnings(
    "ignore:parsing config_file", "ignore::DeprecationWarning", "ignore::UserWarning:torch.onnx"
)


def get_config_arguments(bundle):
    configs = SHIPPED_BUNDLES_DIRECTORY / bundle / "configs"
    return {
        "net_id": "network_def",
        "config_file": str(configs / "inference.json"),
        "meta_file": str(configs / "metadata.json"),
    }


@pytest.mark.parametrize("bundle", BUNDLES)
def test_metadata_has_what_the_specification_requires(bundle):
    metadata = read_config(SHIPPED_BUNDLES_DIRECTORY / bundle, "metadata")
    assert metadata.keys() >= METADATA_KEYS
    assert metadata["version"] in metadata["changelog"]
    for tensors in metadata["network_data_format"].values():
        assert all(tensor.keys() >= TENSOR_KEYS for tensor in tensors.values())
    monai.bundle.verify_net_in_out(**get_config_arguments(bundle), n=2, p=3)
    targets, tensors = (
        read_config(SHIPPED_BUNDLES_DIRECTORY / bundle, "inference")["targets"],
        metadata["network_data_format"],
    )
    logits, label_map = tensors["outputs"]["pred"], tensors["post_processed_outputs"]["pred"]
    assert (logits["format"], [*logits["channel_def"].values()]) == ("classes", targets)
    assert (label_map["format"], label_map["num_channels"]) == ("segmentation", 1)
    assert len(label_map["channel_def"]) == 1 + len(targets)
    assert len(set(tensors["inputs"]["image"]["spatial_shape"])) == 2  # not only squares


@pytest.mark.parametrize("bundle", BUNDLES)
@pytest.mark.parametrize("config", ["train", "inference"])
def test_no_required_property_is_missing(bundle, config, cohort, tmp_path):
    settings = {"manifest": cohort, "output_dir": tmp_path / "out"}
    if config == "train":
        settings |= {"target_manifest": cohort} if bundle == "dcda" else {"pair_crops": 0}
    assert open_workflow(bundle, config, **settings).check_properties() == []


def test_every_training_handler_is_a_dictionary_as_label_and_check_properties_assume():
    for path in SHIPPED_BUNDLES_DIRECTORY.glob("*/configs/**/*.json"):
        config = ConfigParser.load_config_file(path)
        handlers = [*config.get("train", {}).get("handlers", ()), *config.get("+train#handlers", ())]
        assert all(isinstance(handler, dict) for handler in handlers), path


@pytest.mark.parametrize("bundle", BUNDLES)
def test_load_gives_the_shipped_network_without_reading_data(bundle, capsys):
    network = monai.bundle.load(bundle, bundle_dir=SHIPPED_BUNDLES_DIRECTORY, device="cpu")
    torch.testing.assert_close(network.state_dict(), torch.load(SHIPPED_BUNDLES_DIRECTORY / bundle / "models/model.pt"))
    assert "SIMULATED" not in capsys.readouterr().err


def test_load_rejects_incomplete_weights(tmp_path):
    weights = shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "acrross", tmp_path / "acrross") / "models/model.pt"
    torch.save(dict(list(torch.load(weights).items())[1:]), weights)
    with pytest.raises(RuntimeError) as error:
        monai.bundle.load("acrross", bundle_dir=tmp_path)
    assert "do not fit" in get_user_error_message(error.value)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_exports_agree_with_pytorch_at_other_sizes(bundle, tmp_path):
    torch.manual_seed(0)
    network = (
        ConfigParser(read_config(SHIPPED_BUNDLES_DIRECTORY / bundle, "inference"))
        .get_parsed_content("network_def")
        .eval()
    )
    network.load_state_dict(torch.load(weights := SHIPPED_BUNDLES_DIRECTORY / bundle / "models/model.pt"))
    arguments = get_config_arguments(bundle) | {"ckpt_file": str(weights)}
    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **arguments)
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), **DYNAMIC_SHAPE_ARGUMENTS, **arguments)
    scripted = torch.jit.load(tmp_path / "model.ts")
    session = ReferenceEvaluator(str(tmp_path / "model.onnx"))
    for shape in (1, 1, 32, 48), (2, 1, 27, 37):
        image = 2 * torch.rand(shape)
        with torch.no_grad():
            expected = network(image).numpy()
            np.testing.assert_allclose(scripted(image).numpy(), expected, atol=1e-4, rtol=0)
        np.testing.assert_allclose(session.run(None, {"image": image.numpy()})[0], expected, atol=1e-4, rtol=0)


def test_a_method_that_runs_in_numpy_is_not_exported_as_a_constant():
    with pytest.raises(UserError, match="cannot be exported"):
        torch.jit.trace(TrainingFree(method="otsu"), torch.rand(1, 1, 32, 32))
