"""Serve packed bundles from a real MONAI Label server on 127.0.0.1; try inference and training on simulated scans."""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import nibabel
import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import binary_dilation

from octaseg import cli
from octaseg.bundle import open_workflow
from octaseg.io.bundle_files import compute_weights_digest
from octaseg.io.formats import read_raster
from octaseg.simulation import scan_eye, simulate_eye
from octaseg.transforms.masks import split_label_map

BUNDLES = ("acrross", "dcda", "baselines")
FOV_MM = 2.4  # not the 3 mm that a model would assume, so that an ignored field size is detected
SIZE = 200
AFFINE = np.array([[0, FOV_MM / SIZE, 0, 5], [-FOV_MM / SIZE, 0, 0, -7], [0, 0, 1, 2], [0, 0, 0, 1]])
MAX_MISMATCH_FRACTION = 1e-4  # the hosts do not fold normalisation into the convolutions
TIMEOUT_SECONDS = 900


def write_studies(studies, scans):
    """Two non-square scans to segment, and five scans with dilated large-vessel labels."""
    (labels := studies / "labels/final").mkdir(parents=True)
    scans.mkdir()
    eye = simulate_eye(1, fov_mm=FOV_MM)
    for seed in range(5):
        scan = scan_eye(eye, scanner="crisp", seed=seed, size=SIZE, move=True)
        dilated_label = binary_dilation(scan.labels["large_vessel"]) * np.uint8(2)
        for directory, values in (studies, scan.pixels), (labels, dilated_label):
            nibabel.Nifti1Image(values.T[:, :, None], AFFINE).to_filename(directory / f"labelled{seed}.nii.gz")
    non_square_scan = (scan_eye(eye, scanner="soft", seed=9, size=SIZE).pixels[20:170] * 255).astype(np.uint8)
    for directory in studies, scans:
        Image.fromarray(non_square_scan).save(directory / "bitmap.png")
        nibabel.Nifti1Image(non_square_scan.T[:, :, None], AFFINE).to_filename(directory / "volume.nii.gz")


def install_bundles(models, work_directory):
    for name in BUNDLES:
        assert cli.main(["pack", name, "--output", str(work_directory / f"{name}.zip")]) == 0
        shutil.unpack_archive(work_directory / f"{name}.zip", models)


@contextmanager
def run_server(environment, app, studies):
    """Yields a function that sends a request and returns the body of the response."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [environment / "bin/python", "-m", "monailabel.main", "start_server", "--app", app, "--studies", studies]
    command += ["--host", "127.0.0.1", "--port", str(port), "--conf", "models", ",".join(BUNDLES)]
    command += ["--conf", "zoo_source", "github", "--conf", "sam2", "false"]

    def send_request(path, body=None, content_type="application/x-www-form-urlencoded"):
        request = Request(f"http://127.0.0.1:{port}{path}", body and body.encode(), {"Content-Type": content_type})
        with build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT_SECONDS) as response:
            return response.read()

    def is_server_ready():
        assert process.poll() is None, "the server exited"
        try:
            return send_request("/info/")
        except URLError:
            return False

    log_path = app / "server.log"
    environment_variables = os.environ | {"MONAI_LABEL_SESSION_PATH": str(app / "sessions")}
    with log_path.open("w") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, cwd=app, env=environment_variables, start_new_session=True
        )
    try:
        wait_until(is_server_ready)
        yield send_request
    except Exception:
        print(*log_path.read_text().splitlines()[-25:], sep="\n")
        raise
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # its training process too
            process.wait()


def wait_until(condition):
    for _ in range(TIMEOUT_SECONDS):
        if result := condition():
            return result
        time.sleep(1)
    raise TimeoutError


def check_inference(send_request, bundle, scans, output):
    open_workflow(bundle, "inference", dataset_dir=scans, output_dir=output, fov_mm=FOV_MM, masks_only=True).run()
    rows = pd.read_csv(output / "results.csv", index_col="image")
    for stem, suffix, options in ("bitmap", ".png", {"fov_mm": FOV_MM}), ("volume", ".nii.gz", {}):
        response = output / f"response{suffix}"
        form = urlencode({"params": json.dumps(options)})
        response.write_bytes(send_request(f"/infer/{bundle.name}?image={stem}&output=image", form))
        masks = split_label_map(read_raster(response).values)
        row = rows.loc[stem + suffix].dropna()
        files = {name: output / row[f"{name}_mask"] for name in masks if f"{name}_mask" in row}
        mismatch_counts = {
            name: int((masks[name] != (read_raster(file).values > 0)).sum()) for name, file in files.items()
        }
        print(f"{bundle.name}, {response.name}: pixels that differ from the command line's: {mismatch_counts}")
        assert mismatch_counts and max(mismatch_counts.values()) <= MAX_MISMATCH_FRACTION * masks["vessel"].size
    np.testing.assert_allclose(nibabel.load(response).affine, AFFINE, atol=1e-5)


def check_training(send_request, bundle):
    initial_digest = compute_weights_digest(bundle)
    defaults = json.loads(send_request("/info/"))["trainers"][bundle.name]["config"]  # what a viewer would send
    send_request(f"/train/{bundle.name}", json.dumps(defaults | {"max_epochs": 8}), "application/json")
    task = wait_until(lambda: (task := json.loads(send_request("/train/")))["status"] in ("DONE", "ERROR") and task)
    print(f"Training {bundle.name}: {task['status']}", *(line for line in task["details"] if "Dice" in line), sep="\n")
    assert task["status"] == "DONE" and compute_weights_digest(bundle) != initial_digest


def check_label(environment, work_directory):
    app = shutil.copytree(environment / "monailabel/sample-apps/monaibundle", work_directory / "app")
    write_studies(work_directory / "studies", work_directory / "scans")
    install_bundles(app / "model", work_directory)
    with run_server(environment, app, work_directory / "studies") as send_request:
        for name in BUNDLES:
            check_inference(
                send_request, app / "model" / name, work_directory / "scans", work_directory / f"masks_{name}"
            )
        check_training(send_request, app / "model/acrross")
        check_inference(
            send_request, app / "model/acrross", work_directory / "scans", work_directory / "masks_retrained"
        )
        for name in BUNDLES[1:]:  # inside the server, which avoids a start-up; a failure is an HTTP error
            send_request(f"/train/{name}?run_sync=true", json.dumps({"max_epochs": 1}), "application/json")
            print(f"Training {name}: DONE")
    print("MONAI Label works with the packed bundles.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True, help="the virtual environment that has MONAI Label")
    with tempfile.TemporaryDirectory() as directory:
        check_label(parser.parse_args().environment.resolve(), Path(directory))
