"""The scan check: what a scan is, its scale, its quality, and which part of it is gradable."""

from .assess import assess_quality, inspect_scan
from .check import ANY_MODALITY, ScanCheck, ScanContext, check_scan, select_measured_region
from .findings import Findings
from .measurement import CheckedMeasurements, measure_scan

__all__ = [
    "ANY_MODALITY",
    "CheckedMeasurements",
    "Findings",
    "ScanCheck",
    "ScanContext",
    "assess_quality",
    "check_scan",
    "inspect_scan",
    "measure_scan",
    "select_measured_region",
]
