"""From data.path to splits, and from a split to batches."""

import dataclasses
import json

import numpy as np
import pytest
from harness import Trainer, csv_text, generated, settings_for

from sr2_jax import UserError
from sr2_jax.mechanisms.losses import cell_loss
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.data import load_dataset
from sr2_jax.settings import Data
from sr2_jax.tasks import TASKS

SUDOKU, MAZE = TASKS["sudoku"], TASKS["maze"]


def puzzles(rows):
    return {row.tobytes() for row in rows}


def test_generated_puzzles_say_so_and_are_held_out():
    data = load_dataset(MAZE, Data("generated", train_size=3000, test_size=3000, side=4), 100)
    assert 2000 < len(data.train.examples) < 3000  # So small a maze does come up twice.
    described = data.describe()
    assert (described["kind"], described["name"]) == ("generated", "generated (4×4)")
    assert described["test_puzzles_in_train"] == 0
    assert not puzzles(data.valid.examples.inputs) & puzzles(data.train.examples.inputs)


def test_only_the_whole_benchmark_is_called_the_benchmark(shared):
    def load(task, path):
        return load_dataset(task, Data(str(shared / "data" / path)), 50)

    maze, sudoku = load(MAZE, "maze-hard"), load(SUDOKU, "sudoku-extreme")
    assert (maze.describe()["kind"], maze.valid.name, len(maze.train.examples)) == (
        "benchmark",
        "test sample",
        1000,
    )
    assert (sudoku.describe()["kind"], sudoku.valid.name) == ("other", "sudoku-extreme/valid.csv")
    assert load(MAZE, "maze-hard/built").describe()["kind"] == "other"


def test_a_lone_file_is_split_with_copies_on_one_side(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(2 * csv_text("sudoku", generated("sudoku", 30)))
    data = load_dataset(SUDOKU, Data(str(path)), 10)
    assert (len(data.train.examples), len(data.test.examples)) == (54, 6)
    assert data.describe()["test_puzzles_in_train"] == 0 and "tenth" in data.test.name


def test_a_folder_reports_a_leak_and_a_missing_split(tmp_path):
    (tmp_path / "Train.CSV").write_text(csv_text("sudoku", generated("sudoku")))
    with pytest.raises(UserError, match=r"none of test\.csv"):
        load_dataset(SUDOKU, Data(str(tmp_path)), 10)
    (tmp_path / "test.csv").write_text(csv_text("sudoku", generated("sudoku").take(slice(3))))
    assert load_dataset(SUDOKU, Data(str(tmp_path)), 10).describe()["test_puzzles_in_train"] == 3


def test_an_epoch_takes_one_variant_from_each_group_of_a_built_folder(tmp_path):
    examples, groups = generated("sudoku", 12), [0, 1, 4, 12]
    arrays = {"inputs": examples.inputs, "labels": examples.labels, "group_indices": groups}
    arrays |= {"puzzle_indices": np.arange(13), "puzzle_identifiers": np.arange(12)}
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "dataset.json").write_text(json.dumps({"vocab_size": 11}))
        for name, array in arrays.items():
            np.save(tmp_path / split / f"all__{name}.npy", array)
    built = load_dataset(SUDOKU, Data(str(tmp_path)), 1).train.examples

    settings = settings_for("smoke", {"data.augment": False})
    batches = [Batches(SUDOKU, built, settings)(index).puzzles for index in range(30)]
    rows = np.concatenate([batch.identifiers for batch in batches])
    assert (np.sort(np.searchsorted(groups, rows, "right").reshape(-1, 3)) == [1, 2, 3]).all()
    assert set(rows) == set(range(12))
    np.testing.assert_array_equal(
        np.concatenate([b.tokens for b in batches]), examples.inputs[rows]
    )


def test_a_batch_depends_on_the_seed_and_its_index_alone():
    def tokens(seed, index):
        settings = settings_for("smoke", {"seed": seed})
        return puzzles(Batches(SUDOKU, generated("sudoku"), settings)(index).puzzles.tokens)

    assert len(tokens(0, 5)) == 8  # From four puzzles: each is augmented afresh.
    assert not tokens(0, 5) & (tokens(0, 6) | tokens(1, 5))
    assert tokens(0, 5) == tokens(0, 5)


@pytest.mark.parametrize("task", ["sudoku", "maze"])
def test_progressive_targets_grow_into_the_answer(task):
    settings = settings_for("smoke", {"model.n": 4}, task)
    progressive = dataclasses.replace(settings.train, targets="progressive")
    stepwise = dataclasses.replace(settings, train=progressive)
    tokens, targets, _ = Batches(TASKS[task], generated(task), stepwise)(0).puzzles
    answers = Batches(TASKS[task], generated(task), settings)(0).puzzles.targets
    due = targets != 0
    np.testing.assert_array_equal(targets, answers * due)
    assert due[:, -1].all() and (due[:, 1:] >= due[:, :-1]).all()
    assert (np.diff(due.sum(2)) > 0).all() and tokens.shape == due[:, 0].shape


def test_each_segment_is_aligned_with_its_own_target():
    def echo_then_answer(inputs, labels, n):
        return np.stack([inputs, labels], 1)

    frozen = {"optimizer.lr": 0, "optimizer.table_lr": 0, "model.dtype": "float32"}
    settings = settings_for("smoke", frozen | {"train.targets": echo_then_answer})
    batch = Batches(SUDOKU, generated("sudoku"), settings)(0)
    trainer = Trainer(settings, batch)
    logits = trainer.trace(trainer.state.variables, batch)
    for segment, target in enumerate((batch.puzzles.tokens, batch.puzzles.targets[:, 1])):
        assert trainer.update(batch) == pytest.approx(
            float(cell_loss(logits[segment], target).mean()), abs=1e-5
        )

    three = settings_for("smoke", {"train.targets": echo_then_answer, "model.n": 3})
    with pytest.raises(UserError, match=r"shape \(8, 3, 81\)"):
        Batches(SUDOKU, generated("sudoku"), three)(0)


def test_extra_clues_are_right_and_for_their_share_of_puzzles():
    settings = settings_for("smoke", {"train.batch_size": 400, "train.extra_clues": 0.25})
    tokens, targets, _ = Batches(SUDOKU, generated("sudoku"), settings)(0).puzzles
    clues = (tokens != 1).sum(1)
    assert ((tokens == 1) | (tokens == targets[:, 0])).all()
    assert clues.min() == 36 and clues.max() > 75 and 0.18 < (clues > 36).mean() < 0.32
