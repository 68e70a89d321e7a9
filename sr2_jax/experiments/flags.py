"""The commands' flags."""

import argparse
import re
from typing import Any

from sr2_jax.runs import fields
from sr2_jax.settings import DEFAULT_CONFIDENCE
from sr2_jax.version import __version__

OVERRIDES = "Any field can be set as in --config.model.m=8; docs/configs.md lists them."
STATUS = "The exit status is 0 if all are solved, 1 if any is not, and 2 if any cannot be read."
AS_JSON: dict[str, Any] = {"action": "store_true", "help": "print one JSON value"}
MODEL = "a run, an export, bundled:sudoku or bundled:maze"
OWN_CODE = "the run's config file, if it has a block or a task of its own"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sr2", description="SR² in JAX.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"sr2-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None = None) -> Any:
        added = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        return added.add_argument

    flag = command("solve", "Answer puzzles with a trained model.", STATUS)
    flag("puzzles", nargs="*", default=["-"], help="files, puzzles, or - for standard input")
    flag("--workdir", help=f"{MODEL} (default: the bundled one that suits)")
    flag("--picture", metavar="FILE", help="draw the first answer forming, as .png or .gif")
    _budget_flags(flag)

    flag = command("train", "Train a model, or resume its training, and score it.", OVERRIDES)
    flag("--config", required=True, metavar="FILE[:METHOD,RECIPE]", help="as in sudoku:laptop")
    flag("--workdir", help="the run's folder (default: runs/TASK-METHOD-RECIPE)")
    flag("--json", **AS_JSON)
    _host_flags(flag)

    flag = command("evaluate", "Score a model's averaged weights.")
    flag("--workdir", required=True, help=MODEL)
    flag("--data", help="a folder, a file or `generated` (default: the run's test set)")
    flag("--limit", type=int, help="score the first so many; 0 for all (default: eval.limit)")
    flag(
        "--early-exit",
        type=float,
        nargs="?",
        const=DEFAULT_CONFIDENCE,
        metavar="P",
        help=f"stop a puzzle once the network's confidence in it is P ({DEFAULT_CONFIDENCE})",
    )
    flag("--checked", action="store_true", help="let the puzzle's rules pick among the attempts")
    flag("--predictions", metavar="FOLDER", help="write the answers to this new folder")
    _budget_flags(flag)
    _host_flags(flag)

    flag = command("export", "Write a run's model to a small folder.")
    flag("--workdir", required=True, help="the run's folder")
    flag("--to", required=True, metavar="FOLDER", help="a new folder")
    flag("--config", help=OWN_CODE)

    flag = command("import_torch", "Import an official SR², HRM or TRM checkpoint.")
    flag("--checkpoint", required=True, help="a step_N file beside all_config.yaml, or its folder")
    flag("--workdir", required=True, help="a new folder")
    flag("--data", help="the built folder that it was trained on; ARC needs it")

    _sweep_flags(command("sweep", "Run the cells of a sweep that are not finished.", OVERRIDES))

    flag = command("report", "Print and write the tables and figures of a folder's sweeps.")
    flag("--workdir", required=True, help="a sweep's folder")

    flag = command("benchmark", "Time updates and inference beside PyTorch.", OVERRIDES)
    flag("--cases", nargs="+", metavar="CASE", help="as in sudoku-update (default: all)")
    flag("--dtype", choices=("float32", "bfloat16"), help="(default: both)")
    flag("--no-baseline", action="store_true", help="time JAX alone")
    flag("--profile", metavar="FOLDER", help="write a JAX profile of each case there")
    flag("--json", **AS_JSON)
    return parser


def _budget_flags(flag: Any) -> None:
    flag("--segments", type=int, help="in each attempt at a puzzle (default: the run's N)")
    flag("--attempts", type=int, help="for a puzzle that does not settle (default: eval.attempts)")
    flag("--noise", type=float, help="added to the state in later attempts (default: eval.noise)")
    flag("--variants", type=int, help="that vote on ARC; 0 for all (default: eval.variants)")
    flag("--config", help=OWN_CODE)
    flag("--json", **AS_JSON)


def _host_flags(flag: Any) -> None:
    flag("--coordinator", metavar="HOST:PORT", help="of host 0, or `auto` on a TPU pod")
    flag("--hosts", type=int, metavar="N", help="how many run this command")
    flag("--host", type=int, metavar="INDEX", help="which of them this is, from 0")


def _sweep_flags(flag: Any) -> None:
    flag("--sweep", required=True, metavar="FILE[:RECIPE]", help="as in table1:smoke")
    flag("--workdir", help="the folder for the cells (default: runs/SWEEP-RECIPE)")
    flag("--seeds", type=int, nargs="+", metavar="SEED", help="the seeds to run, as in 0 1 2")
    flag("--data", action="append", default=[], metavar="TASK=PATH", help="data.path for a task")
    flag("--list", action="store_true", help="show the cells and their cost, and run nothing")
    flag("--cell", type=int, metavar="INDEX", help="run this cell alone")
    flag("--parallel", type=int, metavar="N", help="run N cells at a time on the local devices")
    flag(
        "--slurm", nargs="*", metavar="OPTION=VALUE", help="submit a job array, with these options"
    )
    flag("--tpu", metavar="ZONE/NAME", help="run on all hosts of that Cloud TPU pod")
    flag("--dry-run", action="store_true", help="print what would be run or submitted")
    _host_flags(flag)


def split_overrides(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Takes `--config.FIELD=VALUE` and `--config.FIELD VALUE` out of the arguments."""
    rest, overrides, queue = [], {}, list(arguments)
    while queue:
        argument = queue.pop(0)
        if not argument.startswith("--config."):
            # A Sudoku with dashes for blanks is no flag.
            rest.append(f" {argument}" if re.fullmatch(r"-[-\d]{40,}", argument) else argument)
            continue
        name, equals, text = argument.removeprefix("--config.").partition("=")
        if not equals:
            text = queue.pop(0) if queue and not queue[0].startswith("--") else "true"
        overrides[name] = fields.parse(name, text)
    return rest, overrides
