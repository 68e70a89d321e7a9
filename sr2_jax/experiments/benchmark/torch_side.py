"""The baseline's side of the benchmark. The only module that imports PyTorch."""

import sys
from collections.abc import Callable

import torch
from torch import Tensor

from sr2_jax.experiments.benchmark.cases import Problem, Workload
from sr2_jax.mechanisms.memory import peak_resident_bytes
from sr2_jax.paths import shipped

# Positions that the baseline takes at a time. A GPU would need 190 GB for Maze at batch 768, and a
# CPU answers fastest from its cache.
POSITIONS = {"cuda": 96 * 901, "cpu": 64 * 82}
LAPTOP_PUZZLES = {"cuda": 4096, "cpu": 16}


def prepare(problem: Problem, compiled: bool) -> Workload:
    """Returns it warmed up: compiled, and with its buffers made."""
    sys.path.append(str(shipped("benchmarks")))
    from torch_baseline import Baseline, Recipe
    from torch_laptop import Laptop

    device = "cpu" if problem.platform == "cpu" else "cuda"
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # TF32, as in JAX.
    weights = {
        name: torch.tensor(value, device=device).contiguous()
        for name, value in problem.weights.items()
    }
    inputs, labels = (
        torch.tensor(a, device=device).long() for a in (problem.inputs, problem.labels)
    )
    dtype, recipe = getattr(torch, problem.dtype), Recipe(**problem.recipe)
    peak = peak_resident_bytes if device == "cpu" else torch.cuda.max_memory_allocated

    def answering(answer: Callable[[Tensor], Tensor], chunk: int) -> Workload:
        def run(times: int) -> dict[str, float]:
            for _ in range(times):
                answers = torch.cat([answer(rows) for rows in inputs.split(chunk)])
            return {"exact_accuracy": (answers == labels).all(1).double().mean().item()}

        return Workload(run, peak)

    if problem.work == "early-exit":
        laptop = Laptop(weights, recipe.m, recipe.n, dtype, compiled)
        laptop.logits(inputs[: LAPTOP_PUZZLES[device]])
        return answering(lambda rows: 2 + laptop.logits(rows).argmax(-1), LAPTOP_PUZZLES[device])

    zeros, cells = torch.zeros_like(inputs[:, 0]), inputs.shape[1]
    chunk = max(1, POSITIONS[device] // (cells + 1))
    model = Baseline(weights, recipe, cells, dtype, device, compiled, chunk)
    if problem.work == "inference":
        for size in {len(rows) for rows in inputs.split(chunk)}:
            model.trace(weights, inputs[:size], zeros[:size], segments=2)
        return answering(
            lambda rows: model.trace(weights, rows, zeros[: len(rows)])[-1].argmax(-1), chunk
        )

    def update(times: int) -> dict[str, float]:
        for _ in range(times):
            model.update(inputs, labels, zeros)
        if device == "cuda":
            torch.cuda.synchronize()
        return {}

    update(1 + compiled)  # Reflection, and self-refinement.
    return Workload(update, peak)
