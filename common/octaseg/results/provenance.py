"""The library versions and the simulated data that went into a run."""

import os
import platform
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version

from .. import __version__
from ..core.record import Record
from ..simulation.cohort import INVENTORY_FILE

LIBRARIES = ("monai", "torch", "numpy", "scipy", "scikit-image", "opencv-python-headless", "pillow")


def count_simulated_scans(records: Sequence[Record]) -> int:
    """The number of scans in directories that the simulator wrote."""
    directories = Counter(record.image.parent.parent for record in records if record.image.is_absolute())
    return sum(count for directory, count in directories.items() if os.path.lexists(directory / INVENTORY_FILE))


def format_scan_count(records: Sequence[Record]) -> str:
    """The number of scans as text for a model card."""
    if (simulated_count := count_simulated_scans(records)) == len(records):
        return f"{simulated_count} SIMULATED scans"
    return f"{len(records)} scans" + (f" ({simulated_count} of them SIMULATED)" if simulated_count else "")


def get_current_versions() -> dict[str, str | None]:
    library_versions = {name: get_installed_version(name) for name in LIBRARIES}
    return {"octaseg": __version__, "python": platform.python_version(), **library_versions}


def get_installed_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:  # an optional dependency, or installed under another distribution name
        return None
