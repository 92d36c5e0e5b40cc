"""Opening a bundle's config from Python."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from ..io.bundle_files import find_bundle, replace_target_package
from .vendoring import PACKAGE_NAME


def open_workflow(
    bundle: str | Path, config: str, *, overlays: Sequence[str | Path] = (), **settings: Any
) -> ConfigWorkflow:
    """`config` and `overlays` name files in the bundle's `configs`, without `.json`. Call `run()` on the result.

    An overlay from elsewhere is given as a `Path`. A packed bundle runs on this package, not on its vendored copy.
    """
    directory = find_bundle(bundle) / "configs"
    files = [str(name if isinstance(name, Path) else directory / f"{name}.json") for name in (config, *overlays)]
    logger = logging.getLogger("monai.bundle.workflows")  # it warns about `logging_file=False`
    was_disabled, logger.disabled = logger.disabled, True
    try:
        workflow = ConfigWorkflow(
            files, workflow_type="train" if config == "train" else "infer", logging_file=False, **settings
        )
    finally:
        logger.disabled = was_disabled
    workflow.parser.set(replace_target_package(workflow.parser.get(), PACKAGE_NAME))
    workflow.initialize()
    return workflow
