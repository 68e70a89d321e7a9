"""ARC as a task. Each variant of each ARC task has its own row of the puzzle table."""

import copy
import dataclasses
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.geometry import Grid
from sr2_jax.paths import write_whole
from sr2_jax.settings import Data, Settings
from sr2_jax.tasks.arc import files, grids
from sr2_jax.tasks.arc.files import ArcTask, Pair
from sr2_jax.tasks.arc.picture import draw_grid, draw_task
from sr2_jax.tasks.arc.toys import toy_tasks
from sr2_jax.tasks.arc.variants import NO_VARIANTS, Variants, digest, task_digest
from sr2_jax.tasks.base import Marks, Task, is_exact
from sr2_jax.tasks.examples import GENERATED, Answers, Examples, Question, Split
from sr2_jax.tasks.splits import existing

PICTURES = 12  # Tasks that a run draws.
# Of all that a solver may see in each benchmark.
FINGERPRINTS = {"arc1": 0x9F0D20EF4EA8CE14, "arc2": 0xEE0A492418EFD596}


class Arc(Task):
    vocabulary = grids.FIRST_COLOUR + grids.COLOURS
    benchmark_cells = grids.MAX_SIDE**2

    def __init__(self, name: str = "arc1") -> None:
        self.name, self.side, self.variants = name, 0, NO_VARIANTS
        self._read: dict[Data, list[ArcTask]] = {}

    def state(self) -> dict[str, Any]:
        arrays = {f.name: getattr(self.variants, f.name) for f in dataclasses.fields(Variants)}
        return {"side": self.side} | arrays

    def restored(self, state: dict[str, Any]) -> Self:
        task, arrays = copy.copy(self), dict(state)
        task.side, task.variants = arrays.pop("side"), Variants(**arrays)
        task.table_rows, task._read = len(task.variants.task), {}
        return task

    def check_settings(self, settings: Settings) -> None:
        super().check_settings(settings)
        if settings.data.side > grids.MAX_SIDE:
            raise UserError(f"data.side must be {grids.MAX_SIDE} or less for ARC.")
        if settings.eval.attempts > 1:
            raise UserError("On ARC, variants vote in place of attempts: see eval.variants.")

    def fitted(self, data: Data) -> Self:
        """Gives rows to the tasks that have none."""
        task = self.restored(self.state() | {"side": self.side or data.side})
        tasks, known = task._fitting(data), self.variants
        if len(known.task) == 1 and data.path and files.is_built(Path(data.path)):
            known = Variants.of(files.built_variants(Path(data.path)), tasks)
        trained = (pair for pairs in _training_pairs(tasks).values() for pair in pairs)
        task.variants = known.extended(tasks, data.variants * data.augment, trained)
        task.table_rows = len(task.variants.task)
        return task

    def _tasks(self, data: Data) -> list[ArcTask]:
        if data not in self._read:
            if data.path == GENERATED:
                sizes = (data.train_size, False), (data.test_size, True)
                found = [t for count, scored in sizes for t in toy_tasks(count, self.side, scored)]
            else:
                path = existing(data.path) if data.path else files.download(self.name)
                found = files.read_tasks(path)
            self._read = {data: found}
        return self._read[data]

    def _fitting(self, data: Data) -> list[ArcTask]:
        """By what a solver may see: a held-out output that is too large counts as missed."""
        tasks = [task for task in self._tasks(data) if self._fits(*task.visible)]
        if not any(task.held_out for task in tasks):
            raise UserError(f"No evaluation task of {data.path} fits data.side={self.side}.")
        return tasks

    def _fits(self, *arrays: np.ndarray) -> bool:
        return all(max(grid.shape) <= self.side for grid in arrays)

    def _own_row(self, task: ArcTask) -> int:
        index = self.variants.index.get(task.name)
        if index is None or self.variants.digests[index] != task_digest(task):
            why = "never saw" if index is None else "knows other grids under the name of"
            raise UserError(
                f"This model {why} task {task.name}, so its puzzle table has no row for it. "
                "Train on its demonstrations first, with --config.init_from."
            )
        return int(self.variants.rows_of[index][0])

    def split(self, data: Data, name: str, whole_file: bool = False) -> Split:
        every, tasks = self._tasks(data), self._fitting(data)
        groups: dict[str, Any] = _training_pairs(tasks)
        if name == "test":
            groups = {task.name: task.held_out for task in tasks}
            self._refuse_trained(groups)
        tasks = [task for task in tasks if groups[task.name]]
        if not tasks:
            raise UserError(f"Each demonstration in {data.path} is also a test pair.")
        pairs = [pair for task in tasks for pair in groups[task.name]]
        counts = [len(groups[task.name]) for task in tasks]
        examples = Examples(
            np.stack([self._canvas(question) for question, _ in pairs]),
            np.stack([self._canvas(answer) for _, answer in pairs]),
            np.repeat([self._own_row(task) for task in tasks], counts).astype(np.int32),
            np.cumsum([0, *counts]),
        )
        if data.path == GENERATED:
            return Split(examples, "generated (toy tasks)", "generated")
        published = fingerprint(every) == FINGERPRINTS[self.name]
        source = self.name if published else "/".join(Path(data.path).parts[-2:])
        if len(self._fitting(data)) < len(every):
            return Split(examples, f"{source}, the tasks that fit {self.side}×{self.side}")
        return Split(examples, source, "benchmark" if published else "other")

    def _canvas(self, grid: np.ndarray | None) -> np.ndarray:
        """No output is all padding, which is not scored. One too large is all ends: never right."""
        if grid is None or not self._fits(grid):
            return np.full(self.side**2, grid is not None, np.uint8)
        return grids.on_canvas(grid, self.side)

    def _refuse_trained(self, held_out: dict[str, list]) -> None:
        trained = set(self.variants.trained_pairs.tolist())
        seen = [
            name
            for name, pairs in held_out.items()
            if any(pair[1] is not None and digest(pair) in trained for pair in pairs)
        ]
        if seen:
            raise UserError(
                f"These weights were trained on the test pairs of {len(seen)} of these tasks, such "
                f"as {seen[0]}, so they have no score on them. ARC-2 trains on most of ARC-1's."
            )

    def epoch(self, rng: np.random.Generator, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """The tasks in random order, each in one random variant, with all its pairs."""
        firsts, group = examples.identifiers[examples.group_starts[:-1]], examples.group_of
        variant = np.array([rng.choice(self.variants.siblings(row)) for row in firsts])
        rows = np.argsort(rng.permutation(examples.groups)[group], kind="stable")
        return rows, variant[group[rows]]

    def training_pairs(
        self, rng: np.random.Generator, examples: Examples, rows: np.ndarray, table_rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Input and output move together. One pair of each variant stays in the corner."""
        starts, made = examples.group_starts, np.zeros((2, len(rows), self.side**2), np.uint8)
        groups, chances = np.searchsorted(starts, rows, "right") - 1, rng.random((len(rows), 2))
        moves = rows - starts[groups] != table_rows % np.diff(starts)[groups]
        for place, (row, table_row) in enumerate(zip(rows, table_rows, strict=True)):
            sides = examples.inputs[row], examples.labels[row]
            pair = [self.variants.apply(grids.cropped(side), table_row) for side in sides]
            room = self.side + 1 - np.maximum(pair[0].shape, pair[1].shape)
            corner = (moves[place] * chances[place] * room).astype(int)
            made[:, place] = [grids.on_canvas(grid, self.side, *corner) for grid in pair]
        return made[0], made[1]

    def geometry(self, cells: int) -> Grid:
        return Grid(math.isqrt(cells))

    def extra_scores(self, examples: Examples, answers: Answers) -> dict[str, np.ndarray]:
        assert answers.runner_up is not None
        first, second = (
            is_exact(attempt, examples.labels) for attempt in (answers.answers, answers.runner_up)
        )
        return {"pass@1": first, "pass@2": first | second}

    def write_predictions(self, folder: Path, examples: Examples, answers: Answers) -> None:
        """Kaggle's submission.json, and pictures of the first tasks, the solved ones first."""
        assert answers.runner_up is not None
        solved = self.extra_scores(examples, answers)["pass@2"] & examples.labels.any(1)
        columns = examples.inputs, answers.answers, answers.runner_up, examples.labels
        tests: dict[str, list[list[np.ndarray]]] = {}
        names = self.variants.names[self.variants.task[examples.identifiers]]
        for name, *canvases in zip(names.tolist(), *columns, strict=True):
            tests.setdefault(name, []).append([grids.cropped(canvas) for canvas in canvases])
        submission = {
            name: [
                {f"attempt_{k}": test[k].tolist() if test[k].size else [[0]] for k in (1, 2)}
                for test in rows
            ]
            for name, rows in tests.items()
        }
        write_whole(folder / "submission.json", json.dumps(submission))

        (folder / "pictures").mkdir(exist_ok=True)
        pairs = {task.name: task.pairs for tasks in self._read.values() for task in tasks}
        for name in list(dict.fromkeys([*names[solved].tolist(), *tests]))[:PICTURES]:
            file = re.sub(r"[^\w-]", "_", name)[:100] + ".png"
            draw_task(folder / "pictures" / file, name, pairs[name], tests[name])

    def to_text(self, tokens: np.ndarray) -> list[str]:
        return [json.dumps(grids.cropped(row).tolist(), separators=(",", ":")) for row in tokens]

    def questions_at(self, path: Path) -> Iterator[Question]:
        for task in files.read_tasks(path):
            for number, (grid, _) in enumerate(task.held_out, 1):
                place = f"task {task.name}, test {number}"
                try:
                    if not self._fits(grid):
                        raise UserError(f"the grid is larger than {self.side}×{self.side}")
                    yield Question(place, self._canvas(grid), identifier=self._own_row(task))
                except UserError as error:
                    yield Question(place, error=str(error).rstrip("."))

    def show(self, puzzle: np.ndarray, answer: np.ndarray) -> str:
        return "\n".join(" ".join(map(str, row)) for row in grids.cropped(answer))

    def draw(self, axes: Any, puzzle: np.ndarray, answer: np.ndarray, marks: Marks) -> None:
        axes.set_axis_off()
        draw_grid(axes, grids.cropped(answer), "")


def _training_pairs(tasks: list[ArcTask]) -> dict[str, list[Pair]]:
    """A pair whose input is held out anywhere is left out: some tasks repeat another's."""
    held = {digest([question]) for task in tasks for question, _ in task.held_out}
    return {task.name: [p for p in task.pairs if digest(p[:1]) not in held] for task in tasks}


def fingerprint(tasks: list[ArcTask]) -> int:
    return digest(grid for task in tasks for grid in task.visible)
