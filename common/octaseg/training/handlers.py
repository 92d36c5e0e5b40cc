"""Trainer event handlers: model selection, logging, checkpoints and the pretraining cache."""

import copy
import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from ignite.handlers import Checkpoint, ProgressBar
from monai.handlers import TensorBoardStatsHandler
from torch import Tensor, nn

from ..core.output_directory import validate_same_run
from .cohort import Cohort
from .distributed import is_main_process
from .migration import FORMAT_VERSION, migrate_checkpoint
from .storage import RunDirectory, load_tensors, save_tensors
from .trainer import StepTrainer

LOG_INTERVAL = 10  # in steps


class BestModelHandler:
    """Keeps the weights with the highest validation Dice and restores them when training ends.

    Training stops after `patience` validations without improvement. With `patience` None, or without validation
    scans, it runs to the end and keeps the last weights, so that validation labels do not influence the model.
    """

    def __init__(self, *, objective: nn.Module, validator: Engine, patience: int | None) -> None:
        self.objective, self.validator, self.patience = objective, validator, patience
        self.best: dict[str, Any] = {"dice": -1.0, "step": 0, "stale_count": 0, "metrics": {}, "weights": None}

    def attach(self, trainer: Engine) -> None:
        self.validator.add_event_handler(Events.COMPLETED, self._update_best, trainer)
        trainer.add_event_handler(Events.COMPLETED, self._restore_weights)

    def _update_best(self, trainer: Engine) -> None:
        metrics = dict(self.validator.state.metrics)
        if self.patience is None or metrics["dice"] > self.best["dice"]:
            self.best = {"dice": metrics["dice"], "step": trainer.state.iteration, "stale_count": 0, "metrics": metrics}
            self.best["weights"] = copy.deepcopy(self.objective.state_dict())
            return
        self.best["stale_count"] += 1
        if self.best["stale_count"] >= self.patience:
            trainer.terminate()

    def _restore_weights(self) -> None:
        if self.best["weights"] is not None:
            self.objective.load_state_dict(self.best["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state


class TrainingLogHandler:
    """Shows a progress bar, and writes losses, validation metrics and preview images to TensorBoard."""

    def __init__(self, *, validator: Engine, log_dir: Path) -> None:
        self.validator, self.log_dir = validator, log_dir

    def attach(self, trainer: StepTrainer) -> None:
        if is_main_process():
            self.progress_bar = ProgressBar(disable=None)  # None enables it only on a terminal
            self.progress_bar.attach(trainer, output_transform=dict)
            trainer.add_event_handler(Events.STARTED, self._open_writer, trainer)  # a rejected run creates no file

    def _open_writer(self, trainer: StepTrainer) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(self.log_dir), purge_step=trainer.state.iteration + 1)
        TensorBoardStatsHandler(
            self.writer, iteration_log=lambda _, step: step % LOG_INTERVAL == 0, epoch_log=False, output_transform=dict
        ).attach(trainer)
        TensorBoardStatsHandler(
            self.writer, iteration_log=False, global_epoch_transform=lambda _: trainer.state.iteration
        ).attach(self.validator)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._log_epoch, trainer)
        trainer.add_event_handler(Events.COMPLETED, self.writer.close)

    def _log_epoch(self, trainer: StepTrainer) -> None:
        step = trainer.state.iteration
        for name, images in trainer.objective.preview_images.items():
            self.writer.add_images(name, _convert_for_display(images[:4]), step)
        metrics = trainer.state.output | self.validator.state.metrics
        line = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        self.progress_bar.log_message(f"step {step} of {trainer.max_steps}: {line}")


def _convert_for_display(images: Tensor) -> Tensor:
    """Scale to [0, 1], with one channel or the first three."""
    images = images[:, :3].float().cpu()
    if images.shape[1] == 2:
        images = torch.cat([images, torch.zeros_like(images[:, :1])], dim=1)
    return (images - images.min()) / (images.max() - images.min()).clamp(min=1e-6)


class CheckpointHandler:
    """Saves the state of `components` after every epoch, and resumes from it if settings and data are unchanged."""

    def __init__(
        self, *, run_directory: RunDirectory, components: dict[str, Any], settings: dict[str, Any], cohort: Cohort
    ) -> None:
        self.path, self.components = run_directory.work / "checkpoint.pt", components
        identity = settings | {"data_digest": cohort.compute_digest(), "process_count": idist.get_world_size()}
        self.identity = json.loads(json.dumps(identity, default=repr))

    def attach(self, trainer: StepTrainer) -> None:
        if self.path.exists():
            checkpoint = migrate_checkpoint(load_tensors(self.path))
            validate_same_run(self.path.parent, _flatten(checkpoint["identity"]), _flatten(self.identity))
            Checkpoint.load_objects(self.components, checkpoint)
            trainer.state.epoch, trainer.state.iteration = checkpoint["epoch"], checkpoint["step"]
            print(f"Resuming after step {checkpoint['step']}.", file=sys.stderr)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save_unless_finished, trainer)

    def _save_unless_finished(self, trainer: StepTrainer) -> None:
        # The bundle is written after the last epoch. If that fails, a resumed run repeats the epoch.
        if not trainer.should_terminate and trainer.state.iteration < trainer.max_steps:
            self.save_checkpoint(trainer, self.path)

    def save_checkpoint(self, trainer: StepTrainer, path: Path) -> None:
        state = {name: component.state_dict() for name, component in self.components.items()}
        state |= {"format_version": FORMAT_VERSION, "identity": self.identity}
        save_tensors(state | {"epoch": trainer.state.epoch, "step": trainer.state.iteration}, path)


def _flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of `config`, keyed as on the command line (`grid#image_size`)."""
    leaves: dict[str, Any] = {}
    for key, value in config.items():
        leaves |= _flatten(value, f"{prefix}{key}#") if isinstance(value, dict) else {prefix + key: value}
    return leaves


class PretrainingCacheHandler:
    """Shares all phases but the last between adaptation runs that differ only in `later_settings`.

    The file name in `cache` is a digest of the data, the initial weights and all other settings, so a cache hit does
    not change the result. Attach this handler before `resume`, whose checkpoint may be from a later step.
    """

    def __init__(self, *, cache: Path | None, resume: CheckpointHandler, later_settings: Sequence[str]) -> None:
        identity = {key: value for key, value in resume.identity.items() if key not in later_settings}
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode())
        for parameter in resume.components["objective"].network.parameters():
            digest.update(parameter.detach().cpu().numpy().tobytes())
        self.path, self.checkpoint_handler = cache and cache / f"{digest.hexdigest()[:20]}.pt", resume

    def attach(self, trainer: Any) -> None:
        step_count = trainer.objective.schedule.pretraining_step_count
        if self.path is None or not step_count:
            return
        if self.path.exists():
            Checkpoint.load_objects(self.checkpoint_handler.components, load_tensors(self.path))
            trainer.state.iteration, trainer.state.epoch = step_count, step_count // trainer.state.epoch_length
            print(f"The first {step_count} steps come from {self.path}.", file=sys.stderr)
        else:
            event = Events.ITERATION_COMPLETED(once=step_count)
            trainer.add_event_handler(event, self.checkpoint_handler.save_checkpoint, trainer, self.path)
