"""Generation of the examples, the training loop and the export. Each stage resumes from the work directory."""

import io
import pickle
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.atomic import write_atomically
from ...networks.scan_check import ScanCheckNetwork
from ...quality.network_io import INPUT_SIZE, OUTPUT_NAMES, compute_input_channels
from .examples import Example, generate_example
from .loss import LOSS_WEIGHTS, compute_losses
from .sources import Sources, load_sources

SHARD_SIZE, BATCH_SIZE, CHECKPOINT_INTERVAL = 1000, 16, 250
CONVOLUTION_LEARNING_RATE, LEARNING_RATE, WARM_UP_STEP_COUNT = 0.012, 0.004, 60


def generate_examples(data_directory: Path, work_directory: Path, split: str, shard_count: int) -> list[Example]:
    """An example is a function of the split and its index."""

    @cache
    def get_sources() -> Sources:
        if not (path := work_directory / f"{split}_sources.pickle").exists():
            _write_pickle(load_sources(data_directory, split), path)
        return pickle.loads(path.read_bytes())

    examples = []
    for shard_index in range(shard_count):
        if not (path := work_directory / f"{split}_{shard_index}.pickle").exists():
            seeds = ([int(split == "train"), shard_index, index] for index in range(SHARD_SIZE))
            _write_pickle([generate_example(np.random.default_rng(seed), get_sources()) for seed in seeds], path)
        examples += pickle.loads(path.read_bytes())
    return examples


def train_network(examples: list[Example], checkpoint_path: Path, step_count: int) -> ScanCheckNetwork:
    """Muon updates the convolutions, because it needs fewer steps than AdamW, which updates the rest."""
    torch.manual_seed(0)
    network = ScanCheckNetwork()
    with torch.no_grad():
        network.map_head.get_parameter("bias").fill_(-3)
        network.vector_head.get_parameter("bias")[OUTPUT_NAMES.index("log_fov")] = np.log(4.5)
        network.vector_head.get_parameter("bias")[OUTPUT_NAMES.index("log_fov_error")] = np.log(0.3)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    kernels = {name: value for name, value in network.named_parameters() if value.ndim == 4 and "head" not in name}
    optimizer = torch.optim.AdamW([value for name, value in network.named_parameters() if name not in kernels])
    momenta, first_step = {name: torch.zeros_like(value) for name, value in kernels.items()}, 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path)
        network.load_state_dict(checkpoint["network"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        momenta, first_step = checkpoint["momenta"], checkpoint["step"]
    totals: dict[str, float] = defaultdict(float)
    for step in range(first_step, step_count):
        schedule = min((step + 1) / WARM_UP_STEP_COUNT, 1, (1 - step / step_count) / 0.7)
        images, labels, maps = _build_batch(examples, step)
        vector, predicted_maps = network(images)
        losses = compute_losses(vector, predicted_maps, labels, maps)
        network.zero_grad()
        torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
        optimizer.step()
        for name, kernel in kernels.items():
            _apply_muon_update(kernel, momenta[name], CONVOLUTION_LEARNING_RATE * schedule)
        for name, loss in losses.items():
            totals[name] += loss.item() / CHECKPOINT_INTERVAL
        if (step + 1) % CHECKPOINT_INTERVAL == 0 or step + 1 == step_count:
            print(f"step {step + 1}:", ", ".join(f"{name} {total:.3f}" for name, total in totals.items()), flush=True)
            totals.clear()
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "momenta": momenta}
            with write_atomically(checkpoint_path) as temporary_path:
                torch.save(state | {"step": step + 1}, temporary_path)
    return network.eval()


def export_network(network: ScanCheckNetwork) -> bytes:
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE),),
            buffer,
            input_names=["image"],
            output_names=["vector", "maps"],
            dynamic_axes={"image": [2, 3], "maps": [2, 3]},
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()


def _build_batch(examples: list[Example], step: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each epoch has its own order, and each example a random gamma, reflection and transposition."""
    epoch, offset = divmod(step, len(examples) // BATCH_SIZE)
    indices = np.random.default_rng([0, epoch]).permutation(len(examples))[offset * BATCH_SIZE :][:BATCH_SIZE]
    rng, images, maps = np.random.default_rng([1, step]), [], []
    for index in indices:
        image, _, example_maps = examples[index]
        if rng.random() < 0.5:
            image, example_maps = image.T, example_maps.swapaxes(1, 2)
        row_step, column_step = rng.choice([-1, 1], 2)
        levels = np.linspace(0, 1, 256, dtype=np.float32) ** float(np.exp(rng.normal(0, 0.12)))
        images.append(compute_input_channels(levels.take(np.ascontiguousarray(image[::row_step, ::column_step]))))
        maps.append(example_maps[:, ::row_step, ::column_step])
    return (
        torch.from_numpy(np.stack(images)).contiguous(memory_format=torch.channels_last),
        torch.from_numpy(np.stack([examples[index].labels for index in indices])),
        torch.from_numpy(np.stack(maps)).float(),
    )


@torch.no_grad()
def _apply_muon_update(kernel: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """Nesterov momentum, orthogonalised by Newton-Schulz iteration. `torch.optim.Muon` accepts only matrices."""
    assert kernel.grad is not None
    momentum.lerp_(kernel.grad, 0.1)
    update = kernel.grad.lerp(momentum, 0.9).flatten(1)
    update = update / (update.norm() + 1e-7)
    for _ in range(5):
        gram = update @ update.T
        update = 3.4445 * update + (-4.775 * gram + 2.0315 * gram @ gram) @ update
    kernel.mul_(1 - 0.03 * learning_rate).sub_(update.view(kernel.shape), alpha=learning_rate)


def _write_pickle(value: object, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(pickle.dumps(value))
