"""However the batch is laid out, the gradient is the same; and the accelerators' paths lower."""

import dataclasses
import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from harness import Trainer, assert_close, random_batch, settings_for

from sr2_jax import UserError
from sr2_jax.mechanisms.kernels import choose_kernels
from sr2_jax.model.cost import stored_bytes
from sr2_jax.runs.networks import build_network
from sr2_jax.steps.plan import plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.update import Updater

on_four_devices = pytest.mark.skipif(jax.device_count() < 4, reason="needs four devices")
BATCH = random_batch(8, rows=6)


def two_updates(layout):
    trainer = Trainer(
        settings_for("smoke", {"model.dtype": "float32"} | layout), BATCH, table_rows=6
    )
    first, slots = trainer.totals(BATCH)
    trainer.state = trainer.state._replace(slots=slots)
    return jax.device_get((first, slots.state, trainer.totals(BATCH)[0].gradients))


@pytest.fixture(scope="module")
def whole_batch():
    return two_updates({"compute.devices": 1, "compute.micro_batch": 8})


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param({"compute.devices": 4}, marks=on_four_devices),
        {"compute.devices": 1, "compute.micro_batch": 2, "compute.remat": "on"},
        {
            "compute.micro_batch": 1,
            "compute.attention": "xla",
            "compute.projections": "fused",
            "compute.unroll": 2,
        },
    ],
    ids=["four devices", "micro-batches with remat", "other kernels"],
)
def test_same_gradients(whole_batch, layout):
    assert np.abs(whole_batch[0].gradients["table"]["rows"]).max() > 1e-4
    assert_close(two_updates(layout), whole_batch, 1e-5)


def planned(task, platform, budget, devices=1):
    settings = settings_for("paper", {"compute.devices": devices}, task)
    kernels = choose_kernels(settings.model, settings.compute, platform, native_bfloat16=True)
    network = build_network(settings, {"sudoku": 81, "maze": 900}[task]).clone(kernels=kernels)
    return settings, plan_training(network, 768, settings.compute, budget)


@pytest.fixture
def pretend_cudnn(monkeypatch):
    if jax.default_backend() != "gpu":
        versions = SimpleNamespace(cudnn_get_version=lambda: 91_200)
        monkeypatch.setattr("jax._src.cudnn.fused_attention_stablehlo.cuda_versions", versions)


@on_four_devices
@pytest.mark.parametrize("task", ["sudoku", "maze"])
@pytest.mark.parametrize(
    ("platform", "forward", "backward"),
    [
        ("cuda", r"cudnn\$fmhaSoftmax\b", r"cudnn\$fmhaSoftmaxBackward"),
        ("tpu", "splash_mha_fwd", "splash_mha_dkv"),
    ],
)
def test_the_papers_update_lowers(pretend_cudnn, task, platform, forward, backward):
    settings, plan = planned(task, platform, 30 * 2**30, devices=4)
    updater, batch = Updater(plan, settings), random_batch(768, plan.network.cells)
    state = updater.initial_state.eval_shape(0, batch.puzzles)
    traced = updater.update.trace(state, batch, rates_at(1, 0, settings))
    text = traced.lower(lowering_platforms=(platform,)).as_text()

    assert re.search(forward, text) and re.search(backward, text)
    assert text.count("stablehlo.all_reduce") == 1
    assert not re.search("all_gather|all_to_all|collective_permute", text)
    products = re.findall(r"dot_general.*: \(tensor<\d+x\d+x([a-z]\w+)>, tensor<\S*x(\w+)>\)", text)
    assert len(products) >= 12 and set(products) == {("bf16", "bf16")}


@pytest.mark.parametrize("gigabytes", [0.1, 4, 30])
def test_maze_at_batch_768_fits_any_device(pretend_cudnn, gigabytes):
    budget = int(gigabytes * 2**30)
    _, plan = planned("maze", "cuda", budget)
    remat = plan.network.kernels.remat
    each = stored_bytes(
        plan.network.clone(kernels=dataclasses.replace(plan.network.kernels, remat=False))
    )[remat]
    assert remat == (gigabytes < 1) and 768 % plan.micro_batch == 0
    assert budget / 2 < plan.micro_batch * each <= budget


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU's program")
def test_the_default_maze_update_needs_under_8_gb_on_a_cpu():
    settings, plan = planned("maze", "cpu", None, devices=0)
    updater, batch = Updater(plan, settings), random_batch(768, 900)
    state = updater.initial_state.eval_shape(0, batch.puzzles)
    memory = (
        updater.update.lower(state, batch, rates_at(1, 0, settings)).compile().memory_analysis()
    )
    assert plan.mesh.size * (memory.temp_size_in_bytes + memory.argument_size_in_bytes) < 8e9


def test_kernel_choice():
    def chosen(platform, native=True, **overrides):
        settings = settings_for(
            "paper", {name.replace("_", "."): v for name, v in overrides.items()}
        )
        kernels = choose_kernels(settings.model, settings.compute, platform, native)
        return kernels.operands, kernels.attention

    assert chosen("cuda") == ("bfloat16", "cudnn")
    assert (
        chosen("cuda", model_dtype="float32") == chosen("cuda", native=False) == ("float32", "xla")
    )
    assert (
        chosen("cuda", model_geometry=True) == chosen("cuda", model_heads=2) == ("bfloat16", "xla")
    )
    assert chosen("tpu") == ("bfloat16", "splash")
    assert chosen("cpu") == ("bfloat16", "cpu")
    assert chosen("cpu", model_width=64) == chosen("cpu", native=False) == ("float32", "cpu")
    with pytest.raises(UserError, match="cannot run this model"):
        chosen("cpu", compute_attention="cudnn")
