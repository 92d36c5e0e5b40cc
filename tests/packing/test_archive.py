import shutil
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import monai.bundle
import pandas as pd
import pytest
import torch

from octaseg import cli
from octaseg.api import load_model
from octaseg.bundle.packing import pack
from octaseg.core.errors import UserError
from octaseg.io.bundle_files import find_bundle, read_config, write_config

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


def get_vendored_package_name(bundle):
    (package,) = bundle.glob("octaseg_*")
    return package.name


def test_a_downloaded_zip_loads_trains_and_infers_without_octaseg(archive, cohort, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive.parent)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        monai.bundle.download(name="retina", url=url, bundle_dir=tmp_path, progress=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in [name for name in sys.modules if name.partition(".")[0] == "octaseg"]:
        monkeypatch.setitem(sys.modules, name, None)  # importing it now fails
    bundle, run = tmp_path / "retina", tmp_path / "run"

    network = monai.bundle.load("retina", bundle_dir=tmp_path)
    assert type(network).__module__.startswith(get_vendored_package_name(bundle))
    torch.testing.assert_close(network.state_dict(), torch.load(bundle / "models/model.pt"))

    common_settings = {"manifest": str(cohort), "logging_file": False}
    small_config = {"max_steps": 2, "labelled_crops": 2, "pair_crops": 0, "wide_crops": 0}
    monai.bundle.run(
        config_file=str(bundle / "configs/train.json"), output_dir=str(run), **common_settings, **small_config
    )
    shutil.rmtree(bundle)  # the run must be self-contained
    results = {"output_dir": str(tmp_path / "results"), "masks_only": True}
    monai.bundle.run(config_file=str(run / "configs/inference.json"), **results, **common_settings)
    assert set(pd.read_csv(tmp_path / "results/results.csv")["status"]) == {"ok"}
    assert get_vendored_package_name(run) != type(network).__module__.partition(".")[0]
    torch.testing.assert_close(
        monai.bundle.load("run", bundle_dir=tmp_path).state_dict(), torch.load(run / "models/model.pt")
    )


def test_a_zip_has_the_required_files_and_no_runtime_artefacts(packed_bundle, tmp_path):
    for artefact in ("configs/monailabel_train.json", "results/results.csv", "models/model.ts"):
        (packed_bundle / artefact).parent.mkdir(exist_ok=True)
        (packed_bundle / artefact).write_text("{}")
    pack(packed_bundle, tmp_path / "again.zip")
    names = {name.removeprefix("again/") for name in ZipFile(tmp_path / "again.zip").namelist()}
    assert {"LICENSE", "docs/README.md", "models/model.pt", "configs/metadata.json", "requirements.txt"} <= names
    assert not {"configs/monailabel_train.json", "results/results.csv", "models/model.ts"} & names
    assert len({name.partition("/")[0] for name in names if name.startswith("octaseg")}) == 1
    requirements = read_config(packed_bundle, "metadata")["required_packages_version"]
    assert {"scipy", "torch", "monai"} <= requirements.keys() and "octaseg" not in requirements


def test_a_method_without_training_packs_ready_to_use(cohort, tmp_path):
    assert pack("baselines", tmp_path / "otsu.zip", overlays=["methods/otsu"])
    shutil.unpack_archive(tmp_path / "otsu.zip", tmp_path)
    scan = cohort.parent / "scans/eye001_1.png"
    expected = load_model("baselines", overlays=["methods/otsu"]).segment(scan)["vessel"]
    assert (load_model(tmp_path / "otsu").segment(scan)["vessel"] == expected).all()
    labels = read_config(tmp_path / "otsu", "metadata")["network_data_format"]["outputs"]["pred"]["channel_def"]
    assert labels == {"0": "background", "1": "vessel", "3": "faz"}


def test_an_overlay_that_changes_training_excludes_the_weights(tmp_path):
    assert not pack("acrross", tmp_path / "paper.zip", overlays=["paper"])
    shutil.unpack_archive(tmp_path / "paper.zip", tmp_path)
    assert not (tmp_path / "paper/models").exists()
    assert (
        read_config(tmp_path / "paper", "train")["crop_size"]
        == read_config(find_bundle("acrross"), "paper")["crop_size"]
    )


def test_weights_that_do_not_fit_are_not_packed(packed_bundle, tmp_path):
    config = read_config(packed_bundle, "inference")
    config["network_def"]["stem_channels"] += 1
    write_config(config, packed_bundle, "inference")
    with pytest.raises(UserError, match="does not fit"):
        pack(packed_bundle, tmp_path / "wrong.zip")
    assert not (tmp_path / "wrong.zip").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("existing.zip", [], "already exists"),
        ("a,b.zip", [], "NAME.zip"),
        ("faz_detection.zip", [], "'detection'"),
        ("new.zip", ["--overlay", "papr"], "paper"),
        ("new.zip", ["--fov_mm", "300"], "300"),
    ],
)
def test_an_invalid_pack_option_is_reported_and_writes_nothing(tmp_path, capsys, name, options, message):
    (tmp_path / "existing.zip").write_text("user content")
    assert cli.main(["pack", "acrross", "--output", str(tmp_path / name), *options]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]


def test_the_shipped_bundles_are_copied_without_overwriting(tmp_path):
    assert cli.main(["bundles", str(tmp_path)]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"acrross", "baselines", "dcda"}
    (tmp_path / "acrross/models/model.pt").write_text("user content")
    assert cli.main(["bundles", str(tmp_path)]) == 1
    assert (tmp_path / "acrross/models/model.pt").read_text() == "user content"


def test_file_manager_metadata_is_not_packed(packed_bundle, tmp_path):
    (packed_bundle / "configs/._inference.json").write_bytes(b"\0\5\26\7\xff")
    pack(packed_bundle, tmp_path / "again.zip")
    assert not [name for name in ZipFile(tmp_path / "again.zip").namelist() if "/._" in name]
