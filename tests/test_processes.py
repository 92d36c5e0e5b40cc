"""Two processes over gloo. As a script, this file launches them with one import and on loopback only."""

import os
import subprocess
import sys
from pathlib import Path

import ignite.distributed as idist
import pandas as pd
import pytest
import torch

from octaseg.bundle import open_workflow
from octaseg.core.errors import get_user_error_message
from octaseg.training.distributed import average_gradients

SMALL_CONFIG = {"max_steps": 2, "labelled_crops": 2, "crop_size": 48, "wide_crops": 0, "targets": "large_vessel"}


def run_process(rank, directory, cohort, pair_cache):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    idist.initialize("gloo", init_method=(directory / "store").as_uri(), rank=rank, world_size=2)
    settings_by_bundle = {
        "acrross": SMALL_CONFIG | {"pair_crops": 1, "pair_cache": pair_cache},
        "baselines": SMALL_CONFIG,
        "dcda": {"max_steps": 6, "target_manifest": cohort, "grid#image_size": 128},
    }
    for bundle, settings in settings_by_bundle.items():
        workflow = open_workflow(bundle, "train", manifest=cohort, output_dir=directory / bundle, **settings)
        workflow.run()
        trainer = workflow.trainer
        state = {"weights": trainer.objective.state_dict(), "loss": trainer.state.output["loss"]}
        torch.save(state, directory / f"{bundle}{rank}.pt")

    used_by_both, used_by_one, unused = parameters = [torch.nn.Parameter(torch.zeros(2)) for _ in range(3)]
    used_by_both.grad, used_by_one.grad = torch.full([2], 1.0 + rank), torch.ones(2) if rank else None
    average_gradients(parameters)
    assert (used_by_both.grad.tolist(), used_by_one.grad.tolist(), unused.grad) == ([1.5, 1.5], [0.5, 0.5], None)

    try:
        open_workflow("acrross", "inference", dataset_dir=directory / "scans", output_dir=directory / "two").run()
    except RuntimeError as error:
        (directory / f"error{rank}").write_text(get_user_error_message(error))
    idist.finalize()


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, cohort, pair_cache):
    directory = tmp_path_factory.mktemp("processes")
    (directory / "scans").mkdir()
    for name in ("a", "c", "d"):
        (directory / f"scans/{name}.png").write_bytes(
            (cohort.parent / f"scans/eye00{ord(name) - 96}_1.png").read_bytes()
        )
    (directory / "scans/b.png").write_text("a corrupt file, which is assigned to rank 1")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment = os.environ | loopback | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, "-P", __file__, directory, cohort, pair_cache], env=environment, check=True, timeout=900
    )
    return directory


@pytest.mark.parametrize("bundle", ["acrross", "baselines", "dcda"])
def test_two_processes_get_different_batches_and_end_with_equal_weights(run_directory, bundle):
    first, second = (torch.load(run_directory / f"{bundle}{rank}.pt") for rank in (0, 1))
    assert first["loss"] != second["loss"]
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    for name, tensor in torch.load(run_directory / bundle / "models/model.pt").items():
        assert torch.equal(tensor, second["weights"][f"network.{name}"])


def test_two_processes_write_the_same_table_as_one(run_directory, run_config):
    with pytest.raises(Exception, match="1 of the scans failed"):
        run_config(
            "acrross", "inference", dataset_dir=run_directory / "scans", output_dir=run_directory / "one", device="cpu"
        )
    assert (run_directory / "two/results.csv").read_bytes() == (run_directory / "one/results.csv").read_bytes()
    assert pd.read_csv(run_directory / "two/results.csv")["status"].tolist() == ["ok", "failed", "ok", "ok"]
    assert [path.name for path in run_directory.glob("error*")] == ["error0"]


if __name__ == "__main__":
    import torch._dynamo  # imported before the fork, or each process would import them on first use
    import torch.utils.tensorboard

    torch.multiprocessing.start_processes(run_process, tuple(map(Path, sys.argv[1:])), nprocs=2, start_method="fork")
