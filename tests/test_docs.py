"""The docs' commands and examples, as written."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from harness import ROOT

from sr2_jax.experiments import flags as cli
from sr2_jax.experiments.sweep import load_sweep
from sr2_jax.runs import fields
from sr2_jax.runs.config import load_config, to_settings
from sr2_jax.tasks import TASKS

PAGES = {
    path.stem: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}

# The other pages' commands train for minutes or days, and are only parsed.
QUICK = {
    "arc",
    "configs",
    "custom",
    "extending",
    "methods",
    "models",
    "pods",
    "runs",
    "solving",
    "sweeps",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    words = (
        shlex.split(line, comments=True) for line in lines if line.startswith("python launch/")
    )
    return [arguments[1:] for arguments in words]


@pytest.fixture
def workplace(page, tmp_path, monkeypatch):
    """A folder that looks like the checkout, with the files that the page shows."""
    for name in ("launch", "configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    for code in blocks(page, "python"):
        named = re.match(r"# (\w+\.py)\n", code)
        (tmp_path / (named[1] if named else "example.py")).write_text(code)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_name_real_flags_and_configs(page, workplace):
    for script, *arguments in commands(page):
        command = script.removeprefix("launch/").removesuffix(".py")
        rest, overrides = cli.split_overrides([command, *arguments])
        flags = cli.make_parser().parse_args(rest)
        if command == "train":
            assert to_settings(load_config(flags.config), overrides).task in TASKS
        if command == "sweep":
            assert load_sweep(flags.sweep, flags.seeds, flags.data, overrides).cells
    for link in re.findall(r"\]\(((?!https)[^)#]+)", PAGES[page]):
        assert (ROOT / ("" if page == "README" else "docs") / link).exists(), link


def test_every_field_is_explained():
    listed = set(re.findall(r"`([\w.]+)`", PAGES["configs"]))
    assert set(fields.FIELDS) - listed == {"task", "method", "recipe"}


def test_the_csv_example(tmp_path):
    (tmp_path / "example.csv").write_text(blocks("data", "csv")[0])
    assert len(TASKS["maze"].read(tmp_path / "example.csv")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(QUICK))
def test_the_quick_pages_run(page, workplace):
    for arguments in commands(page) + [["example.py"]] * (workplace / "example.py").exists():
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        if "--json" in arguments:
            assert json.loads(done.stdout)["n"] > 0
    trains = any(arguments[0] == "launch/train.py" for arguments in commands(page))
    assert list(workplace.glob("runs/**/results.json")) or not trains
    if page == "extending":
        results = json.loads((workplace / "runs/mine/results.json").read_text())
        assert results["departures"] == {"method": "own:scratchpad", "model.block": "own:GeluBlock"}
        assert results["params"] == 4 * 32 * 32 + (2 * 32 * 128 + 128 + 32) + 2 * 11 * 32
