"""`octaseg analyze` at scale and under kills, as real processes on simulated scans. Prints a Markdown table. Linux."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from octaseg.simulation import SCANNERS, scan_eye, simulate_eye

Rows = Iterator[tuple[str, str]]
COMMAND = [sys.executable, "-c", "import sys; from octaseg.cli import main; sys.exit(main())", "analyze"]
EYE_COUNT = 20


class Usage(NamedTuple):
    cpu_seconds: float  # including start-up
    wall_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} CPU s, {self.wall_seconds:.1f} s, {self.peak_megabytes:.0f} MB"


def compute_fov_mm(size: int) -> float:
    return 3 * size / 304


@cache
def simulate_pixels(eye_index: int, size: int, fov_mm: float) -> np.ndarray:
    scanner = list(SCANNERS)[eye_index % len(SCANNERS)]
    return np.uint8(scan_eye(simulate_eye(eye_index, fov_mm=fov_mm), scanner=scanner, seed=0, size=size).pixels * 255)


def write_scans(directory: Path, indices: range, size: int) -> Path:
    """Scans of `EYE_COUNT` eyes. Each has its index in the lowest bit of 32 pixels, so that no two are identical."""
    directory.mkdir(exist_ok=True)
    for index in indices:
        pixels = simulate_pixels(index % EYE_COUNT, size, compute_fov_mm(size)).copy()
        pixels[size // 4, :32] = pixels[size // 4, :32] & 254 | np.unpackbits(np.uint32([index]).view(np.uint8))
        Image.fromarray(pixels).save(directory / f"{index}.png", compress_level=1)
    return directory


def start_analysis(scans: Path, output_directory: Path, fov_mm: float) -> subprocess.Popen:
    options = [str(scans), "--output_dir", str(output_directory), "--fov_mm", str(fov_mm)]
    return subprocess.Popen([*COMMAND, *options], stderr=subprocess.DEVNULL)


def run_analysis(scans: Path, output_directory: Path, fov_mm: float) -> Usage:
    start_time = time.perf_counter()
    _, status, usage = os.wait4(start_analysis(scans, output_directory, fov_mm).pid, 0)
    if status:
        raise RuntimeError(f"the analysis of {scans} failed")
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start_time, usage.ru_maxrss / 1024)


def benchmark_many_scans(work_directory: Path, args: argparse.Namespace) -> Rows:
    fov_mm = compute_fov_mm(args.size)
    for scan_count in (args.scan_count // 20, args.scan_count):
        scans, output_directory = work_directory / f"scans{scan_count}", work_directory / f"out{scan_count}"
        first = run_analysis(write_scans(scans, range(scan_count), args.size), output_directory, fov_mm)
        yield f"{scan_count:,} scans of {args.size} px", str(first)
        second = run_analysis(
            write_scans(scans, range(scan_count, scan_count + 1), args.size), output_directory, fov_mm
        )
        cpu_fraction, wall_fraction = second.cpu_seconds / first.cpu_seconds, second.wall_seconds / first.wall_seconds
        yield "Adding one", f"{second}: {cpu_fraction:.1%} of the CPU time, {wall_fraction:.1%} of the time"


def benchmark_wide_field(work_directory: Path, args: argparse.Namespace) -> Rows:
    pixels = np.pad(simulate_pixels(0, 1024, 6), (0, 3072), mode="symmetric")
    (scans := work_directory / "wide").mkdir()
    for name in "ab":
        Image.fromarray(pixels).save(scans / f"{name}.png", compress_level=1)
    yield "Two scans of 4096 px and 24 mm", str(run_analysis(scans, work_directory / "wide_out", 24))


def benchmark_kills(work_directory: Path, args: argparse.Namespace, scan_count: int = 150) -> Rows:
    fov_mm, scans = compute_fov_mm(args.size), write_scans(work_directory / "scans", range(scan_count), args.size)
    expected_directory, output_directory = work_directory / "uninterrupted", work_directory / "killed"
    run_analysis(scans, expected_directory, fov_mm)
    kill_count = 0
    for mask_count in sorted(random.Random(0).sample(range(1, 3 * scan_count - 30), 5)):
        process = start_analysis(scans, output_directory, fov_mm)
        while process.poll() is None and len(list(output_directory.glob("masks/*"))) < mask_count:
            time.sleep(0.02)
        kill_count += process.poll() is None
        process.kill()
        process.wait()
    run_analysis(scans, output_directory, fov_mm)
    is_equal = (expected_directory / "results.csv").read_bytes() == (output_directory / "results.csv").read_bytes()
    yield f"Killed {kill_count} times and resumed", "the same results.csv" if is_equal else "A DIFFERENT results.csv"


def main() -> None:
    benchmarks = {"kills": benchmark_kills, "wide_field": benchmark_wide_field, "many_scans": benchmark_many_scans}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=304, help="pixels a side, at 3 mm to 304 px")
    parser.add_argument("--scan_count", type=int, default=20_000, help="many_scans runs this many, and a twentieth")
    parser.add_argument("--only", nargs="+", choices=list(benchmarks), default=list(benchmarks))
    args = parser.parse_args()
    print("| Run | Result |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as work_directory:
        for name in args.only:
            for row in benchmarks[name](Path(work_directory), args):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
