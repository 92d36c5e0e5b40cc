"""The directories of a run, and weight files."""

import io
import pickle
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from ..core.atomic import write_atomically
from ..core.errors import UserError
from ..core.output_directory import validate_output_directory
from .distributed import is_main_process

Network = TypeVar("Network", bound=nn.Module)
TRANSLATOR_FILE = "translator.pt"  # in the work directory


class RunDirectory:
    """`output_dir` becomes the bundle when the run ends. All other files go to the work directory next to it."""

    def __init__(self, output_dir: Path, *, pair_cache: Path | None = None) -> None:
        validate_output_directory(Path(output_dir))
        self.bundle = Path(output_dir).resolve()
        self.work = get_work_directory(self.bundle)
        self.pair_cache, self.log_directory = pair_cache or self.work / "pairs", self.work / "tensorboard"


def get_work_directory(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.work")


def load_tensors(path: Path) -> Any:
    """Load onto the CPU, without executing code from the file."""
    if not path.is_file():
        raise UserError(f"there are no weights at {path}")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise UserError(f"{path} is corrupt, or contains objects other than tensors") from None


def load_weights(network: Network, path: Path) -> Network:
    try:
        network.load_state_dict(load_tensors(path))
    except (RuntimeError, TypeError):
        raise UserError(f"the weights in {path} do not fit the network; use the config of their bundle") from None
    return network


def load_initial_weights(networks: dict[str, nn.Module], bundle_root: Path | None) -> None:
    """Load `models/NAME.pt` into each of `networks`, unless `bundle_root` is None."""
    if bundle_root is not None:
        for name, network in networks.items():
            load_weights(network, bundle_root / "models" / f"{name}.pt")


def save_weights(network: nn.Module, path: Path) -> None:
    save_tensors({key: tensor.cpu().contiguous() for key, tensor in network.state_dict().items()}, path)


def save_tensors(state: dict[str, Any], path: Path) -> None:
    """Write atomically, in the main process only."""
    if is_main_process():
        buffer = io.BytesIO()  # torch.save would report a full disk as an opaque RuntimeError
        torch.save(state, buffer)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(buffer.getvalue())
