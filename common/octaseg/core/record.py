"""The metadata of a scan that is known before it is read: one manifest row, or one file of a directory."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from .errors import UserError

FOV_RANGE_MM = (0.5, 40.0)  # the widest montages span about 30 mm
AXIAL_LENGTH_RANGE_MM = (14.0, 40.0)
LATERALITY_ALIASES = {"od": "OD", "r": "OD", "re": "OD", "right": "OD", "os": "OS", "l": "OS", "le": "OS", "left": "OS"}
CHECK_NAMES = ("modality", "scale", "fovea", "faz", "gradable")  # the scan checks that a user can override
NUMBER_PATTERN = r"\+?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?)"  # with a decimal point or comma

_FOV_PATTERN = re.compile(  # an area unit is valid only after two lengths: 9 mm² is not a width
    rf"{NUMBER_PATTERN}\s*(?:mm)?(?:\s*(?:[x×✕*]|by)\s*{NUMBER_PATTERN}\s*(?:mm(?:²|\^?2)?)?)?", re.IGNORECASE
)
# Windows reserves these names in any directory, with any suffix.
_DEVICE_NAME_PATTERN = re.compile(r"(?:^|(?<=/))(?=(?:CON|PRN|AUX|NUL|(?:COM|LPT)[\d¹²³])[./])", re.IGNORECASE)
_MAX_COMPONENT_BYTES = 100
_MAX_DIRECTORY_DEPTH = 4


@dataclass(frozen=True, kw_only=True)
class Record:
    image: Path
    name: str  # the display name in tables, logs and reports; `study_id` if the manifest has one
    output_stem: str  # see `build_output_stem`
    has_study_id: bool = False  # whether `name` is one, so that no output may show the source's name or path
    has_default_fov: bool = False  # whether `fov_mm` is the command's default, which a study keeps
    manifest: str = ""  # the manifest's path; repeats never pair across manifests
    patient_id: str = ""
    eye_id: str = ""
    visit: str = ""
    slab: str = ""
    modality: str = ""  # not a manifest column: `Scan.modality`, for grouping repeats
    split: str = ""  # "train", "val", "test" or empty
    scanner: str = ""
    fov_mm: tuple[float, float] | None = None  # height, width; a `WidthOnly` if one number was given
    reviewed_fov_mm: str | None = None  # set by a grader; it overrules `fov_mm`, the header and the file name
    laterality: str | None = None
    axial_length_mm: float | None = None
    fovea: tuple[float, float] | None = None  # row, column, in the file's pixel order
    labels: dict[str, Path] = field(default_factory=dict)  # keyed by target name
    label_mask: Path | None = None
    exclude: bool = False  # omit the scan from summaries and statistics
    override_checks: tuple[str, ...] = ()  # from CHECK_NAMES
    extra: dict[str, str] = field(default_factory=dict)  # user-defined columns, copied to the results


class WidthOnly(tuple[float, float]):
    """A field size given as one number. It equals (width, width), but the reader assumes square pixels."""

    def __repr__(self) -> str:
        return f"WidthOnly({super().__repr__()})"  # stored in result directories and checkpoints


def parse_fov(value: object) -> tuple[float, float] | None:
    """(height, width) in mm from 3, "3 mm", "15x9" (width first) or a (height, width) pair; None if empty."""
    if isinstance(value, WidthOnly):
        return value
    if value is None or not str(value).strip():
        return None
    text = "x".join(map(str, reversed(value))) if isinstance(value, tuple | list) else str(value).strip()
    match = _FOV_PATTERN.fullmatch(text)
    lengths = [float(length.replace(",", ".")) for length in match.groups() if length] if match else []
    minimum, maximum = FOV_RANGE_MM
    if not lengths or not all(minimum <= length <= maximum for length in lengths):
        raise UserError(f"fov_mm is {value!r}; expected {minimum:g} to {maximum:g} millimetres, such as 3, 4.5 or 15x9")
    return WidthOnly((lengths[0], lengths[0])) if len(lengths) == 1 else (lengths[1], lengths[0])


def format_fov(fov_mm: tuple[float, float]) -> str:
    """The inverse of `parse_fov`, to four significant digits."""
    return f"{fov_mm[1]:.4g}" if isinstance(fov_mm, WidthOnly) else f"{fov_mm[1]:.4g}x{fov_mm[0]:.4g}"


def parse_laterality(value: str | None) -> str | None:
    """Normalize an alias to "OD" or "OS"; None if empty."""
    alias = re.sub(r"[\s.]|eye", "", (value or "").lower())
    if alias and alias not in LATERALITY_ALIASES:
        raise UserError(f"laterality is {value!r}; expected OD or OS (or R, L, right, left)")
    return LATERALITY_ALIASES.get(alias)


def parse_check_names(value: str | Iterable[str]) -> tuple[str, ...]:
    """The members of CHECK_NAMES in a list, or in a text such as "scale; fovea". "all" stands for every check."""
    names = set(re.findall(r"[^\s,;]+", (value if isinstance(value, str) else " ".join(value)).lower()))
    if names - {*CHECK_NAMES, "all"}:
        raise UserError(f"override_checks is {value!r}; expected all, or any of {', '.join(CHECK_NAMES)}")
    return tuple(name for name in CHECK_NAMES if names & {name, "all"})


def build_output_stem(name: str, *, is_file_name: bool = True, occurrence: int = 1) -> str:
    """A sanitized relative path without suffix, for the files that are generated from the scan `name`.

    It ends in a digest of the exact name, so `OD.png`, `OD.tif` and `od.png` differ on any file system, and no stem
    depends on the other scans.
    """
    digest = hashlib.sha256(f"{occurrence}:{name}".encode(errors="surrogatepass")).hexdigest()[:8]
    path = PurePosixPath(name.replace("\\", "/").removesuffix(".gz"))
    components = [*path.parent.parts[-_MAX_DIRECTORY_DEPTH:], path.stem] if is_file_name else [name]
    stem = "/".join(filter(None, map(_sanitize_component, components))) or "scan"
    return _DEVICE_NAME_PATTERN.sub("_", f"{stem}-{digest}")


def _sanitize_component(component: str) -> str:
    return re.sub(r"[^\w.-]+", "_", component).encode()[:_MAX_COMPONENT_BYTES].decode(errors="ignore").strip("._-")
