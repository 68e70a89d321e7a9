"""ARC: its grids, files and variants, voting, and what must not leak."""

import functools
import hashlib
import http.server
import json
import threading

import numpy as np
import pytest
from harness import config, settings_for, write_built_arc
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import sr2_jax
from sr2_jax import UserError
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.scoring import Scored
from sr2_jax.runs.voting import vote
from sr2_jax.settings import Data
from sr2_jax.steps.solver import Solved
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.arc import files, grids
from sr2_jax.tasks.arc.toys import toy_tasks
from sr2_jax.tasks.arc.variants import digest, draw_variants

ARC = TASKS["arc1"]
GRIDS = arrays(
    np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.integers(0, 9)
)
TOYS = toy_tasks(3, 6, scored=True)


def as_json(task, outputs=True):
    def pairs(rows, names):
        return [
            {name: grid.tolist() for name, grid in zip(names, row, strict=False)} for row in rows
        ]

    return {
        "train": pairs(task.pairs, ("input", "output")),
        "test": pairs(task.held_out, ("input", "output")[: 1 + outputs]),
    }


def write_challenges(folder, tasks=TOYS, solutions=True):
    path = folder / "my_challenges.json"
    path.write_text(json.dumps({task.name: as_json(task, outputs=False) for task in tasks}))
    if solutions:
        answers = {task.name: [a.tolist() for _, a in task.held_out] for task in tasks}
        (folder / "my_solutions.json").write_text(json.dumps(answers))
    return path


@functools.cache
def real(shared, name):
    data = Data(str(shared / "data/arc" / name), side=30)
    return TASKS[name].fitted(data), data


@given(GRIDS, st.integers(0, 7), st.permutations(range(10)))
def test_undoing_a_variant_gives_back_the_grid(grid, symmetry, colours):
    colours = np.uint8(colours)
    canvas = grids.on_canvas(grids.varied(grid, symmetry, colours), 6)
    np.testing.assert_array_equal(grids.restored(grids.cropped(canvas), symmetry, colours), grid)


def test_the_authors_symmetries_and_canvas():
    grid = np.uint8([[1, 2], [3, 4]])
    found = ["".join(map(str, grids.turned(grid, s).ravel())) for s in range(8)]
    assert found == ["1234", "2413", "4321", "3142", "2143", "3412", "1324", "4231"]
    assert grids.on_canvas(grid[:1], 3).tolist() == [3, 4, 1, 1, 1, 0, 0, 0, 0]
    assert grids.cropped(np.uint8([2, 2, 2, 3, 3, 1, 4, 0, 4])).tolist() == [[0, 0], [1, 1]]


@given(GRIDS.map(lambda grid: grid % 3))
def test_variants_are_distinct(grid):
    symmetries, colours = draw_variants(files.ArcTask("a", [(grid, grid)]), 40)
    seen = [
        digest([grids.varied(grid, *variant)]) for variant in zip(symmetries, colours, strict=True)
    ]
    assert seen[0] == digest([grid]) and len(set(seen)) == len(seen) and not colours[:, 0].any()


@pytest.mark.parametrize(("name", "tasks", "scored"), [("arc1", 960, 400), ("arc2", 1120, 120)])
def test_the_benchmarks(shared, name, tasks, scored):
    task, data = real(shared, name)
    train, test = task.split(data, "train"), task.split(data, "test")
    assert (train.kind, train.examples.groups, test.examples.groups) == ("benchmark", tasks, scored)
    assert name == "arc2" or task.table_rows == pytest.approx(876_406, rel=0.001)

    starts = train.examples.group_starts
    rows = [len(task.variants.siblings(row)) for row in train.examples.identifiers[starts[:-1]]]
    updates = 600_000 * tasks * np.average(np.diff(starts), weights=rows) / 768
    assert settings_for("paper", task=name).train.updates == pytest.approx(updates, rel=0.001)

    def pairs(examples):
        return {row.tobytes() for row in np.hstack([examples.inputs, examples.labels])}

    assert not pairs(train.examples) & pairs(test.examples)


