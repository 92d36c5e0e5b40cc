import csv

import numpy as np
import pytest

from octaseg.io.table_writer import write_table


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    values = ["=1+1.png", " @a", "+a", "-2+3", "-3.5", -3.5, np.float32(0.25), 'é,"\n眼', None, float("nan")]
    write_table(({"=x": value, "other": 1} for value in values), tmp_path / "t.csv", columns=["=x"])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=x", "'=1+1.png", "' @a", "'+a", "'-2+3", "-3.5", "-3.5", "0.25", 'é,"\n眼', "", ""]


def test_failed_write_preserves_existing_table(tmp_path):
    write_table([{"a": 1}], tmp_path / "t.csv", columns=["a"])
    with pytest.raises(ZeroDivisionError):
        write_table(({"a": 1 / n} for n in (1, 0)), tmp_path / "t.csv", columns=["a"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"a\r\n1\r\n"]
