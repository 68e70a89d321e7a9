"""Fits a network's work to the devices: kernels, micro-batches and rematerialisation."""

import dataclasses
import math
from dataclasses import dataclass

from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sr2_jax import settings
from sr2_jax.errors import UserError
from sr2_jax.mechanisms import devices
from sr2_jax.model.cost import stored_bytes
from sr2_jax.model.network import Network

# A core is fastest on about this many positions at a time: more fall out of its cache. A very
# narrow model needs more, or starting each operation costs more than doing it.
CPU_POSITIONS, NARROW_WIDTH, NARROW_POSITIONS = 340, 32, 3000
# An accelerator is full at about this many.
ACCELERATOR_POSITIONS = 65_536
SHARDED_ROWS = 1024


@dataclass(frozen=True)
class Plan:
    network: Network
    mesh: Mesh
    micro_batch: int  # Puzzles that one device takes at a time.

    @property
    def shardings(self) -> dict[str, NamedSharding]:
        """Of the variables. A large table is cut by columns: that suits any number of rows, and
        each device then reads and writes its part of every row in the batch."""
        network, everywhere = self.network, NamedSharding(self.mesh, devices.REPLICATED)
        cut = network.table_rows >= SHARDED_ROWS and network.model.width % self.mesh.size == 0
        table = NamedSharding(self.mesh, PartitionSpec(None, devices.AXIS)) if cut else everywhere
        return {"params": everywhere, "start": everywhere, "table": table}


def _cpu_positions(network: Network) -> int:
    return NARROW_POSITIONS if network.model.width <= NARROW_WIDTH else CPU_POSITIONS


def plan_training(
    network: Network, batch_size: int, compute: settings.Compute, budget: int | None = None
) -> Plan:
    """Prefers micro-batches, which repeat no work. `budget` is in bytes for each device."""
    mesh = devices.make_mesh(compute.devices, batch_size)
    share = batch_size // mesh.size
    budget = budget or devices.activation_budget(mesh)
    stored, stored_with_remat = stored_bytes(network)
    remat = stored > budget if compute.remat == "auto" else compute.remat == "on"
    network = network.clone(kernels=dataclasses.replace(network.kernels, remat=remat))

    if compute.micro_batch:
        if share % compute.micro_batch:
            raise UserError(
                f"compute.micro_batch={compute.micro_batch} does not divide the {share} puzzles "
                f"that each of the {mesh.size} devices gets."
            )
        return Plan(network, mesh, compute.micro_batch)
    fitting = budget // (stored_with_remat if remat else stored)
    if network.kernels.platform == "cpu":
        fitting = min(fitting, _cpu_positions(network) // network.positions)
    return Plan(network, mesh, devices.largest_divisor(share, fitting))


def plan_solving(network: Network, compute: settings.Compute, puzzles: int) -> Plan:
    """As many slots as keep a device full, but no more than `puzzles` can fill."""
    mesh, on_cpu = devices.make_mesh(compute.devices), network.kernels.platform == "cpu"
    full = (_cpu_positions(network) if on_cpu else ACCELERATOR_POSITIONS) // network.positions
    slots = max(1, min(full, math.ceil(puzzles / mesh.size)))
    # With nothing stored for a backward pass, unrolling would only lengthen the compile.
    network = network.clone(kernels=dataclasses.replace(network.kernels, unroll=1))
    return Plan(network, mesh, compute.micro_batch or slots)
