"""What tests share: configs, puzzles, and the real update on given weights and batches."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from sr2_jax import get_config
from sr2_jax.mechanisms import devices
from sr2_jax.model import torch_names
from sr2_jax.runs.config import to_settings
from sr2_jax.runs.networks import build_network
from sr2_jax.settings import Data
from sr2_jax.steps.gradients import batch_gradients
from sr2_jax.steps.plan import plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.slots import Batch, Puzzles
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.arc import grids

ROOT = Path(__file__).parents[1]


def config(options="smoke", overrides=None, task="sudoku"):
    made = get_config(task, options)
    made.update_from_flattened_dict(overrides or {})
    return made


def settings_for(options="smoke", overrides=None, task="sudoku"):
    return to_settings(get_config(task, options), overrides)


def launch(script, *arguments, **keywords):
    command = [sys.executable, ROOT / "launch" / f"{script}.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **keywords)


def batch_of(inputs, labels, identifiers=None):
    zeros = np.zeros(len(inputs), np.int32)
    identifiers = zeros if identifiers is None else identifiers.astype(np.int32)
    targets = labels.astype(np.uint8).reshape(len(inputs), -1, inputs.shape[1])
    puzzles = Puzzles(inputs.astype(np.uint8), targets, identifiers)
    return Batch(puzzles, zeros, zeros + 10**6, np.float32(zeros + 0.5), zeros != 0)


def random_batch(size, cells=81, rows=1, seed=0):
    rng = np.random.default_rng(seed)
    return batch_of(*rng.integers(1, 11, (2, size, cells)), rng.integers(rows, size=size))


def assert_close(found, expected, tolerance):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, a), b in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance, err_msg=jax.tree_util.keystr(path))


class Trainer:
    def __init__(
        self, settings, like, table_rows=1, weights=None, program=torch_names.SR2, task=None
    ):
        network = build_network(settings, like.puzzles.tokens.shape[1], table_rows, task)
        self.settings, self.program = settings, program
        self.plan = plan_training(network, len(like.minimum_segments), settings.compute)
        self.network, self.updater = self.plan.network, Updater(self.plan, settings)
        if weights is None:
            self.state = self.updater.initial_state(np.int32(settings.seed), like.puzzles)
        else:
            variables = torch_names.from_torch(
                weights, jax.eval_shape(network.initial_variables, 0), program
            )
            self.state = jax.device_put(
                self.updater.state_from(variables, like.puzzles), self.updater.shardings
            )
        self._gradients = jax.jit(functools.partial(batch_gradients, self.plan, settings.halting))
        self._trace = jax.jit(self.network.trace, static_argnums=3)

    def update(self, batch):
        """Returns the batch's mean loss."""
        rates = rates_at(int(self.state.updates) + 1, 0.0, self.settings)
        self.state, self.metrics = self.updater.update(self.state, batch, rates)
        return mean_loss(self.metrics)

    def totals(self, batch):
        """What the next update works from, and the slots after it."""
        batch = devices.place(batch, self.plan.mesh, devices.SHARDED)
        return self._gradients(
            self.state.variables, self.state.slots, batch, self.state.updates + 1
        )

    def torch_gradients(self, batch):
        gradients = self.totals(batch)[0].gradients
        return torch_names.to_torch({"params": gradients["params"]}, self.program)

    def trace(self, variables, batch):
        tokens, _, identifiers = batch.puzzles
        return np.asarray(self._trace(variables, tokens, identifiers, self.settings.model.n))


def mean_loss(metrics):
    slots, loss = np.asarray(metrics.by_segment).sum(0)[:2]
    return loss / slots


class Golden:
    def __init__(self, shared, name):
        self.arrays = dict(np.load(shared / "golden" / f"{name}.npz"))
        self.about = json.loads((shared / "golden" / f"{name}.json").read_text())
        columns = (self.arrays[key] for key in ("inputs", "labels", "puzzle_identifiers"))
        self.batches = [batch_of(*rows) for rows in zip(*columns, strict=True)]

    def __getitem__(self, key):
        return self.arrays[key]

    def group(self, name):
        found = {
            key.split("/", 1)[1]: v for key, v in self.arrays.items() if key.startswith(f"{name}/")
        }
        assert found
        return found


@functools.cache
def generated(task, count=4, split="train"):
    data = Data(path="generated", train_size=count, test_size=count, side=6)
    return TASKS[task].split(data, split).examples


def csv_text(task, examples):
    questions, answers = map(TASKS[task].to_text, (examples.inputs, examples.labels))
    rows = (
        f"made,{question},{answer},0\n" for question, answer in zip(questions, answers, strict=True)
    )
    return "source,question,answer,rating\n" + "".join(rows)


def write_built_arc(folder, tasks, spelling="{}|||t5|||0213456789"):
    """Three tasks in the authors' form, each with one variant."""
    names = ["<blank>", *(name for t in tasks for name in (t.name, spelling.format(t.name)))]
    (folder / "identifiers.json").write_text(json.dumps(names))
    for split, shift in (("train", 3), ("test", 0)):
        groups = [task.pairs if shift else task.held_out for task in tasks for _ in "ab"]
        sides = zip(
            *([grids.on_canvas(g, 30, shift, shift) for g in p] for ps in groups for p in ps),
            strict=True,
        )
        columns = dict(zip(("inputs", "labels"), sides, strict=True))
        columns |= {"puzzle_identifiers": range(1, 7), "group_indices": range(0, 7, 2)}
        columns["puzzle_indices"] = np.cumsum([0, *map(len, groups)])
        (folder / split).mkdir()
        (folder / split / "dataset.json").write_text('{"vocab_size": 12}')
        for name, values in columns.items():
            np.save(folder / split / f"all__{name}.npy", np.int32(values))
