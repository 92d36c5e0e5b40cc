"""Biomarkers, as pure functions of masks and a pixel spacing."""

from .columns import MeasurementColumn, describe_columns, format_methods_text
from .masks import Measurements, measure_masks
from .sectors import RADII_MM, SECTORS
from .settings import MeasureSettings

__all__ = [
    "RADII_MM",
    "SECTORS",
    "MeasureSettings",
    "MeasurementColumn",
    "Measurements",
    "describe_columns",
    "format_methods_text",
    "measure_masks",
]
