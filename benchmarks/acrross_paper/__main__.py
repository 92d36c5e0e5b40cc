"""Train and evaluate the experiments of the ACRROSS paper, and update the tables and the plot in the manual.

    python benchmarks/acrross_paper --data DATA --output_dir WORK

The same command resumes after an interruption. Changed settings or code require a new --output_dir.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # the modules that all benchmarks share

from manifests import write_manifests
from runs import ExperimentRunner
from tables import TABLE_BUILDERS, update_documentation

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs/results"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="contains octa500_3mm.csv, octa25k.csv, kreitner.csv")
    parser.add_argument("--output_dir", type=Path, required=True, help="the directory for models and evaluations")
    parser.add_argument("--docs", type=Path, default=DOCS_DIRECTORY, help="the directory of the page to update")
    parser.add_argument("--steps", type=int, default=600, help="the number of training steps of each run")
    parser.add_argument("--pair_cache", type=Path, help="the cache of registered pairs (default: in output_dir)")
    parser.add_argument("--only", nargs="+", choices=list(TABLE_BUILDERS), default=list(TABLE_BUILDERS))
    args = parser.parse_args()
    output_directory = args.output_dir.resolve()
    runner = ExperimentRunner(
        directory=output_directory / f"{args.steps}_steps",
        manifests=write_manifests(args.data.resolve(), output_directory / "data"),
        step_count=args.steps,
        pair_cache=args.pair_cache or output_directory / "pairs",
    )
    for table_name in args.only:
        update_documentation(table_name, runner, args.docs)


if __name__ == "__main__":
    main()
