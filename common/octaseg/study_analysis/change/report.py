"""The report's section on change between visits."""

from collections.abc import Mapping, Sequence

from ...results.sections import Table
from ...statistics.comparison import Row
from ..tables import format_numbers

METHODS_TEXT = (
    "Each later visit was registered to the eye's first usable visit, taking one scan per visit by its quality. Both "
    "scans were measured on the area that is gradable in both. A change was compared with a 95% limit of agreement "
    "from repeat scans that were treated in the same way. Up to about 5% of the changes exceed their limit by chance."
)


def format_pair_title(row: Row) -> str:
    eye = " ".join(dict.fromkeys(filter(None, (row[name] for name in ("patient_id", "eye_id", "laterality")))))
    return f"{eye}, visit {row['baseline_visit']} to {row['followup_visit']}"


def build_pair_table(rows_by_pair: Sequence[Sequence[Row]], labels: Mapping[str, str]) -> Table:
    """`labels` has the title of each measurement."""
    columns = ["Eye and visits", "Follow-up scan", "Common area", "Changes above their limit"]
    return Table(title="Pairs of visits", columns=columns, rows=[_format_pair(rows, labels) for rows in rows_by_pair])


def _format_pair(rows: Sequence[Row], labels: Mapping[str, str]) -> list[str]:
    cells = [format_pair_title(rows[0]), rows[0]["followup_image"]]
    if "measurement" not in rows[0]:
        return [*cells, "", rows[0]["message"]]
    changes = [
        f"{labels[row['measurement']]} {'+' * (row['change'] > 0)}"
        + format_numbers("{} (limit {})", row["change"], row["limit"], resolution=row["limit"])
        for row in rows
        if row.get("exceeds_limit") == "true"
    ]
    default_text = "none" if any("limit" in row for row in rows) else "no limit applies"
    return [*cells, f"{rows[0]['common_fraction']:.0%}", "; ".join(changes) or default_text]