def test_no_test_output_reaches_training(tmp_path):
    def trained_on(tasks):
        settings = settings_for(
            "smoke", {"data.path": str(write_challenges(tmp_path, tasks))}, "arc1"
        )
        task = ARC.fitted(settings.data)
        batches = Batches(task, task.split(settings.data, "train").examples, settings)
        return task.state(), [batches(index) for index in range(6)]

    blanked = [
        files.ArcTask(t.name, t.pairs, [(q, 0 * a[:1]) for q, a in t.held_out]) for t in TOYS
    ]
    np.testing.assert_equal(trained_on(TOYS), trained_on(blanked))


def test_a_batch_holds_whole_variants_shifted_together():
    settings = settings_for("smoke", {"train.batch_size": 72, "data.side": 10}, "arc1")
    task = ARC.fitted(settings.data)
    examples = task.split(settings.data, "train").examples
    inputs, labels, rows = Batches(task, examples, settings)(0).puzzles
    originals = {
        str(task.to_text(np.stack(pair)))
        for pair in zip(examples.inputs, examples.labels, strict=True)
    }
    undone = set()
    for *pair, row in zip(inputs, labels[:, 0], rows, strict=True):
        corner = np.argwhere(pair[0].reshape(10, 10))[0]
        moved = (np.roll(canvas.reshape(10, 10), -corner, (0, 1)).ravel() for canvas in pair)
        back = [grids.on_canvas(task.variants.undo(grids.cropped(c), row), 10) for c in moved]
        undone.add(str(task.to_text(np.stack(back))))
    assert undone == originals and len(set(rows)) == 16 == 1 + np.count_nonzero(np.diff(rows))
    assert set(rows[inputs[:, 0] > 0]) == set(rows) and not (inputs[:, 0] > 0).all()


def scores(task, examples, predict, variants):
    def solve(some, attempt):
        made = [predict(*pair) for pair in zip(some.labels, some.identifiers, strict=True)]
        answers, confidence = map(np.array, zip(*made, strict=True))
        return Solved(answers, 0 * confidence, 0 * confidence, confidence)

    budget = Budget(1, variants=variants)
    return Scored(task, examples, budget, vote(solve, task, examples, budget), 1).means()


@pytest.mark.parametrize("name", ["arc1", "arc2"])
def test_a_perfect_predictor_scores_all(shared, name):
    task, data = real(shared, name)

    def perfect(label, row):
        """Wrong in the task's own variant, so that the others must be undone and outvote it."""
        answer = task.variants.apply(grids.cropped(label), row)
        return grids.on_canvas(
            answer if row != task.variants.siblings(row)[0] else answer[:1, :1], 30
        ), 1.0

    found = scores(task, task.split(data, "test").examples, perfect, 12)
    assert found["pass@1"] == found["pass@2"] == 1


def test_votes_then_confidence_rank_and_tasks_weigh_alike(tmp_path):
    twice = files.ArcTask("twice", TOYS[0].pairs, TOYS[0].held_out + TOYS[1].held_out)
    data = Data(str(write_challenges(tmp_path, [TOYS[2], twice])), side=6, variants=4)
    task = ARC.fitted(data)

    def predict(label, row):
        """In `twice` the truth has one vote of five, and is surer than the other with one."""
        place = task.variants.siblings(row).tolist().index(row) * (row > 5)
        truth = grids.cropped(label)
        grid = (truth, truth[:1], truth[:2], truth[:2], truth[:0])[place]
        return grids.on_canvas(task.variants.apply(grid, row), 6), 1 - place / 10

    found = scores(task, task.split(data, "test").examples, predict, 0)
    assert (found["n"], found["pass@1"], found["pass@2"]) == (2, 0.5, 1)


def test_an_arc2_model_has_no_arc1_score(shared):
    (_, arc1), (task, _) = real(shared, "arc1"), real(shared, "arc2")
    with pytest.raises(UserError, match="trained on the test pairs of 3"):
        task.restored(task.state()).split(arc1, "test")


def test_one_file_for_each_task_reads_as_kaggles(shared):
    whole = {task.name: as_json(task) for task in files.read_tasks(shared / "data/arc/arc1")}
    found = files.read_tasks(shared / "data/arc/per-task")
    assert len(found) == 24 and all(as_json(task) == whole[task.name] for task in found)


