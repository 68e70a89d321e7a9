"""Draws scores: as lines, as bars and as a heat map. A missing score is drawn as missing."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sr2_jax.experiments.report.scores import MISSING, Score, notes

SOLVED = "puzzles solved (%)"
OURS, THEIRS = "tab:blue", "lightgray"


def new_figure(title: str, scores: Sequence[Score], panels: int = 1) -> tuple[Figure, list[Axes]]:
    """The notes are part of the picture, so that it cannot travel without them."""
    figure = Figure(figsize=(3 + 4.5 * panels, 5), layout="constrained")
    marked = any(score.marks for score in scores)
    figure.suptitle(f"{title} (not a reproduction)" if marked else title)
    seeds = sorted({len(score.runs) for score in scores if score.runs})
    counts = (
        [f"Mean and deviation over seeds, n = {' or '.join(map(str, seeds))}."] if seeds else []
    )
    caption = textwrap.fill(" ".join(counts + notes(scores)), 50 + 65 * panels)
    figure.supxlabel(caption, fontsize=8)
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _points(scores: Sequence[Score], metric: str = "exact_accuracy") -> np.ndarray:
    return np.array([score.mean_and_spread(metric) for score in scores]).reshape(-1, 2).T


def draw_line(axes: Axes, labels: Sequence[str], scores: Sequence[Score], name: str) -> None:
    means, spreads = _points(scores)
    axes.errorbar(range(len(scores)), means, spreads, fmt="o-", color=OURS, capsize=3)
    for place, mean in enumerate(means):
        if np.isnan(mean):
            axes.text(place, 0.05, MISSING, ha="center", transform=axes.get_xaxis_transform())
        else:
            axes.annotate(
                f"{mean:.1f}", (place, mean), (0, 7), textcoords="offset points", ha="center"
            )
    axes.set_xticks(range(len(labels)), labels, rotation=30 * (sum(map(len, labels)) > 60))
    axes.set(xlabel=name, ylabel=SOLVED, xlim=(-0.5, len(scores) - 0.5))
    axes.margins(y=0.12)
    axes.grid(alpha=0.3)


def draw_bars(
    axes: Axes, labels: Sequence[str], scores: Sequence[Score], published: Sequence[str]
) -> None:
    (means, spreads), places = _points(scores), np.arange(len(scores))
    ours = axes.barh(
        places - 0.2, np.nan_to_num(means), 0.4, xerr=spreads, color=OURS, label="ours"
    )
    texts = [
        f"{mean:.1f} [{s.marks}]".removesuffix(" []") if s.runs else MISSING
        for mean, s in zip(means, scores, strict=True)
    ]
    for place, text, mean, spread in zip(
        places, texts, *np.nan_to_num([means, spreads]), strict=True
    ):
        axes.text(mean + spread + 1, place - 0.2, text, va="center", fontsize=8)
    theirs = axes.barh(places + 0.2, [float(p or 0) for p in published], 0.4, color=THEIRS)
    axes.bar_label(theirs, published, padding=3, fontsize=8)
    axes.set_yticks(places, labels)
    axes.set(xlabel=SOLVED, xlim=(0, 120), xticks=range(0, 101, 20), ylim=(len(scores) - 0.4, -0.6))
    names = ["ours", "published, on the benchmark"]
    axes.legend(
        [ours, theirs], names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False
    )


def draw_trade_off(axes: Axes, segments: Sequence[int], scores: Sequence[Score]) -> None:
    (means, spreads), (speeds, _) = _points(scores), _points(scores, "puzzles_per_second")
    axes.errorbar(speeds, means, spreads, fmt="o-", color=OURS, capsize=3)
    for count, speed, mean in zip(segments, speeds, means, strict=True):
        axes.annotate(str(count), (speed, mean), (5, 5), textcoords="offset points")
    absent = [str(count) for count, score in zip(segments, scores, strict=True) if not score.runs]
    axes.set_title(
        f"{MISSING}: {', '.join(absent)} segments" if absent else "labels: segments at test time"
    )
    axes.set(xlabel="puzzles per second", ylabel=SOLVED)
    axes.grid(alpha=0.3)


def draw_curves(axes: Axes, name: str, seeds: Sequence[Sequence[dict]], across: str) -> None:
    """A line for each seed's held-out rows, in one colour."""
    (line,) = axes.plot([], [], ".-", label=name if any(seeds) else f"{name}: {MISSING}")
    for rows in filter(None, seeds):
        points = [row[across] for row in rows], [100 * row["exact_accuracy"] for row in rows]
        axes.plot(*points, ".-", color=line.get_color())
        axes.set_title(f"{rows[0]['data']}, n = {rows[0]['n']}, one attempt", fontsize=9)
    axes.set(xlabel=f"{across} of training", ylabel=SOLVED)
    axes.grid(True, alpha=0.3)
    axes.legend()


def draw_heat_map(axes: Axes, row_field: str, column_field: str, scores: Sequence[Score]) -> None:
    places = [(s.cell["varied"][row_field], s.cell["varied"][column_field]) for s in scores]
    rows, columns = (list(dict.fromkeys(values)) for values in zip(*places, strict=True))
    means = np.full((len(rows), len(columns)), np.nan)
    for (row, column), score in zip(places, scores, strict=True):
        i, j = rows.index(row), columns.index(column)
        means[i, j] = mean = score.mean_and_spread()[0]
        text = f"{mean:.1f}" if score.runs else MISSING
        axes.text(j, i, text, ha="center", va="center", color="white" if mean > 60 else "black")
    image = axes.imshow(means, cmap="Blues", vmin=0, vmax=100, origin="lower", aspect="auto")
    axes.figure.colorbar(image, label=SOLVED)
    axes.set_yticks(range(len(rows)), map(str, rows))
    axes.set_xticks(range(len(columns)), map(str, columns))
    axes.set(ylabel=row_field, xlabel=column_field)
