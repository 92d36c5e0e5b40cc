"""Generate the `format_1` fixtures from simulated scans. Run with commit 951ce15 on the import path.

PYTHONPATH=CHECKOUT_OF_951ce15/common python tests/compatibility/generate_format_1.py OUTPUT_DIRECTORY
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from octaseg.bundle import open_workflow
from octaseg.cli import main
from octaseg.fine_tuning import fine_tune
from octaseg.simulation import write_cohort

COMMON = {"manifest": "octa/manifest.csv", "mixed_precision": False}
ACRROSS = COMMON | {
    "crop_size": 48,
    "labelled_crops": 6,
    "pair_crops": 2,
    "wide_crop_size": 96,
    "wide_crops": 2,
    "conditioning_network#widths": [8, 8],
    "faz_network#widths": [8, 8, 8],
    "cvae#widths": [4, 4, 4, 4],
}
BASELINE = COMMON | {"crop_size": 48, "labelled_crops": 6, "wide_crops": 0, "network_def#widths": [8, 8]}
ADAPTATION = COMMON | {
    "target_manifest": "oct/manifest.csv",
    "crop_size": 32,
    "crops": 4,
    "grid#image_size": 128,
    "network_def#widths": [8, 8],
}
DCDA = ADAPTATION | {"source_share": 0.3, "translation_share": 0.25, "joint_crops": 2, "style_transfer#crops": 2}

# Name: shipped bundle, overlays, settings.
TRAINED = {
    "acrross": ("acrross", [], ACRROSS | {"max_steps": 200, "validate_every": 100}),
    "dcda": ("dcda", [], DCDA | {"max_steps": 200}),
    "unet": ("baselines", [], BASELINE | {"max_steps": 100, "targets": "large_vessel"}),
    "vicce": ("baselines", ["methods/vicce"], COMMON | {"max_steps": 30, "crop_size": 48, "sizes#compact": [8, 8]}),
    "adda": (
        "baselines",
        ["adaptation", "methods/adda"],
        ADAPTATION | {"max_steps": 120, "invert_target": True, "network_def#widths": [8, 8, 8, 48]},
    ),
}
UNFINISHED = {
    "acrross": ("acrross", [], ACRROSS | {"max_steps": 8, "validate_every": 4}),
    "dcda": ("dcda", [], DCDA | {"max_steps": 12, "validate_every": 8}),
    "unet": ("baselines", [], BASELINE | {"max_steps": 8, "validate_every": 4, "targets": "large_vessel"}),
}


def run_command(*arguments):
    assert main(list(arguments)) == 0


def generate_bundles():
    for name, (bundle, overlays, settings) in TRAINED.items():
        open_workflow(bundle, "train", overlays=overlays, output_dir=f"bundles/{name}", **settings).run()
    fine_tune(
        "bundles/acrross", output_dir="bundles/fine_tuned", max_steps=20, tuned_targets=["large_vessel"], **COMMON
    )
    for name in [*TRAINED, "fine_tuned"]:
        manifest = f"{'oct' if name in ('dcda', 'adda') else 'octa'}/test.csv"
        run_command("analyze", "--manifest", manifest, "--bundle", f"bundles/{name}", "--output_dir", f"results/{name}")
    for name in ("acrross", "baselines", "dcda"):
        manifest = f"{'oct' if name == 'dcda' else 'octa'}/test.csv"
        run_command("analyze", "--manifest", manifest, "--bundle", name, "--output_dir", f"results/shipped_{name}")


def generate_unfinished_runs():
    """`NAME.work` holds the first checkpoint of each run, and `NAME.pt` the weights at its last step."""
    for name, (bundle, overlays, settings) in UNFINISHED.items():
        workflow = open_workflow(bundle, "train", overlays=overlays, output_dir=f"unfinished/{name}", **settings)
        workflow.run()
        shutil.copyfile(f"unfinished/{name}/models/model.pt", f"unfinished/{name}.pt")
        shutil.rmtree(f"unfinished/{name}")  # the last epoch writes no checkpoint, so NAME.work is as after a kill
    Path("unfinished/commands.json").write_text(json.dumps(UNFINISHED, indent=2) + "\n")


def generate_corrected_study():
    run_command("analyze", "--manifest", "octa/manifest.csv", "--bundle", "bundles/acrross", "--output_dir", "study",
                "--save_probabilities")  # fmt: skip
    mask_path = min(Path("study/masks").rglob("*_faz.png"))
    rows, columns = np.ogrid[:128, :128]
    Image.fromarray(np.hypot(rows - 64, columns - 64) < 25).convert("L").save(mask_path)
    run_command("measure", "study", "--reference_axial_length_mm", "24.46")


def generate_fixtures():
    for modality, eye_count, repeat_count, seed in (("octa", 4, 2, 7), ("oct", 4, 1, 8)):
        manifest = write_cohort(
            modality, eyes=eye_count, repeats=repeat_count, size=128, fov_mm=1.25, seed=seed, modality=modality
        )
        lines = manifest.read_text().splitlines(keepends=True)
        manifest.with_name("test.csv").write_text("".join([lines[0], *lines[-2:]]))
    generate_bundles()
    generate_unfinished_runs()
    generate_corrected_study()
    for directory in [*Path().glob("*/*.work/tensorboard"), *Path().glob("bundles/*.work/pairs")]:
        shutil.rmtree(directory)
    for path in [*Path().glob("bundles/*.work/checkpoint.pt"), *Path().glob("unfinished/*.work/translator.pt")]:
        path.unlink()


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.chdir(sys.argv[1])
    generate_fixtures()
