"""The one loop that takes scans through a backend, for analysis, evaluation and validation."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

from tqdm import tqdm

from ..core.errors import UserError, get_user_error_message
from ..core.record import Record
from ..results.failures import OUT_OF_MEMORY_MESSAGE, is_out_of_memory
from .backend import Backend, Sample

MAX_PENDING_PIXEL_COUNT = 3_000_000  # bounds the memory of the scans that are in flight


class _ProgressBar(tqdm):
    _lock = threading.RLock()  # the default lock starts a multiprocessing resource tracker


def raise_failure(record: Record, message: str) -> None:
    raise UserError(message)


def segment_records(
    segmenter: Backend,
    records: Sequence[Record],
    handle_result: Callable[[Sample], None],
    handle_failure: Callable[[Record, str], None] = raise_failure,
    *,
    show_progress: bool = False,
) -> None:
    """The calling thread reads the scans. A worker predicts, postprocesses and calls `handle_result` for each.

    A scan that is invalid or exhausts the memory goes to `handle_failure`; any other error is raised.
    """
    pending_jobs: deque[tuple[Future[None], int]] = deque()

    def wait_for_jobs(max_pixel_count: int) -> None:
        while pending_jobs and (pending_jobs[0][0].done() or sum(size for _, size in pending_jobs) > max_pixel_count):
            pending_jobs.popleft()[0].result()

    def report_failure(record: Record, message: str) -> None:
        handle_failure(record, message)
        progress_bar.update()

    def report_out_of_memory(error: Exception, sample: Sample) -> None:
        if not is_out_of_memory(error):
            raise error
        report_failure(sample["record"], f"{sample['record'].name}: {OUT_OF_MEMORY_MESSAGE}")

    def predict_batch(batch: list[Sample]) -> list[Sample]:
        """The samples that fit in memory, together or else one at a time."""
        try:
            segmenter.predict(batch)
            return batch
        except Exception as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                report_out_of_memory(error, batch[0])
                return []
        return [sample for sample in batch if predict_batch([sample])]

    def finish_sample(sample: Sample) -> None:
        if "pred" in sample or predict_batch([sample]):
            try:
                handle_result(segmenter.postprocess(sample))
                progress_bar.update()
            except Exception as error:
                report_out_of_memory(error, sample)

    with (
        _ProgressBar(total=len(records), unit="scan", disable=None if show_progress else True) as progress_bar,
        segmenter.create_executor() as executor,
    ):
        try:
            for batch in _read_batches(segmenter, records, report_failure):
                if segmenter.uses_batches:
                    batch = predict_batch(batch)
                elif 2 * _count_pixels(batch[0]) > MAX_PENDING_PIXEL_COUNT:  # no other scan fits beside it
                    wait_for_jobs(0)
                    with segmenter.use_all_threads():
                        batch = predict_batch(batch)
                for sample in batch:
                    pending_jobs.append((executor.submit(finish_sample, sample), _count_pixels(sample)))
                    wait_for_jobs(MAX_PENDING_PIXEL_COUNT)
            wait_for_jobs(0)
        finally:
            executor.shutdown(cancel_futures=True)


def _read_batches(
    segmenter: Backend, records: Sequence[Record], handle_failure: Callable[[Record, str], None]
) -> Iterator[list[Sample]]:
    batch: list[Sample] = []
    for record in records:
        try:
            batch.append(segmenter.preprocess({"image": record.image, "record": record}))
        except Exception as error:
            message = f"{record.name}: {OUT_OF_MEMORY_MESSAGE}" if is_out_of_memory(error) else None
            if (message := message or get_user_error_message(error)) is None:
                raise
            handle_failure(record, message)
            continue
        if not segmenter.uses_batches or sum(map(_count_pixels, batch)) >= MAX_PENDING_PIXEL_COUNT:
            yield batch
            batch = []
    if batch:
        yield batch


def _count_pixels(sample: Sample) -> int:
    return max(sample["scan"].pixels.size, math.prod(sample["image"].shape))
