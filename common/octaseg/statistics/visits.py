"""The chronological order of visit labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from ..core.errors import UserError
from .variables import get_natural_key, normalize_text

_DATE_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y")
_NAMED_DATE_FORMATS = ("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %Y", "%d %B %Y", "%B %d %Y", "%B %Y")
_TIME_PATTERN = re.compile(r"[t ](\d\d?):(\d\d)(?::\d\d(?:\.\d+)?)?z?$")
_DAYS_BY_UNIT = {"h|hr|hour": 1 / 24, "d|day": 1, "w|wk|week": 7, "m|mo|mth|month": 365 / 12, "y|yr|year": 365}
# Phases that need no number. Visits with a number or a duration have phase 0.
_PHASES = {
    "screening|screen": -2,
    "baseline|base|bl|initial|first|before|pre ?(op|operative|treatment)?": -1,
    "follow ?up|fu|second|after|post ?(op|operative|treatment)?": 1,
    "final|last|end|exit": 2,
}


def sort_visits(labels: Iterable[str]) -> list[str] | None:
    """The distinct labels, earliest first; None if they do not reveal an order.

    Understands numbers, dates, a common prefix (`V2`, `V10`), durations (`week 6`, `3m`) and words such as `baseline`.
    """
    labels = list(dict.fromkeys(labels))
    if len(labels) < 2:
        return labels
    if date_orders := _find_date_orders(labels):
        if len(date_orders) > 1:
            raise UserError(
                f"the order of visits such as {labels[0]!r} depends on whether the day or the month comes first; "
                "write dates as YYYY-MM-DD"
            )
        return list(date_orders.pop())
    texts = {label: re.sub(r"(?<=\w)[ _-]+|_", " ", normalize_text(label)).replace(",", ".") for label in labels}
    phases = {label: _find_phase(text) for label, text in texts.items()}
    numbered = {label: _parse_numbered_visit(text) for label, text in texts.items() if not phases[label]}
    positions = {label: visit[1] for label, visit in numbered.items() if visit}
    scales = {visit[0] for visit in numbered.values() if visit and (visit[0] or visit[1])}  # 0 is on every scale
    keys = {label: (phases[label], positions.get(label, 0)) for label in labels}
    is_follow_up_ambiguous = bool(numbered) and 1 in phases.values() and len(labels) > 2
    if len(positions) < len(numbered) or len(scales) > 1 or is_follow_up_ambiguous:
        return None
    return sorted(labels, key=keys.__getitem__) if len(set(keys.values())) == len(labels) else None


def sort_visits_for_display(labels: Iterable[str]) -> list[str]:
    """Chronological where that is known, and alphabetical otherwise."""
    labels = sorted(set(labels), key=get_natural_key)
    with suppress(UserError):
        return sort_visits(labels) or labels
    return labels


def are_dates(labels: Sequence[str]) -> bool:
    return bool(labels and _find_date_orders(labels))


def _find_date_orders(labels: Sequence[str]) -> set[tuple[str, ...]]:
    """The order under each date format that fits all labels."""
    orders = set()
    for date_format in (*_DATE_FORMATS, *_NAMED_DATE_FORMATS):
        with suppress(ValueError):
            orders.add(tuple(sorted(labels, key=lambda label: _parse_date(label, date_format))))
    return orders


def _parse_date(label: str, date_format: str) -> tuple[datetime, tuple[int, ...]]:
    text = normalize_text(label)
    time = _TIME_PATTERN.search(text)
    text = re.sub(r"[-/., ]+", " ", text[: time.start()] if time else text).strip()
    if date_format == "%Y%m%d" and len(text) != 8:
        raise ValueError(f"{label!r} does not have 8 digits")
    return datetime.strptime(text, date_format), tuple(map(int, time.groups())) if time else ()


def _find_phase(text: str) -> int:
    return next((phase for pattern, phase in _PHASES.items() if re.fullmatch(f"(?:{pattern})(?: visit)?", text)), 0)


def _parse_numbered_visit(text: str) -> tuple[str, float] | None:
    """The label's scale, which is "days" or the words around its number, and its position on that scale."""
    if not (match := re.fullmatch(r"(\D*?)(-?\d+(?:\.\d+)?)(?:st|nd|rd|th)?(\D*)", text)):
        return None
    words, number = f"{match[1]} {match[3]}".strip(), float(match[2])
    for pattern, day_count in _DAYS_BY_UNIT.items():
        if re.fullmatch(f"(?:{pattern})s?", words):
            return "days", number * day_count
    return {"visit": "v"}.get(words, words), number
