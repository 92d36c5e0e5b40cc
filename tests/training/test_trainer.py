"""The trainer and the optimizers, without a config."""

import pytest
import torch
from torch import nn

from octaseg.core.errors import UserError
from octaseg.training import Muon, StepTrainer
from octaseg.training.methods import Method, Update


class RegressionBatches:
    """A batch source without a `seed`, whose batches are flat and have tensors that are not images."""

    def __getitem__(self, step):
        inputs = torch.randn(16, 2)
        return {"inputs": inputs, "outputs": inputs @ torch.tensor([[2.0], [-1.0]]), "step": step}


class RegressionMethod(Method):
    def forward(self, batch, progress):
        return {"error": nn.functional.mse_loss(self.network(batch["inputs"]), batch["outputs"])}


def run_trainer(method, **settings):
    trainer = StepTrainer(objective=method, batches=RegressionBatches(), epoch_length=7, device="cpu", **settings)
    trainer.run()
    return trainer.state


def test_trainer_accepts_any_indexable_batch_source():
    network = nn.Linear(2, 1, bias=False)
    optimizer = torch.optim.SGD(network.parameters(), 0.2)
    state = run_trainer(RegressionMethod(network=network), optimizer=optimizer, max_steps=30, mixed_precision=False)
    assert state.iteration == 30
    assert network.weight[0].tolist() == pytest.approx([2, -1], abs=1e-3)


def test_each_update_is_applied_to_its_optimizer_before_the_next_is_computed():
    network = nn.ParameterList([torch.ones(()), torch.ones(())])
    optimizers = [torch.optim.SGD([parameter], 0.5) for parameter in network]

    class AlternatingMethod(Method):
        def generate_updates(self, batch, step, progress):
            yield Update({"first": network[0] * network[1]}, optimizers[0])
            yield Update({"second": network[0] * network[1]}, optimizers[1], learning_rate_factor=0.5)

    state = run_trainer(AlternatingMethod(network=network), max_steps=1)
    assert [parameter.item() for parameter in network] == [0.5, 0.875]
    assert state.output == {"loss": 1.5, "first": 1.0, "second": 0.5}


def test_missing_optimizer_is_reported():
    with pytest.raises(UserError, match="RegressionMethod requires the trainer's optimizer"):
        run_trainer(RegressionMethod(network=nn.Linear(2, 1)), max_steps=1)


def test_muon_kernel_update_has_nearly_equal_singular_values():
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 8, 3)
    initial_weight, initial_bias = (parameter.detach().clone() for parameter in layer.parameters())
    (layer(torch.randn(4, 8, 8, 8)) ** 2 * torch.logspace(-2, 0, 8)[:, None, None]).sum().backward()
    Muon(layer.parameters(), lr=0.01).step()
    singular_values = torch.linalg.svdvals((layer.weight - initial_weight).flatten(1))
    assert singular_values.max() < 2 * singular_values.min()
    assert torch.allclose((layer.bias - initial_bias).abs(), torch.tensor(0.01), rtol=0.01)
