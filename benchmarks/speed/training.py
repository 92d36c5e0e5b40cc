"""The duration of a training step of each method, and the time to reach a target Dice."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from timing import REFERENCE_NETWORK, BenchmarkContext, TableRows, suppress_output, time_call

from octaseg.bundle import open_workflow
from octaseg.core.targets import LARGE_VESSEL
from octaseg.io.bundle_files import find_bundle
from octaseg.training import DiceValidator, StepTrainer

ADAPTATION_METHODS = ("source_only", "oracle", "adda", "adaptsegnet", "advent", "cycada")
TRAINING_FREE_METHODS = ("diaz", "frangi", "local_mean", "lu", "otsu")
STEP_COUNT, TARGET_DICE = 60, 0.90
Settings = dict[str, Any]


def benchmark_steps(context: BenchmarkContext) -> TableRows:
    yield "Method", "A step, ms", "In references", "Loading and augmentation"
    manifest = context.inputs.get_cohort_manifest()
    supervised: Settings = {"manifest": manifest, "label_scans": 3}
    adaptation: Settings = {"manifest": manifest, "target_manifest": context.inputs.get_cohort_manifest("oct")}
    runs = {"acrross": ("acrross", supervised), "dcda": ("dcda", adaptation), "baselines": ("baselines", supervised)}
    for name in sorted(path.stem for path in (find_bundle("baselines") / "configs/methods").iterdir()):
        if name in ADAPTATION_METHODS:
            runs[name] = "baselines", adaptation | {"overlays": ["adaptation", f"methods/{name}"]}
        elif name not in TRAINING_FREE_METHODS:
            runs[name] = "baselines", supervised | {"overlays": [f"methods/{name}"]}
    for name, (bundle, settings) in runs.items():
        step_duration, loading_duration = _time_steps(context, bundle, settings)
        relative_duration, loading_fraction = (
            step_duration / context.reference_duration,
            loading_duration / step_duration,
        )
        yield name, f"{1000 * step_duration:.0f}", f"{relative_duration:.2f}", f"{loading_fraction:.0%}"


def _time_steps(context: BenchmarkContext, bundle: str, settings: Settings) -> tuple[float, float]:
    """The mean duration of a step and of its data loading, over a short but complete run that includes every phase."""
    settings = settings | {"max_steps": STEP_COUNT, "pair_cache": context.inputs.directory / "pairs"}
    with suppress_output():
        trainer, _ = _build_engines(context, bundle, settings)
        step_durations = _record_step_durations(trainer, time.perf_counter)
        trainer.run()

    def load_batches() -> None:
        for step in range(STEP_COUNT):
            trainer.batches[step]

    return fmean(step_durations[1:]), time_call(load_batches, repeats=3) / STEP_COUNT  # the first step is warm-up


def benchmark_convergence(context: BenchmarkContext) -> TableRows:
    """CPU time, excluding validation. Set-up is reading the scans and registering the repeats."""
    yield f"To a Dice of {TARGET_DICE:.2f}", "Steps", "Core-seconds", "Set-up", "Speed-up", "Speed-up with set-up"
    manifest = context.data_directory / "octa500_3mm.csv"
    runs: dict[str, tuple[str, Settings]] = {
        "The reference, the paper's way": ("baselines", {"overlays": ["paper"], "network_def": REFERENCE_NETWORK}),
        "`baselines`": ("baselines", {}),
        "`acrross`, with OCTA-25K's repeats": (
            "acrross",
            {"manifest": [manifest, context.data_directory / "octa25k.csv"]},
        ),
    }
    reference_durations = None
    for name, (bundle, settings) in runs.items():
        with suppress_output():
            step_count, duration, setup_duration = _time_convergence(context, bundle, {"manifest": manifest} | settings)
        reference_durations = reference_durations or (duration, duration + setup_duration)
        speedups = reference_durations[0] / duration, reference_durations[1] / (duration + setup_duration)
        yield name, str(step_count), f"{duration:.0f}", f"{setup_duration:.0f}", *(f"{value:.1f}" for value in speedups)


def _time_convergence(context: BenchmarkContext, bundle: str, settings: Settings) -> tuple[int, float, float]:
    """The number of steps to reach TARGET_DICE, their CPU time, and the CPU time of the set-up."""
    settings = settings | {"targets": LARGE_VESSEL, "validate_every": 25, "patience": None}
    start_time = time.process_time()
    trainer, validator = _build_engines(context, bundle, settings)
    setup_duration = time.process_time() - start_time
    step_durations = _record_step_durations(trainer, time.process_time)

    @validator.on(Events.COMPLETED)
    def stop_at_target_dice() -> None:
        if validator.state.metrics["dice"] >= TARGET_DICE:
            trainer.terminate()

    trainer.run()
    if (dice := validator.state.metrics["dice"]) < TARGET_DICE:
        raise RuntimeError(f"{bundle} reached a Dice of {dice:.3f}, below the target of {TARGET_DICE}")
    return len(step_durations), sum(step_durations), setup_duration


def _build_engines(context: BenchmarkContext, bundle: str, settings: Settings) -> tuple[StepTrainer, DiceValidator]:
    """Instantiate the trainer and the validator of the bundle's config without running them."""
    run = [{"_target_": "monai.utils.set_determinism", "seed": 0}, "@train#trainer", "@validate#evaluator"]
    workflow = open_workflow(bundle, "train", output_dir=context.create_output_path(), run=run, **settings)
    workflow.run()
    *_, trainer, validator = workflow.parser.get_parsed_content("run")
    return trainer, validator


def _record_step_durations(trainer: Engine, get_time: Callable[[], float]) -> list[float]:
    """Return a list to which the duration of each step of `trainer` is appended."""
    start_times: list[float] = []
    durations: list[float] = []
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: start_times.append(get_time()))
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: durations.append(get_time() - start_times.pop()))
    return durations
