"""The picture of a run's learning curves."""

from pathlib import Path

import numpy as np
lazy from matplotlib import cm, colors
lazy from matplotlib.figure import Figure

from sr2_jax.paths import write_figure
from sr2_jax.runs.progress import Row

PANELS = {
    "loss": "Loss",
    "exact_accuracy": "Puzzles solved",
    "cell_accuracy": "Cells right",
    "state_norm": "State norm (RMS)",
    "gradient_norm": "Gradient norm",
    "weight_norm": "Weight norm",
}


def draw_curves(rows: list[Row], title: str, path: Path) -> None:
    train, valid = ([row for row in rows if row["split"] == split] for split in ("train", "valid"))
    if not train:
        return
    n, updates = len(train[0]["segment_loss"]), [row["updates"] for row in train]
    shades = cm.ScalarMappable(colors.Normalize(0.5, n + 0.5), "viridis")
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(2, 3, sharex=True)
    marker = "." if len(train) < 30 else ""

    for axes, (name, heading) in zip(panels.flat, PANELS.items(), strict=True):
        axes.set_title(heading)
        axes.grid(alpha=0.3)
        values = np.array([row.get(f"segment_{name}", [row[name]]) for row in train], float)
        for segment, series in enumerate(values.T, 1):
            colour = shades.to_rgba(np.array(segment)) if f"segment_{name}" in train[0] else "black"
            axes.plot(updates, series, color=colour, linewidth=1, marker=marker)
        if valid and name in valid[0]:
            points = [row["updates"] for row in valid], [row[name] for row in valid]
            axes.plot(*points, "o-", color="crimson", label="held out")
    if valid:
        label = f"{valid[0]['data']}, n = {valid[0]['n']}, averaged weights"
        legend = figure.legend(panels[0, 0].lines[-1:], [label], loc="outside lower center")
        legend.get_texts()[0].set_parse_math(False)
    panels[1, 0].set_ylim(0, 2)  # The paper's block ends in a norm, so this stays at 1.
    panels[1, 0].autoscale(max(row["state_norm"] for row in train) > 2, "y")
    for axes in panels[1]:
        axes.set_xlabel("updates")
    ticks = np.unique(np.linspace(1, n, 8).round())
    figure.colorbar(shades, ax=panels, label="segment (training batches)", ticks=ticks, aspect=40)
    write_figure(path, figure, dpi=90)
