"""Fine-tuning a bundle on a user's labels. `fine_tune.json` is an overlay for any bundle's `inference.json`."""

from pathlib import Path
from typing import Any

from ..bundle import open_workflow
from ..bundle.monai_integration import FINE_TUNING_CONFIG
from ..training.methods.fine_tuning import FineTuningComparison


def fine_tune(bundle: str | Path = "acrross", **settings: Any) -> FineTuningComparison:
    """`settings` override the keys of `fine_tune.json`; pass at least `manifest` and `output_dir`."""
    workflow = open_workflow(bundle, "inference", overlays=[FINE_TUNING_CONFIG], **settings)
    workflow.run()
    return workflow.parser.get_parsed_content("comparison")
