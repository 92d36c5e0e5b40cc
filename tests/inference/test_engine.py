import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pandas as pd
import pytest
import torch

from octaseg.api import load_model
from octaseg.cli import main
from octaseg.inference.engine import segment_records
from octaseg.io.manifest import read_manifests

THREAD_COUNT_GETTERS = {"torch": torch.get_num_threads, "runtime": cv2.getNumThreads}


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("backend", THREAD_COUNT_GETTERS)
def test_workers_run_concurrently_on_one_thread_each_and_the_limit_is_restored(three_threads, cohort, backend):
    get_thread_count = THREAD_COUNT_GETTERS[backend]
    barrier, thread_counts, initial_count = threading.Barrier(3, timeout=60), [], get_thread_count()

    def record_thread_count(sample):
        barrier.wait()
        thread_counts.append(get_thread_count())

    segment_records(load_model(backend=backend).segmenter, read_manifests(cohort)[:3], record_thread_count)
    assert thread_counts == [1, 1, 1]
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_thread_count).result() == get_thread_count() == initial_count


def test_reading_does_not_run_ahead_of_the_pixel_budget(three_threads, cohort, monkeypatch):
    segmenter, finished_samples, pending_counts = load_model().segmenter, [], []
    monkeypatch.setattr("octaseg.inference.engine.MAX_PENDING_PIXEL_COUNT", 2 * 128**2)
    preprocess = segmenter.preprocess

    def count_and_preprocess(sample):
        pending_counts.append(len(pending_counts) - len(finished_samples))
        return preprocess(sample)

    monkeypatch.setattr(segmenter, "preprocess", count_and_preprocess)
    segment_records(segmenter, read_manifests(cohort), finished_samples.append)
    assert len(finished_samples) == 12
    assert max(pending_counts) <= 2


def test_an_error_in_a_worker_reaches_the_caller(cohort):
    with pytest.raises(ZeroDivisionError):
        segment_records(load_model().segmenter, read_manifests(cohort), lambda sample: 1 / 0)


@pytest.mark.parametrize("pixel_budget", [3_000_000, 1])
def test_results_depend_on_neither_thread_count_nor_pixel_budget(cohort, tmp_path, monkeypatch, pixel_budget):
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        assert main(["analyze", "--manifest", str(cohort), "--output_dir", str(tmp_path / thread_count)]) == 0
        monkeypatch.setattr("octaseg.inference.engine.MAX_PENDING_PIXEL_COUNT", pixel_budget)
    expected, actual = (pd.read_csv(tmp_path / name / "results.csv") for name in ("1", "3"))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


ALLOCATIONS = {
    "numpy": lambda: np.empty(2**60, np.uint8),
    "opencv": lambda: cv2.resize(np.zeros((2, 2)), (2**29, 2**29)),
    "torch": lambda: torch.empty(2**60, dtype=torch.uint8),
}


@pytest.mark.parametrize(
    ("step", "library", "uses_batches"),
    [
        ("preprocess", "numpy", False),
        ("predict", "opencv", False),
        ("predict", "torch", True),
        ("postprocess", "numpy", False),
    ],
)
def test_out_of_memory_fails_only_its_scan(cohort, monkeypatch, step, library, uses_batches):
    segmenter, records, samples, failures = load_model().segmenter, read_manifests(cohort)[:3], [], []
    run_step = getattr(segmenter, step)

    def run_step_or_exhaust_memory(argument):
        if any(sample["record"] is records[1] for sample in (argument if step == "predict" else [argument])):
            ALLOCATIONS[library]()
        return run_step(argument)

    monkeypatch.setattr(segmenter, step, run_step_or_exhaust_memory)
    monkeypatch.setattr(type(segmenter), "uses_batches", uses_batches)
    segment_records(segmenter, records, samples.append, lambda *failure: failures.append(failure))
    assert {sample["record"].name for sample in samples} == {records[0].name, records[2].name}
    assert [(record, "out of memory" in message) for record, message in failures] == [(records[1], True)]
