"""Writes the tables and figures of the sweeps in a folder, from the runs that have finished."""

from pathlib import Path
from typing import Any

import matplotlib

from sr2_jax.errors import UserError
from sr2_jax.experiments.report.layouts import LAYOUTS
from sr2_jax.experiments.report.scores import marks_of
from sr2_jax.paths import any_path, as_csv, read_json, write_figure, write_whole
from sr2_jax.runs.folder import RunFolder

RUN_COLUMNS = (
    "task", "method", "recipe", "seed", "params", "updates", "n", "segments", "exact_accuracy",
    "shortest_path_accuracy", "pass@2", "cell_accuracy", "loss", "train_seconds",
    "updates_per_second", "train_memory_gb", "puzzles_per_second", "device",
)  # fmt: skip


def report(workdir: str | Path) -> str:
    """Fills `report/` in the folder, and returns the tables as text."""
    workdir = any_path(workdir)
    sweeps = {path.stem: read_json(path) for path in sorted(workdir.glob("sweeps/*.json"))}
    if not sweeps:
        raise UserError(f"{workdir} holds no sweep. Start one there with launch/sweep.py.")
    out, printed = workdir / "report", []
    out.mkdir(exist_ok=True)
    for name, sweep in sweeps.items():
        with matplotlib.rc_context({"text.parse_math": False}):  # A "$" in a title stays a "$".
            tables, figure = LAYOUTS[sweep["layout"]](workdir, sweep)
            for ending in ("png", "pdf"):
                write_figure(out / f"{name}.{ending}", figure, dpi=110)
        for part, table in tables.items():
            printed.append(table.text())
            for ending, text in (
                ("md", table.markdown()),
                ("tex", table.latex()),
                ("csv", table.csv()),
            ):
                write_whole(out / f"{name}{part}.{ending}", text)
    cells = {cell["name"]: cell for sweep in sweeps.values() for cell in sweep["cells"]}
    write_whole(out / "runs.csv", as_csv(_run_rows(workdir, cells)))
    return "\n\n".join([*printed, f"Written to {out}"])


def _run_rows(workdir: Path, cells: dict[str, dict[str, Any]]) -> list[list[str]]:
    """One row of bare numbers for each finished run, for plots of one's own."""
    rows = [["folder", "data", "marks", *RUN_COLUMNS]]
    for name, cell in cells.items():
        if (path := RunFolder(workdir / name).results).exists():
            run = read_json(path)
            values = ("" if run.get(column) is None else str(run[column]) for column in RUN_COLUMNS)
            rows.append(
                [name, run["data"]["name"], "".join(marks_of(run, cell["varied"])), *values]
            )
    return rows
