"""Data files as people save them: the clean file's puzzles, or a message that names the cause."""

import shutil

import numpy as np
import pytest
from harness import csv_text, generated
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax import UserError
from sr2_jax.tasks import TASKS


def read(folder, task, content):
    path = folder / "puzzles.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return TASKS[task].read(path)


@given(
    task=st.sampled_from(["sudoku", "maze"]),
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quote=st.sampled_from(["", '"']),
    above=st.sampled_from(["", "\ufeff", "My puzzles, 2024\n\n", "sep=;\n", "# the question\n"]),
    between=st.sampled_from(["", "\n", "{0}{0}{0}\n", "  \n"]),
    order=st.permutations(range(4)),
    case=st.sampled_from([str, str.upper, str.lower]),
)
def test_layouts(tmp_path_factory, task, separator, newline, quote, above, between, order, case):
    examples = generated(task)
    lines = [line.split(",") for line in case(csv_text(task, examples)).splitlines()]
    rows = [separator.join(quote + line[column] + quote for column in order) for line in lines]
    text = above + "".join(f"{row}\n{between.format(separator)}" for row in rows)
    found = read(tmp_path_factory.mktemp("files"), task, text.replace("\n", newline))
    assert found.fingerprint() == examples.fingerprint()


def test_zeros_spaces_other_headers_and_joined_files(tmp_path):
    examples = generated("sudoku")
    text = csv_text("sudoku", examples).replace(".", "0").replace(",", ", ")
    text = text.replace("question", "Quizzes").replace("answer", "Solutions")
    found = read(tmp_path, "sudoku", (text + text).replace("made", "café").encode("cp1252"))
    np.testing.assert_array_equal(found.inputs, np.tile(examples.inputs, (2, 1)))


@given(
    st.sampled_from(["sudoku", "maze"]),
    st.integers(0, 600),
    st.integers(0, 5),
    st.binary(max_size=5),
)
def test_damage_gives_a_message_or_valid_puzzles(tmp_path_factory, task, place, cut, inserted):
    content = csv_text(task, generated(task)).encode()
    try:
        found = read(
            tmp_path_factory.mktemp("files"),
            task,
            content[:place] + inserted + content[place + cut :],
        )
    except UserError as error:
        assert "puzzles.csv" in str(error)
    else:
        assert not np.any(list(TASKS[task].faults(found.inputs, found.labels).values()))


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        (
            "sudoku",
            lambda q, a: (q[:-1], a),
            "line 3: the question has 80 cells, but a Sudoku has 81",
        ),
        ("sudoku", lambda q, a: (q, "2.47659E+80"), "line 3: .* A spreadsheet has rounded it"),
        ("sudoku", lambda q, a: ("é" + q[1:], a), "line 3: the question has 'é'"),
        ("sudoku", lambda q, a: (q, q), "line 3: the answer is not a completed Sudoku"),
        ("sudoku", lambda q, a: (q, a[::-1]), "line 3: the answer does not keep the clues"),
        ("sudoku", lambda q, a: (q, ""), "line 3: the answer has 0 cells"),
        ("sudoku", lambda q, a: ("", ""), "line 3: the question or the answer is missing"),
        (
            "maze",
            lambda q, a: (q[:25], a[:25]),
            "line 3: the question has 25 cells, but the first has 36",
        ),
        ("maze", lambda q, a: (q[1:], a), "spaces count as cells"),
        (
            "maze",
            lambda q, a: (q.replace("S", " "), a),
            "line 3: the maze does not have exactly one S",
        ),
        (
            "maze",
            lambda q, a: (q, a.replace("o", " ", 1)),
            "line 3: the answer's path does not lead",
        ),
    ],
)
def test_a_bad_row_is_named(tmp_path, task, change, message):
    lines = [line.split(",") for line in csv_text(task, generated(task)).splitlines()]
    lines[2][1:3] = change(*lines[2][1:3])
    with pytest.raises(UserError, match=message):
        read(tmp_path, task, "\n".join(map(",".join, lines)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"question,answer\n", "no puzzles"),
        ("question,answer\n".encode("utf-16"), "UTF-8"),
        (b"question,answer,solution\n", "one answer column"),
        (b'question,answer\n"' + b"1" * 200_000, "not readable as CSV"),
    ],
    ids=["empty", "header alone", "UTF-16", "two answers", "open quote"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "sudoku", content)


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 2**30)
    with pytest.raises(UserError, match="over the limit"):
        TASKS["sudoku"].read(tmp_path / "huge.csv")


def test_the_real_sudokus(shared):
    examples = TASKS["sudoku"].read(shared / "data/sudoku-extreme/train.csv")
    assert len(examples) == 1000
    assert examples.inputs[0, :5].tolist() == [1, 5, 8, 1, 6]


def test_a_built_folder_holds_the_same_puzzles_as_the_csv(shared, tmp_path):
    maze, folder = TASKS["maze"], shared / "data/maze-hard"
    expected = maze.read(folder / "test.csv").take(slice(32))
    assert maze.read(folder / "built/test").fingerprint() == expected.fingerprint()
    with pytest.raises(UserError, match="not sudoku data"):
        TASKS["sudoku"].read(folder / "built/test")

    for file in (folder / "built/test").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "all__labels.npy").write_bytes((tmp_path / "all__labels.npy").read_bytes()[:5000])
    with pytest.raises(UserError, match="not a whole built dataset"):
        maze.read(tmp_path)
