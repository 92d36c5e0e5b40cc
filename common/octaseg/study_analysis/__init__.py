"""The commands that work on a whole study: group statistics, change between visits, and averaged repeats."""

from .average.command import AverageResult, run_average
from .change.command import ChangeResult, run_change
from .stats.command import StatisticsResult, run_statistics

__all__ = ["AverageResult", "ChangeResult", "StatisticsResult", "run_average", "run_change", "run_statistics"]
