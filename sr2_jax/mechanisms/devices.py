"""The devices: starting JAX, the mesh over them, and their memory."""

import contextlib
import importlib.util
import os
import sys
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sr2_jax.errors import UserError
from sr2_jax.mechanisms.kernels import cpu_has_bfloat16
from sr2_jax.mechanisms.memory import keep_freed_memory, peak_resident_bytes
from sr2_jax.paths import cache_folder

AXIS = "batch"
SHARDED, REPLICATED = PartitionSpec(AXIS), PartitionSpec()
MAX_CPU_DEVICES = 16  # Each holds a copy of the weights and the optimizer.
CPU_ACTIVATION_BYTES = 4 * 2**30  # For all CPU devices together.
# XLA ends the process when one core reaches an all-reduce 40 s after another, and a Maze update at
# batch 768 takes a CPU half an hour. It reads these from XLA_FLAGS alone, not as compiler options.
PATIENT_COLLECTIVES = (
    "--xla_cpu_collective_call_terminate_timeout_seconds=86400 "
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=86400"
)
PEAK_TFLOPS = {
    "H100 80GB HBM3": 989, "H100 PCIe": 756, "H200 NVL": 835, "H200": 989, "A100": 312,
    "MI210": 181, "TPU v4": 275, "TPU v5 lite": 197, "TPU v5": 459, "TPU v6 lite": 918,
}  # fmt: skip


def start_jax() -> None:
    """Turns on the compile cache and makes each CPU core a device, unless the user has chosen."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        keep_freed_memory()
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_cpu_collective" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {PATIENT_COLLECTIVES}".strip()
    if (
        "xla_force_host_platform_device_count" not in flags
        and jax.config.values["jax_num_cpu_devices"] < 1
    ):
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        with contextlib.suppress(RuntimeError):  # JAX is running already, and keeps its devices.
            jax.config.update("jax_num_cpu_devices", min(cores, MAX_CPU_DEVICES))


def platform() -> tuple[str, bool]:
    """The platform's name, and whether it multiplies in bfloat16 natively."""
    device = jax.devices()[0]
    if device.platform == "cpu":
        return "cpu", cpu_has_bfloat16()
    if "cuda" in device.client.platform_version:
        return "cuda", float(device.compute_capability) >= 8
    return ("rocm" if device.platform == "gpu" else device.platform), True


def make_mesh(limit: int = 0, batch_size: int | None = None) -> Mesh:
    """A mesh over `limit` devices, or all. CPU cores that do not divide the batch are left out."""
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    if jax.process_count() > 1:
        if limit not in (0, len(devices)):
            raise UserError("Several hosts use all their devices. Leave compute.devices at 0.")
        limit = len(devices)
    if limit > len(devices):
        raise UserError(f"compute.devices={limit}, but JAX sees {len(devices)}.")
    count = limit or len(devices)
    if batch_size is not None and batch_size % count:
        if limit or devices[0].platform != "cpu":
            raise UserError(
                f"train.batch_size={batch_size} does not divide among {count} devices. "
                f"Make it a multiple of {count}, or set compute.devices."
            )
        count = largest_divisor(batch_size, count)
    return Mesh(np.array(devices[:count]), (AXIS,))


def largest_divisor(number: int, at_most: int) -> int:
    return next(size for size in range(max(1, min(number, at_most)), 0, -1) if number % size == 0)


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    return jax.device_put(tree, NamedSharding(mesh, spec))


def compiler_options(platform: str) -> dict[str, Any]:
    return {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else {}


def activation_budget(mesh: Mesh) -> int:
    """Bytes that one device may spend on what the backward pass needs."""
    stats = mesh.local_devices[0].memory_stats()
    return stats["bytes_limit"] // 2 if stats else CPU_ACTIVATION_BYTES // len(mesh.local_devices)


def peak_memory_bytes() -> int:
    """The most that one accelerator has held so far; on a CPU, that the process has."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["peak_bytes_in_use"] if stats else peak_resident_bytes()


def peak_flops(mesh: Mesh) -> float | None:
    """The makers' figure for dense bfloat16 products on all of the mesh, where we know it."""
    kind = mesh.devices.flat[0].device_kind
    return next(
        (1e12 * mesh.size * peak for name, peak in PEAK_TFLOPS.items() if name in kind), None
    )
