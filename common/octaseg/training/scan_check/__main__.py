"""Train the scan check's network on one core, and write it as ONNX."""

import argparse
from pathlib import Path

import cv2
import torch

from ...core.atomic import write_atomically
from ...quality.model import MODEL_PATH
from .trainer import export_network, generate_examples, train_network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets' manifests")
    parser.add_argument("--work_dir", type=Path, required=True, help="for the examples and the checkpoint; 1.3 GB")
    parser.add_argument("--output", type=Path, default=MODEL_PATH, help="default: the package's own model")
    parser.add_argument("--shard_count", type=int, default=14, help="the number of examples, in thousands")
    parser.add_argument("--step_count", type=int, default=9000)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    examples = generate_examples(args.data, args.work_dir, "train", args.shard_count)
    network = train_network(examples, args.work_dir / "checkpoint.pt", args.step_count)
    with write_atomically(args.output) as temporary_path:
        temporary_path.write_bytes(export_network(network))


if __name__ == "__main__":
    main()
