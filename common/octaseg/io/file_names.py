"""The laterality, field size, slab and date in the file names that scanners export.

Only whole words count, and a value is returned only if it is unique. The layouts differ by vendor, for example:

    ID_Last_First__123_Angio Retina_OD_2021-03-04_10-15-00_F_1950-01-02_Enface-304x304-Superficial.png  (Optovue)
    Last_First_ID_19500102_Female_Angiography 3x3 mm_20210304101500_OD_20210305120000_Angiography_Deep.bmp  (Zeiss)
    ID_Angio (6mmx6mm)_3-4-2021_10-15-0_OD_sn1234_FlowCube_z.png  (Zeiss)
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from typing import TypeVar

from ..core.record import WidthOnly, parse_laterality

Value = TypeVar("Value")

MM_PER_DEGREE = 0.29
_NOMINAL_TOLERANCE = 0.15  # a file name has the nominal size; the true size varies with the axial length
_MIN_FOV_MM, _MAX_FOV_MM, _MAX_SINGLE_LENGTH_MM = 2, 30, 15
_FIRST_SCAN_YEAR = 2013  # OCTA scanners were first sold in 2014, so an earlier date is a birth date


def _compile_word(pattern: str) -> re.Pattern[str]:
    """Match `pattern` as a whole word in any letter case. An underscore separates words."""
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


# In decreasing priority, since a single letter may be an initial. IS/OS is a retinal layer.
_LATERALITY_PATTERNS = (
    _compile_word(r"(?<!IS[-_ ])(OD|OS)"),
    _compile_word(r"(right|left)(?:[-_ ]?eye)?"),
    re.compile(r"(?:^|(?<=[-_/(]))(?<![-_][A-EG-LN-Z][-_])([RL]E?)(?![-_][A-EG-LN-Z][-_])(?=[-_/)]|\.[a-zA-Z]|$)"),
)
_LENGTH = r"(\d+(?:[.,]\d+)?) ?(?:(mm|°|deg(?:rees?)?|px)(?:(?<=mm)[²2])?)?"
_FOV_PATTERN = _compile_word(rf"(?:angio|octa)?{_LENGTH} ?[x×] ?{_LENGTH}(?![.,]\d(?!\d))(?![x×]\d)")
_WIDTH_PATTERN = _compile_word(r"(?<!\d[.,])(\d+(?:[.,]\d+)?) ?mm")
_DEGREE_VENDOR_PATTERN = _compile_word("heidelberg|spectralis|heyex|svc|dvc|svp|icp|nflvp")
_SLAB_PATTERNS = {
    "superficial": _compile_word("superficial|scp|svp|svc|srl"),
    "intermediate": _compile_word("intermediate|icp"),
    "deep": _compile_word("deep|dcp|dvp|dvc|drl"),
    "outer_retina": _compile_word("outer(?:[-_ ]?retina)?|avascular"),
    "choriocapillaris": _compile_word("chorio[-_ ]?capillaris|choroid[-_ ]?capillary|choriocap|(?-i:CC)"),
    "choroid": _compile_word("choroid(?![-_ ]?capillary)"),
    "vitreous": _compile_word("vitreous|vri"),
    "radial_peripapillary": _compile_word("rpc|rpcp|radial[-_ ]peripapillary"),
    "retina": _compile_word(r"(?<!angio[-_ ])(?<!outer[-_ ])(?:(?:whole|full)[-_ ]?)?retina(?=\.\w+$|$)"),
}
_DATE_PATTERN = re.compile(
    r"(?<![^\W_])(?:(?P<year>\d{4})(?P<separator>[-_.]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)"
    r"|(?P<first>\d\d?)(?P<mark>[-_.])(?P<second>\d\d?)(?P=mark)(?P<last_year>\d{4}))"
    r"(?P<time>[-_ T]?(?:[01]\d|2[0-3])[0-5]\d[0-5]\d|[-_ T](?:[01]?\d|2[0-3])[-_.][0-5]?\d[-_.][0-5]?\d)?(?![^\W_])"
)
_SEX = "(?:m|f|male|female|unknown|other)"
_BIRTH_PREFIX_PATTERN = re.compile(rf"(?<![^\W_])(?:dob|born|birth(?:[-_ ]?(?:date|day))?|geb|{_SEX})[\W_]*$", re.I)
_BIRTH_SUFFIX_PATTERN = re.compile(rf"[\W_]+{_SEX}(?![^\W_])", re.IGNORECASE)
_SCAN_WORD_PATTERN = _compile_word(r"OD|OS|angio\w*?|octa|scan|exam|visit|\d+(?:mm)?x\d+(?:mm)?")


def find_laterality(name: str) -> str | None:
    for pattern in _LATERALITY_PATTERNS:
        if words := pattern.findall(name):
            return _get_unique(map(parse_laterality, words))
    return None


def find_fov(name: str) -> tuple[float, float] | None:
    """(height, width) in mm. Pixel counts and angles are ignored."""
    sizes = set()
    for width_text, width_unit, height_text, height_unit in _FOV_PATTERN.findall(name):
        height, width = (float(text.replace(",", ".")) for text in (height_text, width_text))
        unit = (width_unit or height_unit).lower()
        is_angle = not unit and width >= 10 and width % 5 == 0 and _DEGREE_VENDOR_PATTERN.search(name)
        is_whole_number = height == width or (height.is_integer() and width.is_integer())  # not 1.3x3 in "p.1.3x3"
        is_in_range = min(height, width) >= _MIN_FOV_MM and max(height, width) <= _MAX_FOV_MM
        if unit in ("", "mm") and is_whole_number and is_in_range and not is_angle:
            sizes.add((height, width))
    if not sizes:
        widths = (float(text.replace(",", ".")) for text in _WIDTH_PATTERN.findall(_FOV_PATTERN.sub("", name)))
        return _get_unique(
            WidthOnly((width, width)) for width in widths if _MIN_FOV_MM <= width <= _MAX_SINGLE_LENGTH_MM
        )
    return _get_unique(sizes)


def is_fov_consistent(named_fov: tuple[float, float], fov_mm: tuple[float, float]) -> bool:
    """Whether `fov_mm` is near the size in a file name, whose order is unknown and whose unit may be degrees."""
    is_width_only = isinstance(named_fov, WidthOnly) or isinstance(fov_mm, WidthOnly)
    combine = any if is_width_only else all
    return any(
        combine(
            abs(length / (nominal * scale) - 1) <= _NOMINAL_TOLERANCE
            for nominal, length in zip(sorted(named_fov), sorted(fov_mm), strict=True)
        )
        for scale in ((1, MM_PER_DEGREE) if max(named_fov) in (10, 15, 20, 25, 30) and min(named_fov) >= 10 else (1,))
    )


def find_slab(name: str) -> str | None:
    """The canonical name of the slab. The text after the last date has priority: a patient's name precedes it."""
    for text in _DATE_PATTERN.sub("\0", name).rpartition("\0")[2], name:
        if slabs := [slab for slab, pattern in _SLAB_PATTERNS.items() if pattern.search(text)]:
            return _get_unique(slabs)
    return None


