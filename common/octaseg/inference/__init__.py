"""Running a model over scans. The exports that require the `train` extra are imported on first use."""

from importlib import import_module
from typing import Any

_MODULES_BY_EXPORT = {
    "Analysis": "analysis",
    "Evaluation": "evaluation",
    "FlipAveragingInferer": "inferer",
    "ScanInferer": "inferer",
    "Segmenter": "segmenter",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES_BY_EXPORT[name]}", __name__), name)
