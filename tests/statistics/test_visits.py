import pytest

from octaseg.core.errors import UserError
from octaseg.statistics.visits import sort_visits


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "1.5", "2", "10"],
        ["V2", "visit 3", "V10"],
        ["2023-12-31", "2024-01-02 08:30:00", "2024-01-02 13:00:00"],
        ["20231231", "20240102"],
        ["31.01.2024", "01.02.2024"],
        ["12/30/2023", "1/2/2024"],
        ["01/02/2023", "03/04/2024"],
        ["5 Mar 2024", "1 Apr 2024"],
        ["screening", "Baseline", "week 6", "3m", "Month_12", "2 years", "final"],
        ["0", "6m"],
        ["pre-op", "post-op"],
        ["baseline", "follow-up"],
        ["BL", "FU1", "FU2"],
    ],
)
def test_labels_are_sorted_chronologically(labels):
    assert sort_visits(reversed(labels)) == sort_visits(labels) == labels


@pytest.mark.parametrize("labels", [["winter", "spring"], ["V2", "month 1"], ["12m", "1y"], ["BL", "6m", "post"]])
def test_labels_without_a_known_order_are_not_sorted(labels):
    assert sort_visits(labels) is None


def test_dates_whose_order_depends_on_the_format_are_rejected():
    with pytest.raises(UserError, match="YYYY-MM-DD"):
        sort_visits(["01/02/2024", "02/01/2024"])
