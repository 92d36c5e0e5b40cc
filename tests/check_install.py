"""Install octaseg with pip, as a user would, into empty environments outside the checkout, and run it.

Dependencies are resolved without the lock files, so that a release which breaks octaseg fails this check.
The git URL installs the last commit. This script uses only the standard library.
"""

import argparse
import csv
import os
import subprocess
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
MAX_ENVIRONMENT_BYTES = 10**9


class Environment:
    def __init__(self, directory):
        self.directory = directory
        venv.create(directory / "environment", with_pip=True)

    def run(self, program, *arguments, check=True):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.directory / "environment/bin" / program, *map(str, arguments)]
        process = subprocess.run(command, cwd=self.directory, env=variables, capture_output=True, text=True)
        assert process.returncode == 0 or not check, f"{command} failed:\n{process.stdout}{process.stderr}"
        return process

    def get_size_bytes(self):
        return sum(path.lstat().st_size for path in (self.directory / "environment").rglob("*"))

    def read_densities(self, output_directory):
        with (self.directory / output_directory / "results.csv").open(encoding="utf-8-sig") as file:
            return [float(row["large_vessel_area_density"]) for row in csv.DictReader(file)]


def check_analysis(environment, requirement, manifest):
    environment.run("pip", "install", requirement)
    size_bytes = environment.get_size_bytes()
    assert size_bytes < MAX_ENVIRONMENT_BYTES, f"the environment takes {size_bytes:,} bytes"
    environment.run("octaseg", "analyze", "--output_dir", "study", *(["--manifest", manifest] if manifest else []))
    environment.run("octaseg", "measure", "study")
    densities = environment.read_densities("study")
    assert densities and all(0.01 < density < 0.4 for density in densities)
    assert "[train]" in environment.run("octaseg", "pack", "acrross", "--output", "a.zip", check=False).stderr
    print(f"{requirement}: {size_bytes / 1e6:.0f} MB; analysed {len(densities)} scans")


def check_training(environment, wheel):
    environment.run("pip", "install", f"{wheel}[train]")
    environment.run("octaseg", "bundles", "bundles")
    environment.run("octaseg", "simulate", "--output_dir", "cohort", "--eyes", 4, "--size", 128, "--fov_mm", 1.25)
    run_arguments, data_arguments = ("python", "-m", "monai.bundle", "run"), ("--manifest", "cohort/manifest.csv")
    training_arguments = [
        "--config_file",
        "bundles/acrross/configs/train.json",
        "--output_dir",
        "run",
        "--max_steps",
        "20",
    ]
    environment.run(*run_arguments, "training", *data_arguments, *training_arguments)
    inference_arguments = ["--config_file", "run/configs/inference.json", "--output_dir", "by_monai"]
    environment.run(*run_arguments, "inference", *data_arguments, *inference_arguments)
    assert len(environment.read_densities("by_monai")) == 12
    assert (environment.directory / "run/models/runtime/export.json").is_file()
    print(f"{wheel.name}[train]: trained a bundle and ran it through MONAI")


def check_installations(work_directory, manifest):
    wheel_environment, git_environment = (Environment(work_directory / name) for name in ("wheel", "git"))
    wheel_environment.run("pip", "wheel", "--no-deps", "--wheel-dir", work_directory, CHECKOUT)
    (wheel,) = work_directory.glob("*.whl")
    check_analysis(wheel_environment, wheel, manifest)
    check_analysis(git_environment, f"git+{CHECKOUT.as_uri()}", manifest)
    check_training(wheel_environment, wheel)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=lambda text: Path(text).resolve(), help="OCTA scans (default: simulated)")
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_installations(Path(temporary_directory), parser.parse_args().manifest)
