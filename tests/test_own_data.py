"""Users' own pairs, and images."""

import csv
import json

import numpy as np
import pytest
from harness import config
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import sr2_jax
from sr2_jax import UserError
from sr2_jax.runs.data import load_dataset
from sr2_jax.settings import Data
from sr2_jax.tasks import TASKS


def write(path, pairs, header=("input", "output")):
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(dict(zip(header, p, strict=True))) + "\n" for p in pairs)
        else:
            rows = ([s if isinstance(s, str) else json.dumps(s) for s in pair] for pair in pairs)
            csv.writer(file).writerows([header, *rows])
    return path


def read(path, name="custom", **more):
    data = Data(str(path), **more)
    task = TASKS[name].fitted(data)
    return task, task.split(data, "test", whole_file=True).examples


NUMBERS = st.lists(st.integers(-5, 400), min_size=1, max_size=5)
SIDES = {
    "characters": st.text('ab,"é=1(]', min_size=1, max_size=6),
    "words": st.lists(st.sampled_from(["go", "10", "-1", "é"]), min_size=1, max_size=4).map(
        " ".join
    ),
    "list": NUMBERS,
    "grid": NUMBERS.flatmap(lambda row: st.lists(st.permutations(row), min_size=1, max_size=3)),
}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("form", SIDES)
@given(st.data())
def test_pairs_come_back_as_they_were_written(tmp_path_factory, form, suffix, data):
    pairs = data.draw(st.lists(st.tuples(SIDES[form], SIDES[form]), min_size=1, max_size=4))
    task, examples = read(write(tmp_path_factory.getbasetemp() / f"pairs{suffix}", pairs))
    task = TASKS["custom"].restored(json.loads(json.dumps(task.state())))
    sides = (map(task.decode, tokens) for tokens in (examples.inputs, examples.labels))
    assert list(zip(*sides, strict=True)) == pairs and examples.labels.all()


def test_npz_with_more_than_256_symbols(tmp_path):
    x = np.arange(600).reshape(100, 2, 3)
    np.savez(tmp_path / "grids.npz", inputs=1.0 * x, labels=x[:, 0, 0])
    task, examples = read(tmp_path / "grids.npz")
    assert (task.vocabulary, task.shape) == (602, (2, 3))
    assert task.to_text(examples.labels[-1:]) == ["[[594]]"]


def test_a_built_folder(shared):
    task, examples = read(shared / "data/maze-hard/built")
    assert task.vocabulary == 6
    assert examples.fingerprint() == read(shared / "data/maze-hard/built", "maze")[1].fingerprint()


def test_validation_is_held_out_and_shared_rows_are_counted(tmp_path):
    pairs = [(str(n), str(2 * n)) for n in range(50)]
    write(tmp_path / "Train.csv", pairs[:40], ("Question", "Answer"))
    write(tmp_path / "test.jsonl", pairs[:3] + pairs[40:])
    data = Data(str(tmp_path))
    found = load_dataset(task := TASKS["custom"].fitted(data), data, 100)
    train, valid = (
        set(task.to_text(split.examples.inputs)) for split in (found.train, found.valid)
    )
    assert (len(train), len(valid), len(train | valid)) == (36, 4, 40)
    assert found.describe()["test_puzzles_in_train"] == len(train & {"0", "1", "2"}) > 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2", "no header"),
        ("a.csv", "input,output\n", "no pairs"),
        ("a.csv", "input,output\n1,2\n3,", "line 3: the question or the answer is empty"),
        ("a.csv", "input,output\n" + "a" * 5000 + ",b", "line 2: 5,000 cells; the limit"),
        ("a.jsonl", '{"input": [1], "output": [1]}\n{"input": [1], "out', "line 2: not JSON"),
        ("a.jsonl", '{"input": [[1], [1, 2]], "output": 1}', "line 1: .* rows of one length"),
        ("a.jsonl", '{"input": [0.5], "output": 1}', "line 1: a symbol is text or a whole"),
        ("a.jsonl", "[1, 2]", "line 1: it should be like"),
        ("a.npz", "not an archive", "cannot be read"),
    ],
)
def test_bad_pairs(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@given(
    st.lists(
        st.sampled_from([*'\n\n,,"[]{}: 1a', '"input"', '"output"', "null", "[[1]]"]), max_size=30
    )
)
def test_any_text_gives_pairs_or_a_message(tmp_path_factory, suffix, pieces):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    path.write_text("input,output\n" * (suffix == ".csv") + "".join(pieces))
    try:
        assert read(path)[1].labels.all()
    except UserError as error:
        assert path.name in str(error)


def test_solve_answers_in_the_users_symbols(tmp_path):
    colours = ["red", "green", "blue"]
    pairs = [(f"{a} {b} {c}", "=stop") for a in colours for b in colours for c in colours]
    own = {"data.path": str(write(tmp_path / "pairs.csv", pairs)), "train.updates": 120}
    assert (
        sr2_jax.train(config(overrides=own, task="custom"), tmp_path / "run")["exact_accuracy"] == 1
    )
    assert ",'=stop,1" in (tmp_path / "run/predictions.csv").read_text()
    (tmp_path / "pairs.csv").unlink()
    model = sr2_jax.load(tmp_path / "run")
    (answer,) = model.solve(["red red blue"])
    assert (answer, answer.valid) == ("=stop", None)
    with pytest.raises(UserError, match="no symbol 'pink'"):
        model.solve(["pink"])


def save_pictures(folder, shade, count=6, suffix=".png"):
    folder.mkdir(parents=True)
    for index in range(count):
        Image.new("L", (20 + index, 24), shade + index).save(folder / f"{index}{suffix}")


def test_a_folder_for_each_class(tmp_path):
    save_pictures(tmp_path / "data/dark", 10, 10)
    save_pictures(tmp_path / "data/light one", 230, 10, ".JPG")
    (tmp_path / "data/dark/._0.png").write_text("left by macOS")
    own = {"data.path": str(tmp_path / "data"), "optimizer.lr": 0.01}
    found = sr2_jax.train(config(overrides=own, task="images"), tmp_path / "run")
    assert (found["n"], found["exact_accuracy"]) == (2, 1)
    assert sr2_jax.load(tmp_path / "run").solve(tmp_path / "data/light one/3.JPG") == ["light one"]
    (tmp_path / "data/dark/cut.png").write_text("cut")
    with pytest.raises(UserError, match=r"cut\.png cannot be read"):
        read(tmp_path / "data", "images")


def test_cubs_own_layout(tmp_path):
    names = ["001.Albatross", "002.Auklet"]
    for name, shade in zip(names, (0, 100), strict=True):
        save_pictures(tmp_path / "images" / name, shade, 3)
    lists = {
        "images": [f"{name}/{index}.png" for name in names for index in range(3)],
        "image_class_labels": "111222",
        "train_test_split": "110101",
        "classes": names,
    }
    for name, values in lists.items():
        (tmp_path / f"{name}.txt").write_text(
            "".join(f"{i} {v}\n" for i, v in enumerate(values, 1))
        )
    task, test = read(tmp_path, "images")
    found = zip(task.to_text(test.labels), test.inputs[:, 0], strict=True)
    assert sorted(found) == [(names[0], 2), (names[1], 101)]
