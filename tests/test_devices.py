"""However the batch is laid out, the gradient is the same; and the accelerators' paths lower."""

import os
import subprocess
import sys

import jax
import lowered
import numpy as np
import pytest
from harness import Trainer, assert_close, random_batch, settings_for

from sr2_jax import UserError
from sr2_jax.experiments.benchmark import jax_side
from sr2_jax.experiments.benchmark.cases import CASES
from sr2_jax.mechanisms.kernels import choose_kernels
from sr2_jax.model.cost import stored_bytes
from sr2_jax.tasks import TASKS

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


@on_four_devices
@pytest.mark.parametrize("task", ["sudoku", "maze"])
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_papers_update_lowers(task, platform):
    found = lowered.describe(task, platform, devices=4)
    assert found["fused attention"] == {"forward": True, "backward": True}
    assert found["collectives"] == {"all_reduce": 1}
    assert found["operands"] == ["bf16"]
    # Each weight is in one product forward and two backward, and nothing is worked out twice.
    positions = 768 * (TASKS[task].benchmark_cells + 1)
    assert found["weight TFLOP"] == pytest.approx(6 * 3_407_872 * 16 * positions / 1e12, rel=0.002)


@pytest.mark.parametrize("gigabytes", [0.1, 4, 30])
@lowered.pretend_cudnn()
def test_maze_at_batch_768_fits_any_device(gigabytes):
    budget = int(gigabytes * 2**30)
    plan = lowered.papers_updater("maze", "cuda", 1, budget).plan
    remat = plan.network.kernels.remat
    assert remat == (gigabytes < 1) and 768 % plan.micro_batch == 0
    assert budget / 2 < plan.micro_batch * stored_bytes(plan.network)[remat] <= budget


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU's program")
def test_the_default_maze_update_needs_under_8_gb_on_a_cpu():
    updater = lowered.papers_updater("maze", "cpu", 0, None)
    memory = lowered.trace(updater).lower().compile().memory_analysis()
    on_each = memory.temp_size_in_bytes + memory.argument_size_in_bytes
    assert updater.plan.mesh.size * on_each < 8e9


LATE_CORE = """
import time, jax
from sr2_jax.mechanisms import devices
devices.start_jax()

def arrive(x):
    late = jax.pure_callback(lambda x: time.sleep(65 * int(x[0])) or x, jax.typeof(x), x)
    return jax.lax.psum(late, devices.AXIS)

summed = jax.shard_map(
    arrive, mesh=devices.make_mesh(2), in_specs=devices.SHARDED, out_specs=devices.REPLICATED,
    check_vma=False,
)
print(jax.jit(summed)(jax.numpy.arange(2)))
"""


@pytest.mark.slow
def test_a_core_waits_for_another_beyond_xlas_40_seconds():
    two = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    command = [sys.executable, "-c", LATE_CORE]
    done = subprocess.run(command, env=os.environ | two, capture_output=True, text=True)
    assert done.stdout == "[1]\n", done.stderr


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
    assert chosen("cuda", model_heads=2) == ("bfloat16", "xla")
    assert chosen("tpu") == ("bfloat16", "splash")
    assert chosen("cpu") == ("bfloat16", "cpu")
    assert chosen("cpu", model_width=64) == chosen("cpu", native=False) == ("float32", "cpu")
    with pytest.raises(UserError, match="cannot run this model"):
        chosen("cpu", compute_attention="cudnn")


@pytest.mark.parametrize(("native", "theirs"), [(True, "bfloat16"), (False, "float32")])
def test_the_baseline_is_not_made_to_emulate_bfloat16(monkeypatch, native, theirs):
    monkeypatch.setattr("sr2_jax.mechanisms.devices.platform", lambda: ("cpu", native))
    tiny = {"model.width": 16, "model.heads": 2, "model.inner": 16}
    assert jax_side.prepare(CASES["sudoku-inference"], "bfloat16", tiny, None)[1].dtype == theirs
