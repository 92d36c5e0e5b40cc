"""The main job: the time per scan, the start-up time, and each bundle through each interface."""

import importlib.util
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import torch
from inputs import ScanSet
from timing import BenchmarkContext, TableRows, time_bundle_command, time_call, time_octaseg, time_python
from torch.utils.flop_counter import FlopCounterMode

from octaseg import cli
from octaseg.api import load_model
from octaseg.bundle import open_workflow
from octaseg.io.bundle_files import find_bundle
from octaseg.io.manifest import read_manifests

BUNDLES = {"acrross": "octa", "dcda": "oct", "baselines": "octa"}
API_SCRIPT = "import sys; from octaseg import api; api.measure(api.load_model().segment(sys.argv[1]), fov_mm=3)"


def benchmark_scan(context: BenchmarkContext) -> TableRows:
    """Real scans, with loading the model and writing every file, but without the imports."""
    yield "A scan", "ms", "Times as fast as the reference", "Fraction of the matrix-multiply peak"
    manifest = context.data_directory / "octa500_3mm.csv"
    scan_count = len(read_manifests(manifest))
    image, network = torch.rand(1, 1, 304, 304), load_model(backend="torch", device="cpu").segmenter.network

    def time_runtime(*options: str) -> float:
        arguments = [
            "analyze",
            "--manifest",
            str(manifest),
            "--output_dir",
            str(context.create_output_path()),
            *options,
        ]
        exit_codes = []
        duration = time_call(lambda: exit_codes.append(cli.main(arguments)))
        assert exit_codes == [0]
        return duration / scan_count

    def time_pytorch() -> float:
        settings = {"manifest": manifest, "output_dir": context.create_output_path(), "device": "cpu"}
        return time_call(lambda: open_workflow("acrross", "inference", **settings).run()) / scan_count

    timers = {
        "File to written masks": partial(time_runtime, "--masks_only"),
        "File to masks, measurements and report": time_runtime,
        "The same through PyTorch": time_pytorch,
    }
    reference_duration, *durations = _time_interleaved([context.time_reference, *timers.values()], round_count=3)
    with FlopCounterMode(display=False) as counter:
        network(image)
    peak_flops = _measure_peak_flops()
    yield "Reference forward pass", f"{1000 * reference_duration:.0f}", "1", f"(peak: {peak_flops / 1e9:.0f} GFLOP/s)"
    for name, duration in zip(timers, durations, strict=True):
        peak_fraction = counter.get_total_flops() / peak_flops / duration
        yield name, f"{1000 * duration:.1f}", f"{reference_duration / duration:.1f}", f"{peak_fraction:.0%}"


def benchmark_startup(context: BenchmarkContext) -> TableRows:
    yield "One scan in a new process", "Seconds", "Times the import"
    scans = context.inputs.get_scan_set(1)
    timers = {
        "`import monai.bundle` alone": partial(time_python, "-c", "import monai.bundle"),
        "`octaseg analyze`": partial(time_analyze_command, context, "acrross", scans),
        "Python": partial(time_python, "-c", API_SCRIPT, scans.image_directory / "0.png"),
        "Bundle command": partial(time_bundle_inference, context, "acrross", scans),
    }
    durations = _time_interleaved(timers.values(), round_count=5)
    for name, duration in zip(timers, durations, strict=True):
        yield name, f"{duration:.2f}", f"{duration / durations[0]:.2f}"


def benchmark_label(context: BenchmarkContext) -> TableRows:
    """Requests to a MONAI Label server that the example starts on this machine."""
    yield "Label request", "304 px", "1024 px", "4096 px"
    module_spec = importlib.util.spec_from_file_location("check", Path(__file__).parents[2] / "examples/label/check.py")
    module_spec.loader.exec_module(label_check := importlib.util.module_from_spec(module_spec))
    environment, work_directory = context.label_environment.resolve(), context.create_output_path()
    app = shutil.copytree(environment / "monailabel/sample-apps/monaibundle", work_directory / "app")
    (studies := work_directory / "studies").mkdir()
    scan_sets = {size: context.inputs.get_scan_set(1, size) for size in (304, 1024, 4096)}
    for size, scans in scan_sets.items():
        shutil.copy(scans.image_directory / "0.png", studies / f"{size}.png")
    time_call(lambda: label_check.install_bundles(app / "model", work_directory))
    with label_check.run_server(environment, app, studies) as send_request:

        def time_request(bundle: str, size: int) -> float:
            form = urlencode({"params": f'{{"fov_mm": {scan_sets[size].fov_mm}}}'})
            request = partial(send_request, f"/infer/{bundle}?image={size}&output=image", form)
            return time_call(request, repeats=1 if size > 1024 else 5)

        for bundle in BUNDLES:
            yield f"`{bundle}`", *(context.format_duration(time_request(bundle, size)) for size in scan_sets)


def time_bundle_inference(context: BenchmarkContext, bundle: str, scans: ScanSet) -> float:
    settings = {
        "dataset_dir": scans.image_directory,
        "fov_mm": scans.fov_mm,
        "output_dir": context.create_output_path(),
    }
    return time_bundle_command("inference", find_bundle(bundle) / "configs/inference.json", **settings)


def time_analyze_command(context: BenchmarkContext, bundle: str, scans: ScanSet) -> float:
    options = ["--bundle", bundle, "--fov_mm", scans.fov_mm, "--output_dir", context.create_output_path()]
    return time_octaseg("analyze", scans.image_directory, *options)


def time_segment_api(context: BenchmarkContext, bundle: str, scans: ScanSet) -> float:
    model = load_model(bundle)
    return time_call(lambda: [model.segment(path, fov_mm=scans.fov_mm) for path in scans.image_directory.iterdir()])


def _time_interleaved(timers: Iterable[Callable[[], float]], *, round_count: int) -> list[float]:
    """The median of each timer. They alternate, because a machine's speed drifts."""
    rounds = [[timer() for timer in timers] for _ in range(round_count)]
    return list(map(median, zip(*rounds, strict=True)))


def _measure_peak_flops(size: int = 2048) -> float:
    """In float32, by the faster of PyTorch's two libraries: its BLAS reaches half the peak of an AMD processor."""
    matrix = torch.rand(size, size)
    operands = [matrix, matrix.to_mkldnn()] if torch.backends.mkldnn.is_available() else [matrix]
    linear = torch.nn.functional.linear
    return 2 * size**3 / min(time_call(partial(linear, operand, operand), repeats=9) for operand in operands)
