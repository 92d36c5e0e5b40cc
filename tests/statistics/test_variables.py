import pytest

from octaseg.core.errors import UserError
from octaseg.statistics.variables import parse_categories, parse_variable


def test_numbers_may_have_units_decimal_commas_and_missing_markers():
    variable = parse_variable("age", ["63", " 7,5 y", "NA", "", "70 years", "−1.5", "None"])
    assert variable.is_numeric and variable.cells == [63, 7.5, None, None, 70, -1.5, None]


@pytest.mark.parametrize(
    ("cell", "message"), [(">90", "also '>90'"), ("1e999", "also"), ("6 months", "mixes the units")]
)
def test_numeric_column_with_an_invalid_cell_is_rejected(cell, message):
    with pytest.raises(UserError, match=message):
        parse_variable("age", ["63 y", "70", cell])
    assert not parse_variable("age", ["63 y", "70", cell], is_categorical=True).is_numeric


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["DR", "dr ", "DR", "Mild  DR", "n/a"], ["DR", "DR", "DR", "Mild DR", None]),
        (["Male", "m", "F", "female", "Male"], ["Male", "Male", "F", "F", "Male"]),
        (["None", "mild", "-"], ["None", "mild", None]),
        (["+", "-"], ["+", "-"]),
        (["1", "1.0", "2"], ["1", "1", "2"]),
        (["M", "Male", "L"], ["M", "Male", "L"]),
    ],
)
def test_spellings_of_one_category_are_merged(cells, expected):
    assert parse_categories(cells) == expected


def test_yes_and_no_may_be_mixed_with_digits():
    assert parse_variable("smoker", ["1", "0", "1", "yes"]).cells == ["1", "0", "1", "1"]
