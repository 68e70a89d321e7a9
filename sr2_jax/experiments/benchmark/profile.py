"""Profiles a workload, and sums the accelerator's time by kernel."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import jax

REPEATS = 2


def write_profile(run: Callable[[int], object], folder: Path) -> None:
    """A trace for TensorBoard or Perfetto and, on a GPU, kernels.txt."""
    with jax.profiler.trace(folder):
        run(REPEATS)
    trace = jax.profiler.ProfileData.from_file(str(max(folder.rglob("*.xplane.pb"))))
    nanoseconds: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for plane in trace.planes:
        for line in plane.lines if plane.name.startswith("/device:GPU:0") else ():
            for event in line.events:
                name = re.sub(r"[_.]\d+$", "", event.name)[:100]  # XLA numbers its fusions.
                nanoseconds[name] += event.duration_ns
                calls[name] += 1
    if nanoseconds:
        rows = [(nanoseconds.total(), calls.total(), "all kernels")]
        rows += [(time, calls[name], name) for name, time in nanoseconds.most_common()]
        lines = [f"{t / REPEATS / 1e6:9.3f} ms {n // REPEATS:6} × {name}\n" for t, n, name in rows]
        (folder / "kernels.txt").write_text("".join(lines), "utf-8")
