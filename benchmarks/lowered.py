"""What the paper's update holds once lowered for CUDA and for TPU. It needs neither device."""

import collections
import contextlib
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from sr2_jax.mechanisms.kernels import choose_kernels
from sr2_jax.model.cost import product_flops, stored_bytes
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.networks import build_network
from sr2_jax.steps.plan import plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.examples import Examples

H100_BUDGET = 30 * 2**30  # Half of what JAX takes of an 80 GB device.
KERNEL_NAMES = {
    "cuda": {"forward": r"cudnn\$fmhaSoftmax\b", "backward": r"cudnn\$fmhaSoftmaxBackward"},
    "tpu": {"forward": "splash_mha_fwd", "backward": "splash_mha_dkv"},
}


@contextlib.contextmanager
def pretend_cudnn() -> Iterator[None]:
    """JAX asks for cuDNN's version while it traces."""
    versions = SimpleNamespace(cudnn_get_version=lambda: 91_200)
    with mock.patch("jax._src.cudnn.fused_attention_stablehlo.cuda_versions", versions):
        yield


@pretend_cudnn()
def papers_updater(task: str, platform: str, devices: int, budget: int | None) -> Updater:
    settings = to_settings(get_config(task), {"compute.devices": devices})
    kernels = choose_kernels(settings.model, settings.compute, platform, native_bfloat16=True)
    network = build_network(settings, TASKS[task].benchmark_cells).clone(kernels=kernels)
    size = settings.train.batch_size
    return Updater(plan_training(network, size, settings.compute, budget), settings)


@pretend_cudnn()
def trace(updater: Updater) -> Any:
    settings, tokens = updater.settings, np.zeros((1, updater.plan.network.cells), np.uint8)
    batch = Batches(TASKS[settings.task], Examples.plain(tokens, tokens), settings)(0)
    state = updater.initial_state.eval_shape(0, batch.puzzles)
    return updater.update.trace(state, batch, rates_at(1, 0, settings))


def describe(task: str, platform: str, devices: int = 1) -> dict[str, Any]:
    updater = papers_updater(task, platform, devices, H100_BUDGET)
    plan, traced = updater.plan, trace(updater)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    live, _ = dce_jaxpr(traced.jaxpr.jaxpr, [True] * len(traced.jaxpr.out_avals))
    collectives = re.findall(r"stablehlo\.(all_\w+|collective_\w+|reduce_scatter)", text)
    products = re.findall(r"dot_general.*: \(tensor<\d+x\d+x([a-z]\w+)>, tensor<\S*x(\w+)>\)", text)
    return {
        "weight TFLOP": round(devices * product_flops(live) / 1e12, 2),
        "operands": sorted({operand for pair in products for operand in pair}),
        "micro-batch": plan.micro_batch,
        "stored GB": round(plan.micro_batch * stored_bytes(plan.network)[0] / 1e9, 1),
        "collectives": dict(collections.Counter(collectives)),
        "fused attention": {
            way: bool(re.search(name, text)) for way, name in KERNEL_NAMES[platform].items()
        },
    }


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    for platform in KERNEL_NAMES:
        for task in ("sudoku", "maze"):
            print(platform, task, describe(task, platform))
