"""Training configs and checkpoints in format 1, written by commit 951ce15."""

import json
import shutil
import sys
from pathlib import Path
from pydoc import locate

import monai.bundle
import numpy as np
import pytest
import torch
from PIL import Image

from octaseg.api import load_model
from octaseg.bundle.command_line import validate_and_apply_overrides
from octaseg.bundle.loader import open_workflow
from octaseg.cli import main
from octaseg.core.errors import UserError
from octaseg.fine_tuning import fine_tune
from octaseg.io.bundle_files import read_config, replace_target_package, write_config
from octaseg.training.migration import TARGETS, VERSION_KEY, migrate_config, migrate_value

FIXTURES = Path(__file__).with_name("format_1")
COMMANDS = json.loads((FIXTURES / "unfinished/commands.json").read_text())
BUNDLE_NAMES = ["acrross", "adda", "dcda", "fine_tuned", "unet", "vicce"]
MANIFEST, TARGET_MANIFEST = FIXTURES / "octa/manifest.csv", FIXTURES / "oct/manifest.csv"
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


@pytest.fixture
def copy_fixture(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / Path(name).name)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COMMANDS)
def test_unfinished_run_resumes_only_with_its_original_command(name, copy_fixture, run_config, monkeypatch, capsys):
    bundle, overlays, settings = COMMANDS[name]
    for directory in ("octa", "oct", f"unfinished/{name}.work"):
        monkeypatch.chdir(copy_fixture(directory).parent)
    settings = settings | {"overlays": overlays, "output_dir": name}
    for key, value in {"learning_rate": 0.02, "cropper#zoom_probability": 0.1}.items():
        with pytest.raises(UserError, match=rf"\({key} was [^;]*\)"):
            run_config(bundle, "train", **settings, **{key: value})
    run_config(bundle, "train", **settings)
    assert f"Resuming after step {settings['validate_every']}." in capsys.readouterr().err
    expected = torch.load(FIXTURES / f"unfinished/{name}.pt")
    torch.testing.assert_close(torch.load(f"{name}/models/model.pt"), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_bundle_retrains_into_the_current_format(name, run_config, copy_fixture, tmp_path):
    pair_cache = copy_fixture("unfinished/acrross.work/pairs")
    source, settings = FIXTURES / "bundles" / name, {"manifest": MANIFEST, "max_steps": 8}
    settings |= {"target_manifest": TARGET_MANIFEST} if name in ("adda", "dcda") else {"pair_cache": pair_cache}
    run_config(source, "train", output_dir=tmp_path / "run", **settings)
    config, previous_config = read_config(tmp_path / "run", "train"), read_config(source, "train")
    assert config[VERSION_KEY] == 2
    assert config["network_def"] == previous_config["network_def"]
    assert "folder" not in config
    assert torch.load(tmp_path / "run/models/model.pt").keys() == torch.load(source / "models/model.pt").keys()


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_monai_load_returns_the_stored_weights(name):
    network = monai.bundle.load(name, bundle_dir=FIXTURES / "bundles", device="cpu")
    torch.testing.assert_close(network.state_dict(), torch.load(FIXTURES / "bundles" / name / "models/model.pt"))


def test_command_line_overrides_are_validated_against_the_migrated_config():
    parser = open_workflow(FIXTURES / "bundles/acrross", "train").parser
    overrides = {"config_file": str(FIXTURES / "bundles/acrross/configs/train.json"), "objective#dice_wieght": "1"}
    with pytest.raises(UserError, match="did you mean --objective#dice_weight"):
        validate_and_apply_overrides(parser, overrides)


@pytest.mark.parametrize("name", ["unet", "dcda"])
def test_bundle_fine_tunes_into_the_current_format(name, have_equal_weights, tmp_path):
    fine_tune(FIXTURES / "bundles" / name, manifest=MANIFEST, output_dir=tmp_path / "run", max_steps=2)
    assert not have_equal_weights(FIXTURES / "bundles" / name, tmp_path / "run")
    assert [read_config(tmp_path / "run", config)[VERSION_KEY] for config in ("train", "fine_tune")] == [2, 2]
    load_model(tmp_path / "run", backend="runtime")


def test_stored_fine_tuning_config_runs_with_its_settings(run_config, tmp_path):
    settings = {"manifest": MANIFEST, "output_dir": tmp_path / "run", "max_steps": 2}
    parser = run_config(FIXTURES / "bundles/fine_tuned", "inference", overlays=["fine_tune"], **settings)
    assert set(parser.get_parsed_content("comparison").after) == {"dice", "dice_large_vessel"}
    assert read_config(tmp_path / "run", "fine_tune")["tuned_targets"] == ["large_vessel"]


@pytest.mark.parametrize(("command", "name"), [("translate", "dcda"), ("disentangle", "acrross")])
def test_figure_commands_open_the_bundle(command, name, tmp_path):
    scans = [FIXTURES / directory / "scans/eye001_1.png" for directory in ("octa", "oct")]
    arguments = [*scans, "--bundle", FIXTURES / "bundles" / name, "--output", tmp_path / "figure.png"]
    assert main([command, *map(str, arguments)]) == 0
    assert np.std(Image.open(tmp_path / "figure.png")) > 10


def test_packed_bundle_trains_with_its_vendored_package(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.path", sys.path.copy())
    assert main(["pack", str(FIXTURES / "bundles/unet"), "--output", str(tmp_path / "packed.zip")]) == 0
    shutil.unpack_archive(tmp_path / "packed.zip", tmp_path)
    assert read_config(tmp_path / "packed", "train")[VERSION_KEY] == 2
    settings = {"manifest": str(MANIFEST), "output_dir": str(tmp_path / "run"), "max_steps": 1}
    monai.bundle.run(
        "training", config_file=str(tmp_path / "packed/configs/train.json"), logging_file=False, **settings
    )
    assert (tmp_path / "run/models/model.pt").is_file()


@pytest.mark.parametrize("name", ["fine_tuned", "adda"])
def test_migrate_keeps_the_original_configs_exports_and_is_idempotent(name, copy_fixture, capsys):
    bundle, source = copy_fixture(f"bundles/{name}"), FIXTURES / "bundles" / name
    write_config({"cropper#zoom_share": 0, "objective#_target_": "octaseg.adaptation.Adda"}, bundle, "overlay")
    original_configs, original_files = read_files(bundle / "configs"), read_files(source)
    assert main(["migrate", str(bundle)]) == 0
    assert read_files(bundle / "configs_format_1") == original_configs
    migrated_files = read_files(bundle)
    changed_names = {path.name for path, content in original_files.items() if migrated_files[path] != content}
    assert changed_names == ({"train.json", "fine_tune.json"} if name == "fine_tuned" else {"train.json"})
    assert read_config(bundle, "train") == migrate_config(read_config(source, "train")) != read_config(source, "train")
    expected_overlay = {"cropper#zoom_probability": 0, "objective#_target_": "octaseg.training.methods.alignment.Adda"}
    assert read_config(bundle, "overlay") == expected_overlay
    load_model(bundle, backend="runtime")
    assert main(["migrate", str(bundle)]) == 0
    assert "already" in capsys.readouterr().out
    assert read_files(bundle) == migrated_files


def test_interrupted_migration_completes_when_repeated(copy_fixture, monkeypatch):
    bundle, replace_file = copy_fixture("bundles/fine_tuned"), Path.replace
    original_configs = read_files(bundle / "configs")

    def fail_on_train_config(path, destination):
        if destination == bundle / "configs/train.json":
            raise KeyboardInterrupt
        return replace_file(path, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_on_train_config)
        assert main(["migrate", str(bundle)]) != 0
    assert VERSION_KEY not in read_config(bundle, "train")
    assert main(["migrate", str(bundle)]) == 0
    assert [read_config(bundle, name)[VERSION_KEY] for name in ("train", "fine_tune")] == [2, 2]
    assert read_files(bundle / "configs_format_1") == original_configs


def test_migrate_points_a_packed_bundle_at_a_current_package(copy_fixture):
    bundle = copy_fixture("bundles/unet")
    (bundle / "octaseg_0").mkdir()
    (bundle / "octaseg_0/__init__.py").touch()
    for name in ("train", "inference", "evaluate"):
        write_config(replace_target_package(read_config(bundle, name), "octaseg_0"), bundle, name)
    assert main(["migrate", str(bundle)]) == 0
    *module_names, class_name = read_config(bundle, "train")["objective"]["_target_"].split(".")
    assert f"class {class_name}" in bundle.joinpath(*module_names).with_suffix(".py").read_text()
    load_model(bundle, backend="runtime")


def test_every_migrated_target_exists():
    assert [path for path in TARGETS.values() if locate(f"octaseg.{path}") is None] == []


def test_migration_preserves_paths_and_third_party_arguments():
    config = {"output_dir": "folder", "component": {"_target_": "package.Component", "rate": 1, "input": "@folder"}}
    assert migrate_value(config) == config | {"component": config["component"] | {"input": "@run_directory"}}


def test_newer_format_is_rejected(run_config):
    with pytest.raises(UserError, match="training_format_version is 3"):
        run_config("baselines", "train", **{VERSION_KEY: 3})
