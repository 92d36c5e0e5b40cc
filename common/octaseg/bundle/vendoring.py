"""A packed bundle vendors a copy of this package, under a name that is unique to the bundle."""

import hashlib
import re
import shutil
from importlib.metadata import requires
from pathlib import Path

from ..core.errors import TRAINING_EXTRA
from ..io.bundle_files import PACKAGE_DIRECTORY, read_config, replace_target_package, write_config
from ..results.provenance import get_installed_version
from .monai_adapter import EXTEND_PATH_EXPRESSION

PACKAGE_NAME = __name__.partition(".")[0]
IS_VENDORED = PACKAGE_NAME != "octaseg"
REQUIREMENTS_FILE = "requirements.txt"


def has_vendored_package(bundle: Path) -> bool:
    return any(bundle.glob("octaseg_*/__init__.py"))


def vendor_package(bundle: Path) -> None:
    """Copy the running package into an otherwise complete bundle, and point its configs at the copy."""
    package_directory = bundle / "octaseg"
    shutil.copytree(PACKAGE_DIRECTORY, package_directory, ignore=shutil.ignore_patterns("__pycache__", "shipped", ".*"))
    package_name = package_directory.rename(bundle / f"octaseg_{_compute_directory_digest(bundle)}").name
    for path in (bundle / "configs").rglob("*.json"):
        config_name = path.relative_to(bundle / "configs").with_suffix("").as_posix()
        config = replace_target_package(read_config(bundle, config_name), package_name)
        if "initialize" in config and EXTEND_PATH_EXPRESSION not in config["initialize"]:
            config["initialize"].insert(0, EXTEND_PATH_EXPRESSION)
        write_config(config, bundle, config_name)
    requirements = _list_requirements()
    (bundle / REQUIREMENTS_FILE).write_text("\n".join(requirements) + "\n")
    names = [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements]
    versions = {name: version.partition("+")[0] for name in names if (version := get_installed_version(name))}
    metadata = read_config(bundle, "metadata")
    metadata["required_packages_version"] = versions
    tensors = metadata["network_data_format"]
    if "post_processed_outputs" in tensors:  # MONAI Label takes the names of the label map's values from `outputs`
        tensors["outputs"]["pred"]["channel_def"] = tensors["post_processed_outputs"]["pred"]["channel_def"]
    write_config(metadata, bundle, "metadata")


def _list_requirements() -> list[str]:
    """A packed bundle runs through MONAI, so it needs the training extra as well as the base dependencies."""
    if IS_VENDORED:
        return (PACKAGE_DIRECTORY.parent / REQUIREMENTS_FILE).read_text().splitlines()
    extra_marker = rf"""\s*(;|and)\s*extra == ['"]{TRAINING_EXTRA}['"]"""
    requirements = (re.sub(extra_marker, "", requirement) for requirement in requires(PACKAGE_NAME) or ())
    return [requirement for requirement in requirements if "extra ==" not in requirement]


def _compute_directory_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in directory.rglob("*") if path.is_file()):
        digest.update(path.relative_to(directory).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]
