"""The puzzle table. An update touches the rows in its batch alone, and so does their average.

A row that is not in use stands still, so its average closes in on it at a known rate. That is made
up for when the row is next used, or when the whole average is read.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Clock(NamedTuple):
    now: Array  # Times that the moving average has decayed.
    rows: Array  # (rows,): `now` when each row's average was last brought up to date.

    @classmethod
    def start(cls, rows: int) -> Clock:
        return cls(jnp.zeros((), jnp.int32), jnp.zeros(rows, jnp.int32))


def rows_in_use(identifiers: Array, rows: int) -> tuple[Array, Array]:
    """The distinct rows, filled up with one past the end; and each slot's place among them."""
    if rows <= len(identifiers):
        return jnp.arange(rows), identifiers
    return jnp.unique(identifiers, return_inverse=True, size=len(identifiers), fill_value=rows)


def read(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="fill", fill_value=0)


def write(table: Array, rows: Array, values: Array) -> Array:
    return table.at[rows].set(values, mode="drop")


def caught_up(average: Array, values: Array, missed: Array, decay: float) -> Array:
    """The average of rows that have held `values` through so many `missed` decays."""
    missed = missed[:, None]
    return jnp.where(missed > 0, values + (average - values) * decay**missed, average)


def average_rows(
    average: Array, clock: Clock, rows: Array, old: Array, new: Array, rate: Array, decay: float
) -> tuple[Array, Clock]:
    """`rate` is 0, 1 - decay, or 1 for a copy. While there are copies, no row lags."""
    stamps = read(clock.rows, rows)
    current = caught_up(read(average, rows), old, clock.now - stamps, decay)
    now = clock.now + ((rate > 0) & (rate < 1))
    moved = rate * new + (1 - rate) * current
    # A write that did not depend on the read would make XLA copy the array first.
    stamps = jnp.maximum(stamps, now)
    return write(average, rows, moved), Clock(now, write(clock.rows, rows, stamps))
