import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from octaseg.core.record import Record
from octaseg.io.manifest import read_manifests
from octaseg.registration import engine, register_repeats
from octaseg.registration.pairs import select_pair_indices
from octaseg.simulation import scan_eye, simulate_eye

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "compatibility/format_1"


@cache
def simulate_image(seed, eye_seed=0):
    pixels = scan_eye(simulate_eye(eye_seed, fov_mm=1.3), scanner="grainy", seed=seed, size=128, move=True).pixels
    return Image.fromarray((pixels * 255).astype(np.uint8))


def write_repeats(directory, images):
    for name, image in images.items():
        image.save(directory / name)
    return [Record(image=directory / name, name=name, output_stem=name, eye_id="e") for name in images]


def get_pair_names(pairs):
    return [(pair.fixed.name, pair.moving.name) for pair in pairs]


@pytest.fixture
def register_spy(monkeypatch):
    spy = Mock(wraps=engine.register)
    monkeypatch.setattr(engine, "register", spy)
    return spy


def test_different_eye_with_same_id_is_dropped_and_counted(tmp_path):
    images = {"a.png": simulate_image(1), "b.png": simulate_image(2), "c.png": simulate_image(3, eye_seed=1)}
    result = register_repeats(write_repeats(tmp_path, images), cache_dir=None)
    assert get_pair_names(result.pairs) == [("a.png", "b.png")]
    assert get_pair_names(result.dropped) == [("a.png", "c.png"), ("b.png", "c.png")]
    assert "1 kept" in result.summary() and "2 dropped" in result.summary()


def test_only_first_duplicate_is_paired(tmp_path):
    image = simulate_image(1)
    images = {"a.png": image, "a.jpg": image, "resized.png": image.resize((300, 300)), "dark.bmp": image.point(np.sqrt)}
    result = register_repeats(write_repeats(tmp_path, images | {"b.png": simulate_image(2)}), cache_dir=None)
    assert (get_pair_names(result.pairs), result.dropped, result.identical) == ([("a.png", "b.png")], [], 6)


def test_crops_of_one_scan_are_not_paired(tmp_path):
    crops = {"a.png": simulate_image(1).crop((0, 0, 120, 120)), "b.png": simulate_image(1).crop((8, 5, 128, 125))}
    result = register_repeats(write_repeats(tmp_path, crops), cache_dir=None)
    assert (result.pairs, result.dropped, result.identical) == ([], [], 1)


def test_cache_key_depends_on_pixels_and_settings_but_not_file_names(tmp_path, register_spy, monkeypatch):
    def register_images(seed_by_name):
        records = write_repeats(tmp_path, {name: simulate_image(seed) for name, seed in seed_by_name.items()})
        return register_repeats(records, cache_dir=tmp_path / "cache").pairs[0].registration

    computed = register_images({"a.png": 1, "b.png": 2})
    cached = register_images({"x.bmp": 1, "y.png": 2})
    assert register_spy.call_count == 1
    assert np.array_equal(computed.source, cached.source) and computed.correlation == cached.correlation
    register_images({"a.png": 1, "b.png": 3})
    assert register_spy.call_count == 2
    monkeypatch.setattr(engine, "CACHE_KEY_PREFIX", "other")
    register_images({"a.png": 1, "b.png": 3})
    assert register_spy.call_count == 3


def test_format_1_cache_entries_are_reused(tmp_path, register_spy):
    cache_dir = shutil.copytree(FORMAT_1_DIRECTORY / "unfinished/acrross.work/pairs", tmp_path / "pairs")
    records = [record for record in read_manifests(FORMAT_1_DIRECTORY / "octa/manifest.csv") if record.split == "train"]
    assert len(register_repeats(records, cache_dir=cache_dir).pairs) == 2
    register_spy.assert_not_called()


@pytest.mark.parametrize("truncated_size", [0, 2, 500])
def test_only_corrupt_cache_entry_is_recomputed(tmp_path, register_spy, truncated_size):
    records = write_repeats(tmp_path, {f"{seed}.png": simulate_image(seed) for seed in (1, 2, 3)})
    register_repeats(records, cache_dir=tmp_path / "cache")
    entry = next((tmp_path / "cache").iterdir())
    entry.write_bytes(entry.read_bytes()[:truncated_size])
    assert len(register_repeats(records, cache_dir=tmp_path / "cache").pairs) == 3
    assert register_spy.call_count == 4


def test_registration_imports_neither_itk_nor_torch(tmp_path):
    write_repeats(tmp_path, {"a.png": simulate_image(1), "b.png": simulate_image(2)})
    script = """
import pathlib, sys
from octaseg.core.record import Record
from octaseg.registration import register_repeats
directory = pathlib.Path(sys.argv[1])
records = [Record(image=directory / name, name=name, output_stem=name, eye_id="e") for name in ("a.png", "b.png")]
register_repeats(records, cache_dir=directory).pairs[0].registration.inverse().source
assert not {"itk", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize(("scan_count", "expected_pair_count"), [(2, 1), (11, 55), (12, 60), (100, 500)])
def test_pairs_are_unique_balanced_and_linear_in_scan_count(scan_count, expected_pair_count):
    pairs = select_pair_indices(scan_count, 10)
    assert len(pairs) == len(set(pairs)) == expected_pair_count and all(first < second for first, second in pairs)
    assert set(Counter(np.ravel(pairs)).values()) == {min(scan_count - 1, 10)}
