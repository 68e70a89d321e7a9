"""From settings to a network."""

from sr2_jax.mechanisms import devices
from sr2_jax.mechanisms.kernels import choose_kernels
from sr2_jax.model.network import Network
from sr2_jax.runs.config import resolve_method
from sr2_jax.settings import Settings
from sr2_jax.tasks import Task, task_of


def build_network(
    settings: Settings, cells: int, table_rows: int = 1, task: Task | None = None
) -> Network:
    """With the kernels that suit this machine. `task` is needed if it learns from its data."""
    devices.start_jax()
    task = task or task_of(settings)
    return Network(
        method=resolve_method(settings),
        model=settings.model,
        vocabulary=task.vocabulary,
        cells=cells,
        table_rows=table_rows,
        halting=settings.halting.rule != "off",
        kernels=choose_kernels(settings.model, settings.compute, *devices.platform()),
        geometry=task.geometry(cells) if settings.model.mixer == "geometry" else None,
        symbols=task.interchangeable if settings.model.symbols else range(0),
        pixels=task.pixels,
    )
