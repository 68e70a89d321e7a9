"""Configs, and the command line up to where JAX starts."""

import subprocess
import sys

import pytest
from harness import ROOT, config, settings_for
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax import UserError
from sr2_jax.experiments import cli
from sr2_jax.model.methods import METHODS
from sr2_jax.runs import fields
from sr2_jax.runs.config import departures, load_config, to_settings
from sr2_jax.runs.recipes import RECIPES

PAPER = {
    "model.width": 512, "model.heads": 8, "model.inner": 0, "model.blocks": 1, "model.m": 16,
    "model.n": 16, "model.prefix": 1, "model.rotary": True, "model.mixer": "attention",
    "model.symbols": False, "model.guesses": False, "model.residual_scale": 1, "train.ramp": 0,
    "eval.attempts": 1,
    "model.tolerance": 0, "halting.rule": "off", "train.batch_size": 768, "train.updates": 78_125,
    "train.targets": "answer", "optimizer.name": "adam_atan2", "optimizer.lr": 1e-4,
    "optimizer.weight_decay": 1, "optimizer.table_lr": 1e-4, "optimizer.table_weight_decay": 1,
    "optimizer.warmup": 2000, "optimizer.final_lr_ratio": 1, "average.decay": 0.995,
    "average.every": "batch", "data.path": "", "eval.limit": 0,
}  # fmt: skip
RAW = {"optimizer.name": "adam_atan2_raw"}
HRM = RAW | {"model.blocks": 4, "model.m": 2, "halting.rule": "beats_continue", "average.decay": 0}
TRM = RAW | {"model.blocks": 2, "model.prefix": 16, "halting.rule": "positive"}
TRM |= {"train.updates": 65_104, "average.decay": 0.999, "average.every": "update"}


@pytest.mark.parametrize(
    ("task", "method", "changes"),
    [
        ("sudoku", "", {}),
        ("maze", "paper", {}),
        ("maze", "hrm", HRM),
        ("sudoku", "trm", TRM | {"model.m": 6}),
        ("maze", "trm", TRM | {"model.m": 4}),
    ],
)
def test_the_published_settings(task, method, changes):
    values = fields.flatten(settings_for(method, task=task))
    assert {name: values[name] for name in PAPER} == PAPER | changes


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem
)
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_config_builds(path, recipe):
    for method in METHODS:
        settings = to_settings(load_config(f"{path}:{method},{recipe}"))
        assert (settings.task, settings.method, settings.recipe) == (path.stem, method, recipe)
        assert settings == to_settings(load_config(f"{path.stem}:{recipe}, {method.upper()}"))


def test_departures_are_what_shapes_the_result():
    changed = {
        "model.m": 4,
        "seed": 3,
        "eval.limit": 5,
        "compute.remat": "on",
        "optimizer.lr": 1e-4,
    }
    assert departures(settings_for("paper", changed)) == {"model.m": 4}


def test_a_typo_in_a_config_is_refused():
    with pytest.raises(AttributeError, match="locked"):
        config().model.widht = 3


def test_override_spellings():
    arguments = ["train", "--config.train.updates=1e3", "--config.optimizer.lr", "1"]
    arguments += ["--config.model.rotary", "False", "--config.model.symbols", "--json"]
    expected = {
        "train.updates": 1000,
        "optimizer.lr": 1.0,
        "model.rotary": False,
        "model.symbols": True,
    }
    assert cli.split_overrides(arguments) == (["train", "--json"], expected)


@given(st.sampled_from(list(fields.FIELDS)), st.text(max_size=6) | st.floats().map(str))
def test_any_text_gives_a_value_or_a_message(name, text):
    try:
        value = fields.parse(name, text)
    except UserError as error:
        assert name in str(error)
    else:
        assert fields.checked(name, value) == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=sudoku --config.model.widht=3", "Did you mean model.width"),
        ("--config=sudoku --config.batch_size=3", "Did you mean train.batch_size"),
        ("--config=sudoku --config.model.m=0", "model.m must be from 1"),
        ("--config=sudoku --config.model.m=2.5", "must be a whole number"),
        ("--config=sudoku --config.optimizer.lr=nan", "optimizer.lr must be from 0"),
        ("--config=sudoku --config.model.dtype=fp16", "auto or float32 or bfloat16"),
        ("--config=sudoku --config.model.width=100", "multiple of 16"),
        ("--config=sudoku --config.method=hrm", "cannot be overridden alone"),
        ("--config=sudoku:hrm,trm", "at most one method"),
        ("--config=sudoku:lapotp", "Recipes: paper, fast, laptop, smoke"),
        ("--config=soduku", "one of: arc1, .* sudoku"),
        ("--config=sudoku:smoke --workdir=s3://bucket/run", "not a local path"),
        ("--config=sudoku:smoke --config.data.path=nowhere", "There is no data at"),
        ("--config=sudoku:smoke --config.compute.micro_batch=3", "does not divide"),
        ("--config=sudoku:smoke --config.compute.devices=999", "JAX sees"),
    ],
)
def test_bad_flags(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        cli.run(["train", *arguments.split()])
    assert not list(tmp_path.iterdir())


def test_a_broken_config_file_is_named_with_its_line(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def get_config(options=''):\n    return oops\n")
    with pytest.raises(UserError, match=r"mine\.py, line 2: NameError"):
        load_config(str(path))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("train --help", 0),
        ("train --config=sudoku --config.model.m=0", 1),
        ("train --config=sudoku --wrokdir=x", 2),
        ("sweep --sweep=table1:smok", 1),
    ],
)
def test_help_and_bad_flags_do_not_start_jax(arguments, status):
    script, *flags = arguments.split()
    command = [sys.executable, "-X", "importtime", ROOT / f"launch/{script}.py", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "Traceback" not in done.stderr
    assert "sr2_jax" in imported and "jax" not in imported
