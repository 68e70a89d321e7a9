"""An answer forming, segment by segment: as a PNG strip or an animated GIF."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from sr2_jax.mechanisms.losses import log_stablemax
from sr2_jax.model.network import Variables
from sr2_jax.paths import write_figure, write_whole
from sr2_jax.runs.answer import Answer
from sr2_jax.runs.saved import SavedModel
from sr2_jax.steps.solver import replay

STRIP_FRAMES, GIF_FRAMES = 8, 48
FRAME_MS, LAST_FRAME_MS = 500, 2500
LEGEND = "blue: the deeper, the surer · red: a mistake"


def draw_answer(model: SavedModel, variables: Variables, found: Answer, path: Path) -> None:
    """Replays the attempt that gave the answer."""
    task, puzzle = model.task, found.question.tokens
    attempt, view = found.budget.attempt(found.attempt, task, len(puzzle))
    tokens, rows = puzzle[None], np.array([found.question.identifier])
    network = model.network(len(puzzle))
    seen = view.apply(tokens) if view else tokens
    logits, sure = replay(network, attempt.segments, variables, seen, rows, attempt)
    settled = np.flatnonzero(np.asarray(sure)[:, 0] >= attempt.early_exit)
    probabilities = np.exp(log_stablemax(logits[: settled[0] + 1 if len(settled) else None, 0]))
    answers, confidence = probabilities.argmax(-1).astype(found.tokens.dtype), probabilities.max(-1)
    if view:
        answers, confidence = view.undo(answers), confidence[:, view.source[0].argsort()]

    def frame(axes: Any, segment: int) -> None:
        solution = found.tokens if found.valid else None
        task.draw(axes, puzzle, answers[segment], (confidence[segment], solution))
        title = f"attempt {found.attempt + 1}, " * (found.attempt > 0) + f"segment {segment + 1}"
        if segment == len(answers) - 1 and task.has_rules:
            title += ": solved" if np.all(task.is_valid(tokens, answers[-1:])) else ": not solved"
        axes.set_title(title, fontsize=10)

    (_animate if path.suffix.lower() == ".gif" else _strip)(frame, len(answers), path)


def _spread(segments: int, at_most: int) -> np.ndarray:
    return np.unique(np.linspace(0, segments - 1, at_most).round().astype(int))


def _figure(panels: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(3 * panels, 3.6), layout=ConstrainedLayoutEngine(h_pad=0.1))
    figure.supxlabel(LEGEND, fontsize=8)
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def _strip(frame: Callable[[Any, int], None], segments: int, path: Path) -> None:
    shown = _spread(segments, STRIP_FRAMES)
    figure, panels = _figure(len(shown))
    for axes, segment in zip(panels, shown, strict=True):
        frame(axes, segment)
    write_figure(path, figure, dpi=100)


def _animate(frame: Callable[[Any, int], None], segments: int, path: Path) -> None:
    images = []
    for segment in _spread(segments, GIF_FRAMES):
        figure, (axes,) = _figure(1)
        frame(axes, segment)
        (canvas := FigureCanvasAgg(figure)).draw()
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    durations, gif = [FRAME_MS] * (len(images) - 1) + [LAST_FRAME_MS], io.BytesIO()
    images[0].save(gif, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    write_whole(path, gif.getvalue())
