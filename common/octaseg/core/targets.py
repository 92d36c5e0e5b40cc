"""The registry of segmentation targets. A name that is not built in is a custom target, which may overlap any other."""

import re
from collections.abc import Iterable

from .errors import UserError

VESSEL = "vessel"  # all vessels: capillaries and large vessels
LARGE_VESSEL = "large_vessel"
FAZ = "faz"
GRADABLE = "gradable"  # a mask from the scan check, which is stored and corrected like those of the targets
VESSEL_TARGETS = (VESSEL, LARGE_VESSEL)
BUILTIN_TARGETS = (*VESSEL_TARGETS, FAZ)
# Prefixes of columns in results.csv that a custom target of the same name would overwrite.
RESERVED_NAMES = ("background", "capillary", "excluded", "gradable", "label", "nonperfusion", "valid")


def sort_targets(names: Iterable[str]) -> list[str]:
    """Validate `names` and return them in channel order: vessel targets, custom targets as given, then the FAZ."""
    unique_names = list(dict.fromkeys(names))
    for name in unique_names:
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name)) or name in RESERVED_NAMES:
            raise UserError(
                f"invalid target name {name!r}; use up to 40 lowercase letters, digits and underscores, "
                f"and none of {', '.join(RESERVED_NAMES)}"
            )
    return sorted(unique_names, key=_get_channel_rank)


def _get_channel_rank(name: str) -> int:
    return {VESSEL: -2, LARGE_VESSEL: -1, FAZ: 1}.get(name, 0)


def get_custom_targets(names: Iterable[str]) -> list[str]:
    return [name for name in sort_targets(names) if name not in BUILTIN_TARGETS]


def get_label_column(target: str) -> str:
    """The manifest column that holds the path of the label."""
    return f"{target}_label"


def get_mask_column(target: str) -> str:
    """The column of results.csv that holds the path of the mask."""
    return f"{target}_mask"


def get_label_values(names: Iterable[str] = BUILTIN_TARGETS) -> dict[str, int]:
    """Each target's value in a single label map, where the highest value wins. Custom targets follow the built-in."""
    selected_names = sort_targets(names)
    all_names = (*BUILTIN_TARGETS, *get_custom_targets(selected_names))
    return {name: all_names.index(name) + 1 for name in selected_names}
