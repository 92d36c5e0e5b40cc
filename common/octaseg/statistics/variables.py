"""Interpretation of a column of text cells as numbers or as categories."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..core.errors import UserError
from ..io.headings import MISSING_VALUES

_QUANTITY_PATTERN = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?((?:[^\W\d_]|[%°/.])*)")
_UNIT_ALIASES = dict.fromkeys(("y", "yr", "yrs", "year", "yo", "y.o.", "y/o"), "years")
# Spellings are merged only if one of these tables covers the whole column.
_BINARY_SPELLINGS = (
    {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "woman": "f"},
    {"y": "y", "yes": "y", "true": "y", "1": "y", "n": "n", "no": "n", "false": "n", "0": "n"},
)


@dataclass(frozen=True)
class Variable:
    name: str
    is_numeric: bool
    cells: Sequence[float | str | None]  # None if missing


def normalize_text(text: str) -> str:
    """The key under which spellings that differ in case or spacing are equal."""
    return " ".join(text.replace("−", "-").casefold().split())


def get_natural_key(text: str) -> list[tuple[float, str]]:
    """A sort key that puts `V2` before `V10`."""
    parts = re.findall(r"(\d+(?:\.\d+)?)|(\D+)", normalize_text(text))
    return [(float(number) if number else math.inf, letters) for number, letters in parts]


def parse_categories(cells: Iterable[str]) -> list[str | None]:
    """Each cell in the most frequent spelling of its category. `None` is a category, as in "retinopathy: none"."""
    texts = [" ".join(cell.split()) for cell in cells]
    keys = {text: _get_category_key(text) for text in texts}
    missing_keys = MISSING_VALUES - {"none"} - ({"-"} if "+" in keys else set())
    keys = {text: key for text, key in keys.items() if key not in missing_keys}
    for spellings in _BINARY_SPELLINGS:
        if spellings.keys() >= set(keys.values()):
            keys = {text: spellings[key] for text, key in keys.items()}
    names: dict[str, str] = {}
    for text, _ in Counter(text for text in texts if text in keys).most_common():
        names.setdefault(keys[text], text)
    return [names[keys[text]] if text in keys else None for text in texts]


def parse_variable(name: str, cells: Sequence[str], *, is_categorical: bool = False) -> Variable:
    """Numeric if most cells are numbers, with a decimal point or comma and an optional unit; then all must be."""
    texts = [normalize_text(cell) for cell in cells]
    matches = {text: _QUANTITY_PATTERN.fullmatch(text) for text in texts if text not in MISSING_VALUES}
    present_texts = [text for text in texts if text in matches]
    is_binary = not all(matches.values()) and any(spellings.keys() >= matches.keys() for spellings in _BINARY_SPELLINGS)
    if is_categorical or is_binary or 2 * sum(bool(matches[text]) for text in present_texts) <= len(present_texts):
        return Variable(name, False, parse_categories(cells))
    remedy = f"correct the manifest, or add --categorical {name}"
    numbers, units = {}, set()
    for text, match in matches.items():
        if match is None or not math.isfinite(number := float(match[1].replace(",", "."))):
            raise UserError(f"column {name} has numbers, but also {text!r:.40}; {remedy}")
        numbers[text] = number
        units.add(_UNIT_ALIASES.get(match[2], match[2]))
    if len(units - {""}) > 1:
        raise UserError(f"column {name} mixes the units {' and '.join(sorted(units - {''})[:2])}; {remedy}")
    return Variable(name, True, [numbers.get(text) for text in texts])


def _get_category_key(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0$", r"\1", normalize_text(text))  # a spreadsheet exports 1 as 1.0
