"""The manifests of the public data sets in the benchmarks' `--data` directory."""

from pathlib import Path

from octaseg.core.record import Record
from octaseg.io.manifest import read_manifests

DATA_SET_NAMES = ("octa25k", "rossa", "kreitner", "octa500_3mm", "octa500_6mm", "octa500_oct", "chase_db1")


def read_data_set(data_directory: Path, name: str, *, split: str | None = None) -> list[Record]:
    return [record for record in read_manifests(data_directory / f"{name}.csv") if split in (None, record.split)]
