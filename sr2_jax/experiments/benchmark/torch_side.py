"""The baseline's side of the benchmark. The only module that imports PyTorch."""

import sys

import torch

from sr2_jax.experiments.benchmark.cases import Problem, Workload
from sr2_jax.mechanisms.memory import peak_resident_bytes
from sr2_jax.runs.paths import shipped

# Positions that the baseline takes at a time. A GPU would need 190 GB for Maze at batch 768, and a
# CPU answers fastest from its cache.
POSITIONS = {"cuda": 96 * 901, "cpu": 64 * 82}


def prepare(problem: Problem, compiled: bool) -> Workload:
    sys.path.append(str(shipped("benchmarks")))
    from torch_baseline import Baseline, Recipe

    device = "cpu" if problem.platform == "cpu" else "cuda"
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # TF32, as in JAX.
    weights = {
        name: torch.tensor(value, device=device).contiguous()
        for name, value in problem.weights.items()
    }
    inputs, labels = (
        torch.tensor(a, device=device).long() for a in (problem.inputs, problem.labels)
    )
    identifiers, cells = torch.zeros_like(inputs[:, 0]), inputs.shape[1]
    chunk = max(1, POSITIONS[device] // (cells + 1))
    dtype = getattr(torch, problem.dtype)
    model = Baseline(weights, Recipe(**problem.recipe), cells, dtype, device, compiled, chunk)

    def update(times: int) -> dict[str, float]:
        for _ in range(times):
            model.update(inputs, labels, identifiers)
        if device == "cuda":
            torch.cuda.synchronize()
        return {}

    def answer(times: int) -> dict[str, float]:
        for _ in range(times):
            chunks = zip(inputs.split(chunk), identifiers.split(chunk), strict=True)
            answers = torch.cat([model.trace(weights, *rows)[-1].argmax(-1) for rows in chunks])
        return {"exact_accuracy": (answers == labels).all(1).double().mean().item()}

    if problem.work == "update":
        update(1)  # Reflection warms up here, and self-refinement in the first turn.
    peak = peak_resident_bytes if device == "cpu" else torch.cuda.max_memory_allocated
    return Workload(update if problem.work == "update" else answer, peak)
