"""Pairing and registration of all repeat scans in a cohort."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from pathlib import Path
from statistics import median

from tqdm import tqdm

from ..core.errors import UserError
from ..core.record import Record
from ..core.repeats import group_repeats
from ..core.scan import Scan
from ..io.reader import read_scan
from .engine import register_cached, validate_image_shape
from .similarity import DUPLICATE_CORRELATION, group_duplicates
from .warp import Registration

MIN_CORRELATION = 0.35  # about twice the maximum between scans of different eyes
MAX_PARTNERS = 10


@dataclass(frozen=True)
class Pair:
    fixed: Record
    moving: Record
    registration: Registration


@dataclass(frozen=True, kw_only=True)
class RegisteredPairs:
    pairs: list[Pair]
    dropped: list[Pair]  # below min_correlation
    identical: int  # the number of pairs that are duplicates of one acquisition, and so share its noise

    def summary(self) -> str:
        correlations = [pair.registration.correlation for pair in self.pairs]
        median_text = f" (median correlation {median(correlations):.2f})" if correlations else ""
        return (
            f"Pairs of repeats: {len(self.pairs)} kept{median_text}, {len(self.dropped)} dropped as poorly correlated, "
            f"{self.identical} identical"
        )


def register_repeats(
    records: Iterable[Record],
    *,
    cache_dir: Path | None,
    min_correlation: float = MIN_CORRELATION,
    max_partners: int = MAX_PARTNERS,
) -> RegisteredPairs:
    """Register each pair of repeats once, with the earlier record fixed. Only the first of any duplicates is paired."""
    validate_pair_settings(min_correlation, max_partners)
    groups = group_repeats(records)
    kept: list[Pair] = []
    dropped: list[Pair] = []
    duplicate_count = 0
    pair_counts = [len(select_pair_indices(len(group), max_partners)) for group in groups]
    with tqdm(total=sum(pair_counts), desc="Registering", unit="pair", disable=None if groups else True) as progress:
        for group, expected_count in zip(groups, pair_counts, strict=True):
            scans = [read_repeat_scan(record) for record in group]
            acquisitions = group_duplicates([scan.pixels[scan.field] for scan in scans])
            duplicate_count += sum(comb(len(indices), 2) for indices in acquisitions)
            index_pairs = select_pair_indices(len(acquisitions), max_partners)
            progress.total -= expected_count - len(index_pairs)
            for first, second in ((acquisitions[i][0], acquisitions[j][0]) for i, j in index_pairs):
                pair = Pair(group[first], group[second], register_cached(scans[first], scans[second], cache_dir))
                if pair.registration.correlation >= DUPLICATE_CORRELATION:  # a shifted or cropped duplicate
                    duplicate_count += 1
                else:
                    (kept if pair.registration.correlation >= min_correlation else dropped).append(pair)
                progress.update()
    return RegisteredPairs(pairs=kept, dropped=dropped, identical=duplicate_count)


def validate_pair_settings(min_correlation: float, max_partners: int) -> None:
    if not -1 <= min_correlation <= 1:
        raise UserError(f"min_correlation must be from -1 to 1, not {min_correlation}")
    if max_partners < 2:
        raise UserError(f"max_partners must be at least 2, not {max_partners}")


def read_repeat_scan(record: Record) -> Scan:
    scan = read_scan(record)
    validate_image_shape(scan.pixels[scan.field], record.name)
    return scan


def select_pair_indices(scan_count: int, max_partners: int) -> list[tuple[int, int]]:
    """All pairs if that gives each scan at most `max_partners`; otherwise each scan with its cyclic neighbours."""
    if scan_count <= max_partners + 1:
        return list(combinations(range(scan_count), 2))
    offsets = range(1, max_partners // 2 + 1)
    pairs = ((index, (index + offset) % scan_count) for index in range(scan_count) for offset in offsets)
    return sorted((min(pair), max(pair)) for pair in pairs)
