"""Fine-tune the shipped ACRROSS model on 32 patches of OCTA-500 3 mm, and evaluate its large-vessel Dice.

The time is that of the whole `octaseg finetune` command, including start-up and both validations.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from octaseg.bundle import open_workflow
from octaseg.core.targets import LARGE_VESSEL


def evaluate_dice(bundle: str | Path, manifest: Path, split: str, output_directory: Path) -> float:
    settings = {"manifest": manifest, "split": split, "reproducibility": False, "output_dir": output_directory}
    open_workflow(bundle, "evaluate", **settings).run()
    summary = pd.read_csv(output_directory / "summary.csv", index_col=["target", "metric"])
    return summary.loc[(LARGE_VESSEL, "dice"), "mean"]


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_fine_tuning(manifest: Path, seed: int, bundle: Path) -> str:
    command = [Path(sys.executable).with_name("octaseg"), "finetune", "--manifest", manifest, "--output_dir", bundle]
    cpu_start, wall_start = get_child_cpu_seconds(), time.perf_counter()
    subprocess.run([*command, "--targets", LARGE_VESSEL, "--label_patches", "32", "--seed", str(seed)], check=True)
    return f"{get_child_cpu_seconds() - cpu_start:.0f} s CPU time, {time.perf_counter() - wall_start:.0f} s wall time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory that contains octa500_3mm.csv")
    parser.add_argument("--split", choices=["test", "val"], default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each samples different patches")
    args = parser.parse_args()
    manifest = args.data / "octa500_3mm.csv"
    with tempfile.TemporaryDirectory() as directory:
        lines = [f"as shipped: Dice {evaluate_dice('acrross', manifest, args.split, Path(directory, 'shipped')):.4f}"]
        for seed in args.seeds:
            bundle = Path(directory, f"run{seed}")
            duration = time_fine_tuning(manifest, seed, bundle)
            dice = evaluate_dice(bundle, manifest, args.split, Path(directory, f"scores{seed}"))
            lines.append(f"seed {seed}: Dice {dice:.4f}; {duration}")
    print(f"Large vessels, {args.split} split", *lines, sep="\n")


if __name__ == "__main__":
    main()