@pytest.mark.parametrize("spelling", ["{}|||t5|||0213456789", "{}_t5_0213456789"])
def test_a_built_folder_keeps_its_rows(tmp_path, spelling):
    write_built_arc(tmp_path, TOYS, spelling)
    assert list(map(as_json, files.read_tasks(tmp_path))) == list(map(as_json, TOYS))
    data = Data(str(tmp_path), side=30)
    task = ARC.fitted(data)
    assert task.split(data, "test").examples.identifiers.tolist() == [1, 3, 5]
    assert (
        task.variants.apply(np.uint8([[1], [3]]), 4).tolist() == [[3], [2]] and task.table_rows == 7
    )


JSON = st.recursive(
    st.none() | st.integers(-1, 10) | st.floats() | st.text(max_size=1),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["train", "test", "input", "output"]), inner)
    ),
)


@given(JSON, st.sampled_from(["file", "task", "pair", "grid", "output"]))
def test_bad_tasks_are_refused_by_name(tmp_path_factory, junk, where):
    good = {"input": [[1]], "output": [[2]]}
    pair = {"pair": junk, "grid": good | {"input": junk}, "output": good | {"output": junk}}.get(
        where
    )
    content = {"file": junk, "task": {"odd": junk}}.get(
        where, {"odd": {"train": [good], "test": [pair]}}
    )
    path = tmp_path_factory.getbasetemp() / "bad.json"
    path.write_text(json.dumps(content))
    try:
        (task,) = files.read_tasks(path)
        assert all(grid.ndim == 2 and grid.max() < 10 for grid in task.visible)
    except UserError as error:
        assert "bad.json" in str(error) and (where == "file" or "task odd" in str(error))


def test_the_download_is_checked_and_cached(tmp_path, monkeypatch):
    (tmp_path / "input").mkdir()
    served = write_challenges(tmp_path).rename(
        tmp_path / "input/arc-agi_evaluation-challenges.json"
    )
    digests = {"evaluation-challenges": hashlib.sha256(served.read_bytes()).hexdigest()}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SR2_ARC_SOURCE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setitem(files.SHA256, "arc1", dict.fromkeys(digests, "0" * 64))
        with pytest.raises(UserError, match=r"not the published(.|\n)*data.path"):
            files.download("arc1")
        monkeypatch.setitem(files.SHA256, "arc1", digests)
        files.download("arc1")
        server.shutdown()
    assert len(files.read_tasks(files.download("arc1"))) == 3


def test_a_run_and_then_ones_own_tasks(tmp_path):
    first = sr2_jax.train(config(task="arc1"), tmp_path / "first")
    assert (first["n"], first["table_params"]) == (8, 32 * (1 + 16 * 4))
    assert len(list((tmp_path / "first/pictures").iterdir())) == 8

    mine = [files.ArcTask(f"../mine {i}", t.pairs[1:], t.held_out) for i, t in enumerate(TOYS)]
    path = write_challenges(tmp_path, mine, solutions=False)
    with pytest.raises(UserError, match=r"never saw task \.\./mine 0"):
        sr2_jax.evaluate(tmp_path / "first", data=path)
    own = {"init_from": str(tmp_path / "first"), "data.path": str(path)}
    tuned = sr2_jax.train(config(overrides=own, task="arc1"), tmp_path / "tuned")
    assert (tuned["n"], tuned["pass@2"], tuned["table_params"]) == (0, None, 32 * (1 + 19 * 4))

    submission = json.loads((tmp_path / "tuned/submission.json").read_text())
    answers = sr2_jax.load(sr2_jax.export(tmp_path / "tuned", tmp_path / "export")).solve(path)
    assert submission == {
        task.name: [{"attempt_1": json.loads(answer), "attempt_2": json.loads(answer.runner_up)}]
        for task, answer in zip(mine, answers, strict=True)
    }
    renamed = [files.ArcTask("../mine 0", TOYS[1].pairs, TOYS[1].held_out)]
    with pytest.raises(UserError, match="other grids"):
        sr2_jax.evaluate(tmp_path / "tuned", data=write_challenges(tmp_path, renamed))
