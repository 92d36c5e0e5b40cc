import pytest

from octaseg.cli import main
from octaseg.io.manifest import read_manifests


@pytest.fixture
def list_dataset(tmp_path):
    def run_command(files, directory, *arguments):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        exit_code = main(
            ["manifest", str(tmp_path / directory), "--output", str(tmp_path / "lists/scans.csv"), *arguments]
        )
        return None if exit_code else read_manifests(tmp_path / "lists/scans.csv")

    return run_command


@pytest.mark.parametrize(
    ("name", "splits"),
    [("octa500_3mm", {10440: "train", 10441: "val", 10451: "test"}), ("octa500_6mm", {10180: "train", 10300: "test"})],
)
def test_octa500_lists_superficial_slab_with_published_split(list_dataset, name, splits):
    directories = "OCTA/Projection Maps/OCTA(ILM_OPL)", "OCTA/Projection Maps/OCT(ILM_OPL)", "Label/GT_LargeVessel"
    files = [
        f"set/{directory}/{number}.bmp" for directory in directories for number in (10180, 10300, 10440, 10441, 10451)
    ]
    records = list_dataset(files, "set", "--public", name)
    assert {int(record.image.stem): record.split for record in records} == splits
    for record in records:
        assert record.image.exists() and record.image.parent.name == "OCTA(ILM_OPL)"
        assert record.labels["large_vessel"].name == record.image.name
        assert record.fov_mm[0] == int(name[-3])


def test_rose_pairs_scans_and_labels_within_split(list_dataset):
    files = [
        f"ROSE/ROSE-1/{plexus}/{split}/{content}/01.tif"
        for plexus in ("SVC", "DVC")
        for split in ("train", "test")
        for content in ("img", "gt")
    ]
    records = list_dataset(files, "ROSE", "--public", "rose1")
    assert [record.labels["vessel"].parts[-4:-1] for record in records] == [
        ("SVC", record.split, "gt") for record in records
    ]
    assert [record.split for record in records] == ["train", "test"]


def test_octagon_requires_label_for_every_scan(list_dataset, tmp_path, capsys):
    arguments = "images", "--public", "octagon", "--labels", str(tmp_path / "masks")
    assert list_dataset(["images/1.tif", "images/2.tif", "masks/1.png"], *arguments) is None
    assert "2.tif has no label" in capsys.readouterr().err
    assert [record.labels["faz"].name for record in list_dataset(["masks/2.png"], *arguments)] == ["1.png", "2.png"]
