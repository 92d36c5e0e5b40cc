"""Finding the source scans from the output directory alone."""

import shutil

import numpy as np
import pytest

from octaseg.core.errors import UserError
from octaseg.io.reader import read_scan
from octaseg.io.sources import list_scans
from octaseg.results import ResultFolder, SourceUnavailableError, open_study


@pytest.fixture(params=[False, True], ids=["file names", "study ids"])
def analysed_study(study, request):
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}" if request.param else ""
    study.analyze()
    return study


def find_source_paths(output_directory, **options):
    with open_study(output_directory, **options) as opened:
        return [opened.find_source_path(scan) for scan in opened.scans]


def test_source_scan_is_read_with_the_metadata_of_the_study(analysed_study):
    with open_study(analysed_study.output_directory) as opened:
        scan = opened.read_source_scan(opened.scans[1])
    assert np.array_equal(scan.pixels, read_scan(analysed_study.directory / "b.png").pixels)
    assert scan.spacing_mm == (1 / 48, 1 / 48)


def test_study_can_move_with_or_without_its_scans(analysed_study, tmp_path_factory):
    alone = shutil.copytree(analysed_study.output_directory, tmp_path_factory.mktemp("alone") / "a" / "out")
    assert find_source_paths(alone)[0] == analysed_study.directory / "a.png"
    together = analysed_study.directory.rename(tmp_path_factory.mktemp("together") / "moved")
    assert find_source_paths(together / "out") == [together / "a.png", together / "b.png"]


def test_swapped_files_are_found_by_content(analysed_study):
    first, second, temporary = (analysed_study.directory / name for name in ("a.png", "b.png", "c.png"))
    for source, destination in ((first, temporary), (second, first), (temporary, second)):
        source.rename(destination)
    assert find_source_paths(analysed_study.output_directory) == [second, first]


def test_changed_scan_is_unavailable(analysed_study):
    analysed_study.write_scan("a.png", seed=99)
    with pytest.raises(SourceUnavailableError, match="--sources"):
        find_source_paths(analysed_study.output_directory)


def test_new_location_is_remembered(analysed_study):
    (directory := analysed_study.directory / "archive").mkdir()
    expected_paths = [(analysed_study.directory / name).rename(directory / f"x{name}") for name in ("a.png", "b.png")]
    with pytest.raises(UserError, match="does not exist"):
        find_source_paths(analysed_study.output_directory, sources=[directory / "typo"])
    assert find_source_paths(analysed_study.output_directory, sources=[directory]) == expected_paths
    assert find_source_paths(analysed_study.output_directory) == expected_paths


def test_scans_of_a_directory_are_found(study):
    study.write_scan("scans/site/c.png", seed=5)
    records = list_scans(dataset_dir=study.directory / "scans")
    results = ResultFolder(study.output_directory, records, targets=["vessel"], run={"model": "m", "settings": {}})
    study.segment_scan(results, *results.pending())
    results.finish()
    assert find_source_paths(study.output_directory) == [study.directory / "scans/site/c.png"]
