"""The duration of each feature through each interface, by scan count and image size."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from analysis import BUNDLES, time_analyze_command, time_bundle_inference, time_segment_api
from inputs import EYE_COUNT, SEED, ScanSet
from PIL import Image
from timing import BenchmarkContext, TableRows, time_bundle_command, time_call, time_octaseg

from octaseg import api
from octaseg.core.targets import BUILTIN_TARGETS, get_label_column
from octaseg.io.bundle_files import find_bundle
from octaseg.simulation import write_cohort

# The scan count, the image size, and whether the image is an upsampled 3 mm export instead of a wider field.
CASES = [(1, 304, False), (200, 304, False), (2000, 304, False), (1, 1024, False), (1, 4096, False), (20, 1024, True)]
HEADER = [f"{count:,} × {size} px{', enlarged' if is_upsampled else ''}" for count, size, is_upsampled in CASES]
INTERFACES = {  # the timing function and its maximum scan count
    "bundle command": (time_bundle_inference, 200),
    "`octaseg`": (time_analyze_command, 2000),
    "Python, masks only": (time_segment_api, 200),
}


def benchmark_inference(context: BenchmarkContext) -> TableRows:
    yield "Inference", *HEADER
    for bundle, modality in BUNDLES.items():
        for name, (time_interface, max_count) in INTERFACES.items():
            time_scan_set = partial(time_interface, context, bundle)
            yield f"`{bundle}`, {name}", *_time_cases(context, time_scan_set, max_count=max_count, modality=modality)


def benchmark_other_features(context: BenchmarkContext) -> TableRows:
    time_cases = partial(_time_cases, context)
    yield "Feature", *HEADER
    yield "Measuring, Python", *time_cases(_time_measure_api)
    yield "Measuring and report, `octaseg measure --manifest`", *time_cases(_time_measure_command, max_count=2000)
    yield "Tables and report again, `octaseg measure OUT`", *time_cases(_time_report_update, max_count=2000)
    yield "Evaluation, bundle command", *time_cases(partial(_time_evaluation, context))
    yield "Registration of pairs, `octaseg register`", *time_cases(partial(_time_registration, context), min_count=2)
    yield "Simulation of 3 mm scans, `octaseg simulate`", *time_cases(partial(_time_simulation, context))


def _time_cases(
    context: BenchmarkContext,
    time_scan_set: Callable[[ScanSet], float],
    *,
    min_count: int = 1,
    max_count: int = 200,
    modality: str = "octa",
) -> Iterator[str]:
    """One table cell for each of CASES; it is empty if the case has more than `max_count` scans."""
    for count, image_size, is_upsampled in CASES:
        if count > max_count:
            yield ""
            continue
        scans = context.inputs.get_scan_set(
            max(count, min_count), image_size, modality=modality, is_upsampled=is_upsampled
        )
        yield context.format_duration(time_scan_set(scans), scans.scan_count)


def _time_measure_api(scans: ScanSet) -> float:
    paths = {target: scans.manifest.parent / get_label_column(target) / "0.png" for target in BUILTIN_TARGETS}
    masks = {target: np.asarray(Image.open(path)) for target, path in paths.items()}
    return time_call(lambda: [api.measure(masks, fov_mm=scans.fov_mm) for _ in range(scans.scan_count)])


def _time_measure_command(scans: ScanSet) -> float:
    return time_octaseg("measure", "--manifest", scans.manifest, "--output_dir", scans.manifest.with_name("measured"))


def _time_report_update(scans: ScanSet) -> float:
    return time_octaseg("measure", scans.manifest.with_name("measured"))


def _time_evaluation(context: BenchmarkContext, scans: ScanSet) -> float:
    settings = {"manifest": scans.manifest, "reproducibility": False, "output_dir": context.create_output_path()}
    return time_bundle_command("evaluation", find_bundle("acrross") / "configs/evaluate.json", **settings)


def _time_registration(context: BenchmarkContext, scans: ScanSet) -> float:
    manifest = scans.manifest
    if scans.scan_count > 2 * EYE_COUNT:  # duplicated pairs would be cache hits
        manifest = write_cohort(context.create_output_path(), eyes=scans.scan_count // 2, repeats=2, seed=SEED)
    return time_octaseg("register", "--manifest", manifest, "--output_dir", context.create_output_path())


def _time_simulation(context: BenchmarkContext, scans: ScanSet) -> float:
    image_size, repeat_count = Image.open(scans.image_directory / "0.png").width, min(scans.scan_count, 2)
    options = ["--eyes", scans.scan_count // repeat_count, "--repeats", repeat_count, "--size", image_size]
    return time_octaseg("simulate", *options, "--output_dir", context.create_output_path())
