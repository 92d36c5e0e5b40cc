import csv
from pathlib import Path

import pytest

from octaseg.results import open_study
from octaseg.results.audit_trail import Action, append_action


@pytest.fixture(scope="session")
def read_rows():
    def read_csv(path):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read_csv


@pytest.fixture(scope="session")
def write_manifest():
    """The scans are small or edited, so by default no check withholds their measurements."""

    def write_csv(path, rows):
        rows = [{"override_checks": "all"} | row for row in rows]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
            writer.writeheader()
            writer.writerows(rows)
        return str(path)

    return write_csv


@pytest.fixture(scope="session")
def reject_scan():
    def append_rejection(directory, row_index, reason="motion"):
        with open_study(directory) as study:
            digest, decision = study.scans[row_index].state.inputs.scan_digest, {"status": "rejected", "reason": reason}
            append_action(
                study.store.database, Action(scan_digest=digest, field="decision", value=decision, grader="A")
            )
            study.refresh()

    return append_rejection
