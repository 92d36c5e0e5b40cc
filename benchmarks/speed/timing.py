"""Timers, and the reference network that all durations are relative to. Durations are in seconds."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from inputs import ScanSetFactory
from monai.bundle import ConfigParser

REFERENCE_NETWORK = {
    "_target_": "monai.networks.nets.BasicUNet",
    "spatial_dims": 2,
    "in_channels": 1,
    "out_channels": 1,
    "features": [32, 64, 128, 256, 512, 32],
    "norm": "batch",
    "act": "relu",
}
TableRows = Iterator[tuple[str, ...]]  # the header, then the results


@dataclass
class BenchmarkContext:
    inputs: ScanSetFactory
    data_directory: Path
    label_environment: Path | None
    reference_duration: float = 0.0

    def create_output_path(self) -> Path:
        """A unique path for an output directory, which does not exist yet."""
        return Path(tempfile.mkdtemp(dir=self.inputs.directory)) / "out"

    def time_reference(self) -> float:
        network = ConfigParser({"network": REFERENCE_NETWORK}).get_parsed_content("network").eval()
        image = torch.randn(1, 1, 304, 304)
        with torch.inference_mode():
            self.reference_duration = time_call(lambda: network(image), repeats=7)
        return self.reference_duration

    def format_duration(self, duration: float, scan_count: int = 1) -> str:
        """The total duration and, in parentheses, the duration per scan as a multiple of the reference."""
        return f"{duration:.3g} ({duration / scan_count / self.reference_duration:.3g})"


def time_call(function: Callable[[], object], *, repeats: int = 1) -> float:
    """The median wall time of `function`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        with suppress_output():
            function()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


@contextlib.contextmanager
def suppress_output() -> Iterator[None]:
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        yield


def time_python(*arguments: object) -> float:
    """The wall time of a new Python process."""
    return time_call(lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True))


def time_octaseg(*arguments: object) -> float:
    """The wall time of an `octaseg` command."""
    return time_python(Path(sys.executable).with_name("octaseg"), *arguments)


def time_bundle_command(run_id: str, config_path: Path, **settings: object) -> float:
    """The wall time of `python -m monai.bundle run`."""
    options = [argument for name, value in settings.items() for argument in (f"--{name}", value)]
    return time_python("-m", "monai.bundle", "run", run_id, "--config_file", config_path, *options)
