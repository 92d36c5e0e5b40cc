"""The components that connect a bundle's configs to MONAI's running workflow, and the bundle writer."""

from .bundle_writer import write_adapted_bundle, write_fine_tuned_bundle, write_trained_bundle
from .loader import open_workflow
from .weights import load_network, pick_device
from .workflow import describe_model, get_training_settings, prepare

__all__ = [
    "describe_model",
    "get_training_settings",
    "load_network",
    "open_workflow",
    "pick_device",
    "prepare",
    "write_adapted_bundle",
    "write_fine_tuned_bundle",
    "write_trained_bundle",
]
