"""Reproduce the DCDA paper's tables on the available data. The same command resumes after an interruption."""

import argparse
import sys
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # the modules that all benchmarks share

from runs import ExperimentRunner, list_experiments
from tables import format_report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="contains the OCTA-500, ROSSA and CHASE_DB1 manifests")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=2000, help="training steps of each run in the paper's tables")
    parser.add_argument("--headline_steps", type=int, default=4000, help="training steps of each default-length run")
    parser.add_argument("--only", nargs="+", default=["*"], help="glob patterns, run in order: 'octa_to_oct/dcda*'")
    args = parser.parse_args()
    runner = ExperimentRunner(args.data.resolve(), args.output_dir.resolve(), args.steps, args.headline_steps)
    experiments = list_experiments()
    matches = [[spec for spec in experiments if fnmatch(spec.name, pattern)] for pattern in args.only]
    if not all(matches):
        parser.error(f"each pattern of --only must match one of {', '.join(spec.name for spec in experiments)}")
    for spec in chain.from_iterable(matches):
        print(f"== {spec.name}", flush=True)
        runner.run_experiment(spec)
    report = format_report(runner, experiments)
    (args.output_dir / "tables.md").write_text(report, encoding="utf-8")
    print(report)


if __name__ == "__main__":
    main()
