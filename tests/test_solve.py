"""`sr2 solve` and `sr2_jax.load`, with the bundled models."""

import itertools
import json

import numpy as np
import pytest
from harness import generated, launch
from PIL import Image

import sr2_jax
from sr2_jax import UserError
from sr2_jax.experiments import cli
from sr2_jax.paths import shipped
from sr2_jax.runs import solving
from sr2_jax.runs.questions import Source
from sr2_jax.settings import Data
from sr2_jax.tasks import TASKS

SUDOKU, MAZE = TASKS["sudoku"], TASKS["maze"]
EASY = generated("sudoku", 8, "test")
PUZZLES, SOLUTIONS = SUDOKU.to_text(EASY.inputs), SUDOKU.to_text(EASY.labels)
# No clues clash, but nothing fits the first row's last cell.
IMPOSSIBLE = "12345678." + "........9" + "." * 63


@pytest.fixture(scope="module")
def model():
    return sr2_jax.load()


def test_solve(model):
    answers = model.solve([*PUZZLES, IMPOSSIBLE], attempts=3)
    assert answers[:-1] == SOLUTIONS and [a.valid for a in answers] == [True] * 8 + [False]
    assert max(a.segments for a in answers[:-1]) < 8 and {a.attempt for a in answers[:-1]} == {0}
    grid = np.array(list(PUZZLES[0].replace(".", "0")), int).reshape(9, 9)
    assert model.solve([grid]) == model.solve(PUZZLES[0]) == SOLUTIONS[:1]
    with pytest.raises(UserError, match="Puzzle 2, line 1: 80 cells"):
        model.solve([PUZZLES[0], PUZZLES[1][1:]])


def test_the_easiest_puzzles_are_not_lost_to_early_confidence(model, shared):
    for name in ("sudoku.txt", "sudoku_100.csv"):
        assert all(answer.valid for answer in model.solve(shared / "data/sudoku-files" / name))


def test_trace_and_states(model):
    tokens, m = model.tokens(PUZZLES[:2]), model.settings.model.m
    logits, states = model.trace(tokens), model.states(tokens, segments=3)
    assert logits.shape == (model.settings.model.n, 2, 81, 11)
    np.testing.assert_array_equal(logits[3].argmax(-1), EASY.labels[:2])
    assert states.shape == (3 * m, 2, 729, model.settings.model.width)
    from_states = (states[m - 1 :: m] @ model.variables["params"]["head"]).reshape(3, 2, 81, 9)
    np.testing.assert_allclose(from_states, logits[:3, ..., 2:], rtol=1e-3, atol=1e-3)
    with pytest.raises(UserError, match="below 11"):
        model.trace(tokens + 9)


def test_the_command_answers_what_it_can_and_its_status_tells(tmp_path, capsys):
    path = tmp_path / "puzzles.txt"
    path.write_text(f"{PUZZLES[0]}\n{PUZZLES[1][1:]}\n{IMPOSSIBLE}\n")
    assert cli.run(["solve", str(path), "--json", "--attempts=2"]) == 2
    out, err = capsys.readouterr()
    assert [(row["puzzle"], row["valid"]) for row in json.loads(out)] == [
        (PUZZLES[0], True),
        (IMPOSSIBLE, False),
    ]
    assert json.loads(out)[0]["answer"] == SOLUTIONS[0] and f"{path}, line 2: 80 cells" in err

    assert cli.run(["solve", IMPOSSIBLE, "--attempts=2"]) == 1
    assert "NOT SOLVED" in capsys.readouterr().out
    assert cli.run(["solve", "-" + PUZZLES[0][1:].replace(".", "-")]) == 0
    with pytest.raises(UserError, match="no file"):
        cli.run(["solve", "puzzels.txt"])
    path.write_text(PUZZLES[0], "utf-16")
    capsys.readouterr()
    assert cli.run(["solve", PUZZLES[0], str(path), str(tmp_path), PUZZLES[1], "--json"]) == 2
    out, err = capsys.readouterr()
    assert [row["answer"] for row in json.loads(out)] == SOLUTIONS[:2] and "not UTF-8" in err


def test_mazes_of_two_sizes_from_standard_input():
    small, large = (
        MAZE.split(Data("generated", test_size=1, side=s), "test").examples for s in (8, 11)
    )
    text = "\n\n".join(MAZE.show(None, each.inputs[0]).replace(" ", ".") for each in (small, large))
    done = launch("solve", "--json", input=text)
    assert done.returncode == 0, done.stderr
    for row, examples in zip(json.loads(done.stdout), (small, large), strict=True):
        assert row["valid"] and row["answer"].count("o") == (examples.labels == 5).sum()


def test_puzzles_stream(model):
    source, taken = Source(PUZZLES[0]), itertools.count()
    source.lines = (PUZZLES[next(taken) % 8] for _ in itertools.count())
    assert (
        list(itertools.islice(solving._answers(model, source, model.budget()), 24)) == SOLUTIONS * 3
    )
    assert next(taken) < 200


@pytest.mark.parametrize("puzzle", [PUZZLES[0], "S #\n# #\n# G"], ids=["sudoku", "maze"])
@pytest.mark.parametrize("name", ["strip.png", "moving.GIF"])
def test_pictures(tmp_path, capsys, puzzle, name):
    cli.run(["solve", puzzle, f"--picture={tmp_path / name}", "--json"])
    (row,) = json.loads(capsys.readouterr().out)
    with Image.open(tmp_path / name) as picture:
        assert picture.n_frames * picture.width == 300 * row["segments"]


@pytest.mark.parametrize("task", ["sudoku", "maze"])
def test_a_bundled_model_is_small(task):
    assert 0 < sum(f.stat().st_size for f in (shipped("bundled") / task).iterdir()) < 2e6
