import shutil
import sys

import pytest

from octaseg.bundle.packing import pack


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The shipped ACRROSS bundle, packed."""
    path = tmp_path_factory.mktemp("zips") / "retina.zip"
    pack("acrross", path)
    return path


@pytest.fixture
def packed_bundle(archive, tmp_path, monkeypatch):
    """A fresh copy of the archive, unzipped."""
    monkeypatch.setattr("sys.path", sys.path.copy())  # a bundle adds its directory
    shutil.unpack_archive(archive, tmp_path)
    return tmp_path / "retina"
