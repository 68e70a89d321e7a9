"""The `sr2` command, which launch/*.py call too. JAX starts only once the flags are known good."""

import argparse
import json
import os
import signal
import sys
from typing import Any

from sr2_jax import __version__
from sr2_jax.errors import Interrupted, UserError
from sr2_jax.experiments.sweep import load_sweep
from sr2_jax.experiments.sweep_runner import list_cells, run_all, run_cell
from sr2_jax.runs import fields
from sr2_jax.runs.config import load_config, to_settings
from sr2_jax.runs.paths import local_path
from sr2_jax.settings import DEFAULT_CONFIDENCE

OVERRIDES = "Any field can be set as in --config.model.m=8; docs/configs.md lists them."


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sr2", description="SR² in JAX.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"sr2-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, epilog: str | None = None) -> Any:
        added = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        return added.add_argument

    as_json = {"action": "store_true", "help": "print one JSON value"}

    flag = command("train", "Train a model, or resume its training, and score it.", OVERRIDES)
    flag(
        "--config",
        required=True,
        metavar="FILE[:METHOD,RECIPE]",
        help="as in configs/sudoku.py:laptop",
    )
    flag("--workdir", help="the run's folder (default: runs/TASK-METHOD-RECIPE)")
    flag("--json", **as_json)

    flag = command("evaluate", "Score a run's averaged weights.")
    flag("--workdir", required=True, help="the run's folder")
    flag("--data", help="a folder, a CSV file or `generated` (default: the run's test set)")
    flag("--segments", type=int, help="segments for each puzzle (default: the run's N)")
    flag("--limit", type=int, help="score the first so many; 0 for all (default: eval.limit)")
    flag(
        "--early-exit",
        type=float,
        nargs="?",
        const=DEFAULT_CONFIDENCE,
        metavar="P",
        help=f"stop a puzzle once the network's confidence in it is P ({DEFAULT_CONFIDENCE})",
    )
    flag("--attempts", type=int, help="for a puzzle that does not settle (default: eval.attempts)")
    flag("--noise", type=float, help="added to the state in later attempts (default: eval.noise)")
    flag("--config", help="the run's config file, if it has a block of its own")
    flag("--json", **as_json)

    flag = command("sweep", "Run the cells of a sweep that are not finished yet.", OVERRIDES)
    flag(
        "--sweep",
        required=True,
        metavar="FILE[:RECIPE]",
        help="as in configs/sweeps/table1.py:smoke",
    )
    flag("--workdir", help="the folder for the cells (default: runs/SWEEP-RECIPE)")
    flag("--seeds", type=int, nargs="+", metavar="SEED", help="the seeds to run, as in 0 1 2")
    flag("--data", action="append", default=[], metavar="TASK=PATH", help="data.path for a task")
    flag("--list", action="store_true", help="show the cells and their cost, and run nothing")
    flag("--cell", type=int, metavar="INDEX", help="run this cell alone")

    flag = command("report", "Print and write the tables and figures of a folder's sweeps.")
    flag("--workdir", required=True, help="a sweep's folder")

    flag = command(
        "benchmark", "Time updates and inference beside the PyTorch baseline.", OVERRIDES
    )
    flag("--cases", nargs="+", metavar="CASE", help="as in sudoku-update (default: all)")
    flag("--dtype", choices=("float32", "bfloat16"), help="(default: both)")
    flag("--no-baseline", action="store_true", help="time JAX alone")
    flag("--profile", metavar="FOLDER", help="write a JAX profile of each case there")
    flag("--json", **as_json)
    return parser


def split_overrides(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Takes `--config.FIELD=VALUE` and `--config.FIELD VALUE` out of the arguments."""
    rest, overrides, queue = [], {}, list(arguments)
    while queue:
        argument = queue.pop(0)
        if not argument.startswith("--config."):
            rest.append(argument)
            continue
        name, equals, text = argument.removeprefix("--config.").partition("=")
        if not equals:
            text = queue.pop(0) if queue and not queue[0].startswith("--") else "true"
        overrides[name] = fields.parse(name, text)
    return rest, overrides


def summary(results: dict[str, Any]) -> str:
    data, budget = results["data"], f"{results['segments']} segments"
    if results["attempts"] > 1:
        budget = f"{results['attempts']} attempts of {budget}"
    if results["early_exit"] or results["attempts"] > 1:
        budget = f"at most {budget} ({results['mean_segments']:.2f} segments on average)"
    scores = [
        f"  {name.replace('_', ' '):24}{value:.2%}"
        for name, value in results.items()
        if name.endswith("_accuracy")
    ]
    heading = (
        f"{results['task']} · {results['method']} · {results['recipe']} · seed {results['seed']} · "
        f"{results['updates']:,} updates{' · told the geometry' * results['geometry']}\n"
        f"{results['n']:,} of {data['test']['size']:,} test puzzles from {data['name']}, {budget}"
    )
    return "\n".join([heading, *scores, f"  {'loss':24}{results['loss']:.4f}"])


def run(arguments: list[str]) -> None:
    rest, overrides = split_overrides(arguments)
    flags = make_parser().parse_args(rest)
    if overrides and flags.command in ("evaluate", "report"):
        raise UserError(f"{flags.command} takes no --config.FIELD flags; see its --help.")

    if flags.command == "train":
        settings = to_settings(load_config(flags.config), overrides)
        from sr2_jax.runs.train import train

        results = train(settings, flags.workdir)
        print(json.dumps(results) if flags.json else summary(results))
    elif flags.command == "evaluate":
        config = load_config(flags.config) if flags.config else None
        from sr2_jax.runs.evaluate import evaluate

        results = evaluate(
            flags.workdir,
            flags.data,
            flags.segments,
            flags.limit,
            flags.early_exit,
            flags.attempts,
            flags.noise,
            config,
        )
        print(json.dumps(results) if flags.json else summary(results))
    elif flags.command == "sweep":
        sweep = load_sweep(flags.sweep, flags.seeds, flags.data, overrides)
        workdir = local_path(flags.workdir or f"runs/{sweep.name}")
        if flags.list:
            print(list_cells(sweep, workdir))
        elif flags.cell is not None:
            run_cell(sweep, flags.cell, workdir)
        else:
            run_all(sweep, workdir, arguments)
    elif flags.command == "report":
        from sr2_jax.experiments.report import report

        print(report(flags.workdir))
    else:
        from sr2_jax.experiments import benchmark

        rows = benchmark.run(
            flags.cases, flags.dtype, overrides, not flags.no_baseline, flags.profile
        )
        print(json.dumps(rows) if flags.json else benchmark.table(rows))


def main(command: str | None = None) -> None:
    try:
        run([command, *sys.argv[1:]] if command else sys.argv[1:])
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(128 + signal.SIGINT)  # A normal exit would wait for the update that is running.
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit(
            "error: out of memory. Lower compute.micro_batch, train.batch_size or model.width."
        )
