"""Arranges a sweep's scores as the paper does, or as a plain grid."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sr2_jax.experiments.report import figures
from sr2_jax.experiments.report.published import (
    ACCURACY,
    EFFICIENCY,
    METHOD_NAMES,
    TASK_NAMES,
    TRM_NOTE,
)
from sr2_jax.experiments.report.scores import Score, gather, notes
from sr2_jax.experiments.report.tables import Table
from sr2_jax.paths import read_rows
from sr2_jax.runs.folder import RunFolder

Manifest = dict[str, Any]
Pages = tuple[dict[str, Table], Figure]  # Tables by what their file names end in, and a picture.
NONE = "–"
READING = "Ours: mean ± deviation over n seeds."


def _name(method: str) -> str:
    return METHOD_NAMES.get(method, method)


def _published(method: str, task: str) -> str:
    return ACCURACY.get(method, {}).get(task, "")


def _table(title: str, rows: list[list[str]], scores: list[Score], *more_notes: str) -> Table:
    return Table(title, rows, [READING, *notes(scores), *more_notes])


def _against_paper(title: str, scores: list[Score], tasks: list[str]) -> Pages:
    found = {(score.cell["method"], score.cell["task"]): score for score in scores}
    methods = list(dict.fromkeys(method for method, _ in found))
    ours = {task: [found.get((method, task), Score({})) for method in methods] for task in tasks}

    rows = [["Method", "Params", *(h for task in tasks for h in (TASK_NAMES[task], "published"))]]
    for index, method in enumerate(methods):
        runs = [run for task in tasks for run in ours[task][index].runs]
        rows.append([_name(method), f"{runs[0]['params']:,}" if runs else NONE])
        for task in tasks:
            rows[-1] += [ours[task][index].text(), _published(method, task) or NONE]
    table = _table(f"{title}: % of puzzles solved", rows, scores, *[TRM_NOTE] * ("trm" in methods))

    drawn = [task for task in tasks if any(score.seeds for score in ours[task])]
    figure, panels = figures.new_figure(title, scores, len(drawn))
    for axes, task in zip(panels, drawn, strict=True):
        published = [_published(method, task) for method in methods]
        figures.draw_bars(axes, [_name(method) for method in methods], ours[task], published)
        axes.set_title(TASK_NAMES[task], pad=26)
    return {"": table}, figure


def _efficiency(scores: list[Score]) -> Table:
    columns = {
        "updates_per_second": "Updates/s",
        "train_memory_gb": "Training GB",
        "puzzles_per_second": "Puzzles/s",
    }
    scores = [score for score in scores if score.cell["task"] == "sudoku"]
    rows = [["Method", *(heading for name in columns.values() for heading in (name, "published"))]]
    for score in scores:
        pairs = zip(
            map(score.text, columns), EFFICIENCY.get(score.cell["method"], [NONE] * 3), strict=True
        )
        rows.append([_name(score.cell["method"]), *(text for pair in pairs for text in pair)])
    hardware = sorted({f"{run['device']} in {run['dtype']}" for s in scores for run in s.runs})
    where = (
        f"Measured on {'; '.join(hardware) or 'nothing yet'}; published on 8 AMD MI210. "
        "Memory is one device's peak, or on a CPU the process's."
    )
    return _table("Table 2: speed and memory on Sudoku", rows, scores, where)


def table1(workdir: Path, sweep: Manifest) -> Pages:
    scores = gather(workdir, sweep["cells"])
    tables, figure = _against_paper(sweep["title"], scores, list(TASK_NAMES))
    return tables | {"-table2": _efficiency(scores)}, figure


def table3(workdir: Path, sweep: Manifest) -> Pages:
    return _against_paper(sweep["title"], gather(workdir, sweep["cells"]), ["sudoku"])


def _by_m_and_n(title: str, scores: list[Score]) -> dict[str, Table]:
    rows = [["M", "N", "Solved", "published"]]
    for score in scores:
        cell = score.cell
        published = _published(cell["method"], cell["task"]) if cell["m"] == cell["n"] == 16 else ""
        rows.append([str(cell["m"]), str(cell["n"]), score.text(), published or NONE])
    return {"": _table(f"{title}: % of puzzles solved", rows, scores)}


def figure4(workdir: Path, sweep: Manifest) -> Pages:
    scores = gather(workdir, sweep["cells"])
    figure, (axes,) = figures.new_figure(sweep["title"], scores)
    figures.draw_line(axes, [f"{s.cell['m']}×{s.cell['n']}" for s in scores], scores, "M×N")
    return _by_m_and_n(sweep["title"], scores), figure


def figure5(workdir: Path, sweep: Manifest) -> Pages:
    scores = gather(workdir, sweep["cells"])
    figure, panels = figures.new_figure(sweep["title"], scores, 2)
    for axes, (varied, fixed) in zip(panels, (("n", "m"), ("m", "n")), strict=True):
        values = [score.cell[fixed] for score in scores]
        held = max(values, key=values.count)
        line = sorted((s for s in scores if s.cell[fixed] == held), key=lambda s: s.cell[varied])
        labels = [str(score.cell[varied]) for score in line]
        figures.draw_line(axes, labels, line, f"{varied.upper()}, at {fixed.upper()} = {held}")
    return _by_m_and_n(sweep["title"], scores), figure


def figure6(workdir: Path, sweep: Manifest) -> Pages:
    segments = sweep["cells"][0]["segments"]
    scores = [gather(workdir, sweep["cells"], count)[0] for count in segments]
    figure, (axes,) = figures.new_figure(sweep["title"], scores)
    figures.draw_trade_off(axes, segments, scores)
    rows = [["Segments", "Solved", "Puzzles/s"]]
    rows += [
        [str(n), s.text(), s.text("puzzles_per_second")]
        for n, s in zip(segments, scores, strict=True)
    ]
    return {"": _table(f"{sweep['title']}: % of puzzles solved", rows, scores)}, figure


def _curves(workdir: Path, sweep: Manifest, across: str) -> Pages:
    scores = gather(workdir, sweep["cells"])
    figure, (axes,) = figures.new_figure(sweep["title"], scores)
    rows = [["Model", "Params", "Solved"]]
    for score in scores:
        cell, stem = score.cell, score.cell["name"].rpartition("-seed")[0]
        name = (
            "ViT"
            if (cell["task"], cell["method"]) == ("images", "transformer")
            else _name(cell["method"])
        )
        name = cell.get("label") or name + f", M = {cell['m']}" * ("model.m" in cell["varied"])
        rows.append([name, f"{score.runs[0]['params']:,}" if score.runs else NONE, score.text()])
        logs = (RunFolder(workdir / f"{stem}-seed{run['seed']}").metrics for run in score.runs)
        curves = [[row for row in read_rows(log) if row["split"] == "valid"] for log in logs]
        figures.draw_curves(axes, name, curves, across)
    return {"": _table(f"{sweep['title']}: % of puzzles solved", rows, scores)}, figure


def figure7(workdir: Path, sweep: Manifest) -> Pages:
    return _curves(workdir, sweep, "updates")


def race(workdir: Path, sweep: Manifest) -> Pages:
    return _curves(workdir, sweep, "seconds")


def grid(workdir: Path, sweep: Manifest) -> Pages:
    """A heat map if two fields tell the cells apart, and a line otherwise."""
    scores = gather(workdir, sweep["cells"])
    varied = list(dict.fromkeys(name for score in scores for name in score.cell["varied"]))
    budgets = sorted({count for score in scores for count in score.cell["segments"]})
    further = [gather(workdir, sweep["cells"], count) for count in budgets]
    rows = [["Run", *varied, "Solved", *(f"at {count} segments" for count in budgets)]]
    for score, *others in zip(scores, *further, strict=True):
        run = score.cell.get("label") or score.cell["name"].rpartition("-seed")[0]
        values = [str(score.cell["varied"].get(name, NONE)) for name in varied]
        rows.append([run, *values, *(each.text() for each in (score, *others))])

    figure, (axes,) = figures.new_figure(sweep["title"], scores)
    places = [tuple(row[1 : 1 + len(varied)]) for row in rows[1:]]
    distinct = len(set(places)) == len(places) and all(
        len(s.cell["varied"]) == len(varied) for s in scores
    )
    if distinct and len(varied) == 2:
        figures.draw_heat_map(axes, varied[0], varied[1], scores)
    elif distinct and varied:
        figures.draw_line(axes, [", ".join(place) for place in places], scores, ", ".join(varied))
    else:
        figures.draw_line(axes, [row[0] for row in rows[1:]], scores, "")
    return {"": _table(f"{sweep['title']}: % of puzzles solved", rows, scores)}, figure


LAYOUTS: dict[str, Callable[[Path, Manifest], Pages]] = {
    layout.__name__: layout
    for layout in (grid, table1, table3, figure4, figure5, figure6, figure7, race)
}
