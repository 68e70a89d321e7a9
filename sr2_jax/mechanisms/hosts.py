"""Several hosts: joining them, and keeping their decisions the same.

Every host runs the same program. Whatever steers it, such as a clock or a signal, must be agreed
on first, or one host would wait for ever in a collective that the others have skipped.
"""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
lazy from jax.experimental.multihost_utils import broadcast_one_to_all

from sr2_jax.errors import UserError
from sr2_jax.mechanisms import devices

HEARTBEAT_SECONDS = 40  # A host that is silent for so long is dead, and the others exit.
MESSAGE_BYTES = 8192


def join() -> None:
    """Starts JAX, with the other hosts if Slurm, a TPU pod or SR2_COORDINATOR names any."""
    devices.start_jax()
    if not jax.distributed.is_initialized() and (cluster := _cluster()) is not None:
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        jax.distributed.initialize(**cluster, heartbeat_timeout_seconds=HEARTBEAT_SECONDS)
    if count() > 1 and not jax.distributed.is_initialized():
        raise UserError(f"This is one of {count()} hosts. Add --coordinator=auto on each.")


def _cluster() -> dict[str, Any] | None:
    get = os.environ.get
    if (address := get("SR2_COORDINATOR", "auto")) != "auto":
        return {
            "coordinator_address": address,
            "num_processes": int(os.environ["SR2_HOSTS"]),
            "process_id": int(os.environ["SR2_HOST"]),
            "coordinator_bind_address": address if address.startswith("127.") else None,
            "cluster_detection_method": "deactivate",
        }
    if (tasks := int(get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        # JAX would give each task one GPU, even a task that has a node to itself.
        whole_node = tasks == int(get("SLURM_STEP_NUM_NODES", 1)) and get("CUDA_VISIBLE_DEVICES")
        gpus = range(get("CUDA_VISIBLE_DEVICES", "").count(",") + 1)
        return {"local_device_ids": list(gpus)} if whole_node else {}
    return {} if get("SR2_COORDINATOR") or "," in get("TPU_WORKER_HOSTNAMES", "") else None


def count() -> int:
    return jax.process_count()


def is_leader() -> bool:
    """The one host that writes logs and results."""
    return jax.process_index() == 0


def share(size: int, mesh: Mesh) -> range:
    """This host's rows of a batch."""
    own = [i for i, device in enumerate(mesh.devices.flat) if device in mesh.local_devices]
    return range(own[0] * size // mesh.size, (own[-1] + 1) * size // mesh.size)


def assemble(shares: Any, mesh: Mesh) -> Any:
    """Arrays over all devices, from each host's `share` of their rows."""
    if count() == 1:
        return shares
    sharding = NamedSharding(mesh, devices.SHARDED)
    return jax.tree.map(lambda rows: jax.make_array_from_process_local_data(sharding, rows), shares)


def on_leader(work: Callable[[], Any]) -> Any:
    """The leader does the work. Every host gets its small JSON result, or its refusal."""
    if count() == 1:
        return work()
    try:
        outcome = {"result": work() if is_leader() else None}
    except (UserError, OSError) as error:
        outcome = {"error": str(error)[: MESSAGE_BYTES // 8]}
    message = np.frombuffer(json.dumps(outcome).encode().ljust(MESSAGE_BYTES), np.uint8)
    outcome = json.loads(np.uint8(broadcast_one_to_all(message)).tobytes())
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]


class Agreement:
    """Each number's maximum over the hosts, from the call before, so that no device waits."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.pending = mesh, None
        everywhere = NamedSharding(mesh, devices.REPLICATED)
        self.largest = jax.jit(lambda rows: jnp.max(rows, 0), out_shardings=everywhere)

    def __call__(self, numbers: Sequence[float]) -> list[float]:
        if count() == 1:
            return list(numbers)
        rows = np.tile(np.array(numbers, np.float32), (len(self.mesh.local_devices), 1))
        earlier, self.pending = self.pending, self.largest(assemble(rows, self.mesh))
        return np.asarray(self.pending if earlier is None else earlier).tolist()
