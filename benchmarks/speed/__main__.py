"""Time every feature, relative to the forward pass of a reference U-Net in the same run. Prints Markdown tables."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # the modules that all benchmarks share

import analysis
import features
import torch
import training
from inputs import ScanSetFactory
from markdown_tables import format_table_lines
from timing import BenchmarkContext

from octaseg.core.allocator import configure_allocator

BENCHMARKS = {
    "scan": analysis.benchmark_scan,
    "start": analysis.benchmark_startup,
    "inference": features.benchmark_inference,
    "label": analysis.benchmark_label,
    "others": features.benchmark_other_features,
    "steps": training.benchmark_steps,
    "convergence": training.benchmark_convergence,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="contains octa500_3mm.csv and octa25k.csv")
    parser.add_argument("--label_environment", type=Path, help="created by `make label`; required to time MONAI Label")
    parser.add_argument("--only", nargs="+", choices=list(BENCHMARKS), default=list(BENCHMARKS))
    args = parser.parse_args()
    configure_allocator()  # so that the reference runs under the same conditions as the commands
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(ScanSetFactory(Path(directory)), args.data, args.label_environment)
        for name in args.only:
            if name == "label" and not args.label_environment:
                continue
            print(f"\n{name}: {torch.get_num_threads()} threads, reference {1000 * context.time_reference():.0f} ms\n")
            for line in format_table_lines(BENCHMARKS[name](context)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
