"""Train the shipped DCDA model from scratch. Run it again to resume after an interruption.

ROSSA's training split is the labelled source. Simulated OCT and CHASE_DB1's training split are the unlabelled target.
"""

import argparse
from pathlib import Path

from octaseg.bundle import open_workflow
from octaseg.simulation import write_cohort

SIMULATED_COHORTS = {
    "oct_3mm": {"eyes": 12, "fov_mm": 3, "size": 304, "seed": 2001},
    "oct_6mm": {"eyes": 12, "fov_mm": 6, "size": 400, "seed": 2002},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of rossa.csv and chase_db1.csv")
    parser.add_argument("--output_dir", type=Path, required=True, help="the bundle is written to its `final`")
    args = parser.parse_args()
    manifests = [args.output_dir / name / "manifest.csv" for name in SIMULATED_COHORTS]
    for manifest, settings in zip(manifests, SIMULATED_COHORTS.values(), strict=True):
        if not manifest.exists():
            write_cohort(manifest.parent, repeats=1, modality="oct", **settings)
    open_workflow(
        "dcda",
        "train",
        manifest=args.data / "rossa.csv",
        target_manifest=[*manifests, args.data / "chase_db1.csv"],
        overlays=["shipped"],
        output_dir=args.output_dir / "final",
    ).run()


if __name__ == "__main__":
    main()
