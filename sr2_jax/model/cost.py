"""What a network costs in arithmetic and memory, found by tracing its stack, whatever the block."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from sr2_jax import settings
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.model.network import Network
from sr2_jax.model.recurrence import Stack


def _abstract_stack(network: Network, kernels: Kernels, batch: int) -> tuple[Callable, Any, Any]:
    stack = Stack(network.model, kernels, network.geometry)
    h = jax.ShapeDtypeStruct((batch, network.positions, network.model.width), kernels.activations)
    return stack.apply, jax.eval_shape(lambda h: stack.init(jax.random.key(0), h), h), h


def product_flops(jaxpr: Jaxpr) -> int:
    """The FLOP of a program's matrix products, outside any fused kernel."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            left, result = (v.aval.shape for v in (equation.invars[0], equation.outvars[0]))  # type: ignore[attr-defined]
            total += 2 * math.prod(result) * math.prod(left[axis] for axis in contracted)
        if equation.primitive.name == "pallas_call":
            continue
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += repeats * sum(map(product_flops, jaxprs_in_params(equation.params)))
    return total


@functools.cache
def _iteration_flops(network: Network) -> int:
    apply, variables, h = _abstract_stack(network, Kernels(), 1)
    return product_flops(jax.make_jaxpr(apply)(variables, h).jaxpr)


def _iterations(network: Network, gradient_only: bool = False) -> float:
    """The mean number of iterations in a segment."""
    method, n = network.method, network.model.n
    reflecting = sum(method.reflects(segment, n) for segment in range(n)) / n
    share = {"always": 1, "reflection": reflecting, "refinement": 1 - reflecting}
    return sum(p.times * share[p.during] for p in method.phases if p.gradient or not gradient_only)


def segment_flops(network: Network) -> float:
    """To take one puzzle through one segment."""
    return _iteration_flops(network) * _iterations(network)


def update_flops(network: Network, halting: settings.Halting, batch_size: int) -> float:
    """A backward pass counts as two forward ones. Work done again to save memory is left out."""
    look_ahead = 1 / halting.continue_every if halting.rule == "beats_continue" else 0
    backward = 2 * _iteration_flops(network) * _iterations(network, gradient_only=True)
    return batch_size * (segment_flops(network) * (1 + look_ahead) + backward)


@functools.cache
def stored_bytes(network: Network) -> tuple[int, int]:
    """What one puzzle's backward pass needs: storing everything, and with rematerialisation."""

    def saved(batch: int) -> int:
        apply, variables, h = _abstract_stack(network, network.kernels, batch)
        residuals = jax.eval_shape(lambda *inputs: jax.vjp(apply, *inputs)[1], variables, h)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(residuals))

    iteration = saved(2) - saved(1)  # The difference leaves the weights out.
    state = 4 * network.positions * network.model.width
    count = sum(phase.times for phase in network.method.phases if phase.gradient)
    working = 2 * iteration  # The cotangents of the iteration at hand.
    return count * iteration + working, count * state + iteration + working
