"""Shares the local devices out among the processes of a sweep."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from typing import IO

from sr2_jax.errors import UserError

# In a process of its own, since whoever starts JAX holds the devices.
PROBE = "from sr2_jax.mechanisms import devices as d; print(d.platform()[0], d.jax.device_count())"
VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
ONE_CHIP = {"TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1", "TPU_PROCESS_BOUNDS": "1,1,1"}


@dataclass(frozen=True)
class Worker:
    environment: dict[str, str] = field(default_factory=dict)
    cores: list[int] | None = None

    def start(self, command: list[str], log: IO | None) -> subprocess.Popen:
        process = subprocess.Popen(
            command, env=os.environ | self.environment, stdout=log, stderr=log
        )
        if self.cores and sys.platform == "linux":
            os.sched_setaffinity(process.pid, self.cores)
        return process


def local_workers(count: int) -> list[Worker]:
    if count == 1:
        return [Worker()]
    found = subprocess.run(
        [sys.executable, "-c", PROBE], capture_output=True, text=True, check=True
    )
    platform, devices = found.stdout.split()[-2:]
    return share_out(platform, int(devices), count)


def share_out(platform: str, devices: int, count: int) -> list[Worker]:
    """An equal share for each: of the GPUs, or of a CPU's cores. On a TPU, one chip each."""
    names: list = [str(index) for index in range(devices)]
    if platform == "cpu":
        linux = sys.platform == "linux"
        names = sorted(os.sched_getaffinity(0) if linux else range(os.cpu_count() or 1))
    elif visible := os.environ.get(VISIBLE.get(platform, "")):
        names = visible.split(",")
    if not 1 <= count <= len(names):
        raise UserError(f"--parallel must be from 1 to {len(names)}, this machine's devices.")
    each = len(names) // count
    shares = [names[first : first + each] for first in range(0, each * count, each)]
    if platform == "cpu":
        return [Worker(cores=share) for share in shares]
    if platform == "tpu":
        return [Worker(ONE_CHIP | {"TPU_VISIBLE_CHIPS": share[0]}) for share in shares]
    return [Worker({VISIBLE[platform]: ",".join(share)}) for share in shares]
