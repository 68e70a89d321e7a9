"""From settings to a network, and from a run's folder back to its settings."""

from sr2_jax.errors import UserError
from sr2_jax.mechanisms import devices
from sr2_jax.mechanisms.kernels import choose_kernels
from sr2_jax.model.methods import Method, Phase
from sr2_jax.model.network import Network
from sr2_jax.runs import fields
from sr2_jax.runs.config import resolve_method
from sr2_jax.runs.folder import RunFolder
from sr2_jax.settings import Settings
from sr2_jax.tasks import TASKS


def build_network(settings: Settings, cells: int, table_rows: int = 1) -> Network:
    """With the kernels that suit this machine."""
    devices.start_jax()
    task = TASKS[settings.task]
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
    )


def saved_settings(folder: RunFolder, source: Settings | None = None) -> Settings:
    """The settings to score a run with. No code that the folder names is run, so a run with a block
    of its own needs the config that it came from, as `source`."""
    values, record = folder.saved_fields(), folder.record()
    block = source.model.block if source else None
    if values["model.block"] and block is None:
        raise UserError(f"{folder.path} has a block of its own. Give its config with --config.")
    phases = tuple(Phase(**phase) for phase in record["phases"]["phases"])
    method = Method(phases, record["phases"]["reflections"])

    # How it was laid out on the machine that trained it says nothing about this one.
    values = {name: value for name, value in values.items() if not name.startswith("compute.")}
    own = {"method": lambda m: method, "model.block": block, "train.targets": "answer"}
    settings = fields.build(values | own)
    if fields.as_json(settings)["model.block"] != values["model.block"]:
        raise UserError(f"That config's model.block is not the one that {folder.path} trained.")
    return settings
