"""The layout of a bundle directory, readable without MONAI."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.output_directory import is_system_file

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel has the bundles inside the package; a checkout has them at its root.
_WHEEL_BUNDLES_DIRECTORY = PACKAGE_DIRECTORY / "shipped"
SHIPPED_BUNDLES_DIRECTORY = (
    _WHEEL_BUNDLES_DIRECTORY if _WHEEL_BUNDLES_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent.parent / "bundles"
)

MODEL_FILE = Path("models/model.pt")
CVAE_FILE = Path("models/cvae.pt")
TRAINED_ON_FILE = Path("models/trained_on.txt")
EXPORT_FILE = Path("models/runtime/export.json")
MODEL_CARD_FILE = Path("docs/README.md")
# An allowlist, because a bundle in use accumulates logs and scan lists, which must not be distributed with it.
BUNDLE_FILE_PATTERNS = (
    *("LICENSE", "configs/**/*.json", "configs/logging.conf", "docs/**/*.*"),
    *("models/*.pt", "models/trained_on.txt", "models/runtime/*"),
)
LABEL_SCAN_LIST = "monailabel_train.json"


def find_bundle(bundle: str | Path) -> Path:
    """The directory of `bundle`, which is a path or the name of a shipped bundle."""
    for directory in (Path(bundle).expanduser(), SHIPPED_BUNDLES_DIRECTORY / bundle):
        if (directory / "configs/metadata.json").is_file():
            return directory
    raise UserError(f"{bundle} is neither a shipped bundle nor a directory that holds configs/metadata.json")


def copy_bundle(source: Path, destination: Path) -> None:
    for path in (path for pattern in BUNDLE_FILE_PATTERNS for path in source.glob(pattern)):
        if path.name != LABEL_SCAN_LIST and not is_system_file(path):
            copy_path = destination / path.relative_to(source)
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy_path)


def read_config(bundle: Path, name: str) -> dict[str, Any]:
    path = bundle / "configs" / f"{name}.json"
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"cannot decode {path} as JSON: {error}") from None


def write_config(config: dict[str, Any], bundle: Path, name: str) -> None:
    (bundle / "configs" / f"{name}.json").write_text(json.dumps(config, indent=2) + "\n")


def replace_target_package(config: Any, package_name: str) -> Any:
    """A copy of `config` whose octaseg components, vendored or not, are imported from `package_name`."""
    if isinstance(config, list):
        return [replace_target_package(item, package_name) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: re.sub(r"^octaseg(_[0-9a-f]+)?\.", f"{package_name}.", value)
        if str(key).endswith("_target_") and isinstance(value, str)
        else replace_target_package(value, package_name)
        for key, value in config.items()
    }


def prepend_to_model_card(bundle: Path, text: str) -> None:
    path = bundle / MODEL_CARD_FILE
    path.parent.mkdir(exist_ok=True)
    previous_text = "\n" + path.read_text(encoding="utf-8") if path.exists() else ""
    path.write_text(f"{text}\n{previous_text}", encoding="utf-8")


def compute_weights_digest(bundle: Path) -> str:
    return hashlib.sha256((Path(bundle) / MODEL_FILE).read_bytes()).hexdigest()


def read_trained_on(bundle: Path) -> set[str]:
    """The fingerprints of the training scans; empty if the bundle does not list them."""
    path = bundle / TRAINED_ON_FILE
    return set(path.read_text().split()) if path.exists() else set()


def write_trained_on(fingerprints: Iterable[str], bundle: Path) -> None:
    (bundle / TRAINED_ON_FILE).write_text("\n".join(sorted(set(fingerprints))) + "\n")