def find_scan_date(name: str) -> str | None:
    """The ISO date of the acquisition; None if the date could be a birth date, or if its order is ambiguous."""
    matches = list(_DATE_PATTERN.finditer(name))
    dates, timestamps = [], []
    for match in matches:
        parsed_dates = set(_parse_date(match, is_month_first=bool(re.search(r"_sn\d+_", name))))
        if len(parsed_dates) != 1 or not date(_FIRST_SCAN_YEAR, 1, 1) <= min(parsed_dates) <= date.today():
            continue
        prefix, scan_date = name[: match.start()], parsed_dates.pop().isoformat()
        if re.search("[1-9]", match["time"] or ""):
            timestamps.append((scan_date, match[0].isdecimal()))
        elif not _BIRTH_PREFIX_PATTERN.search(prefix) and not _BIRTH_SUFFIX_PATTERN.match(name, match.end()):
            # A child's birth date is recent too: it follows a name, and precedes the description of the scan.
            follows_name = re.search(r"[^\W\d_]{2,}[-_ ,^]", prefix.rpartition("/")[2])
            if not follows_name or _SCAN_WORD_PATTERN.search(prefix) or find_laterality(prefix) or match != matches[0]:
                dates.append(scan_date)
    if timestamps and all(is_compact for _, is_compact in timestamps):
        return min(timestamps)[0]  # Zeiss appends the time of the export
    return _get_unique([scan_date for scan_date, _ in timestamps] or dates)


def _parse_date(match: re.Match[str], *, is_month_first: bool) -> Iterator[date]:
    """Every valid reading of a match of `_DATE_PATTERN`."""
    if match["year"]:
        orders = [("year", "month", "day")]
    else:
        month_first, day_first = ("last_year", "first", "second"), ("last_year", "second", "first")
        orders = [month_first] if is_month_first else [day_first] if match["mark"] == "." else [month_first, day_first]
    for order in orders:
        with suppress(ValueError):
            yield date(*(int(match[group]) for group in order))


def _get_unique(values: Iterable[Value]) -> Value | None:
    unique_values = set(values)
    return unique_values.pop() if len(unique_values) == 1 else None
