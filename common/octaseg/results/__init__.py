"""The output directory: masks, tables and the report, written so that a run can be resumed."""

from .directory import ResultFolder
from .locations import SourceUnavailableError
from .scan_result import ScanResult
from .study import Study, open_study
from .summary import Summary

__all__ = ["ResultFolder", "ScanResult", "SourceUnavailableError", "Study", "Summary", "open_study"]
