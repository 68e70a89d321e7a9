"""The `sr2` command, which launch/*.py call too. JAX starts only once the flags are known good."""

import json
import os
import re
import signal
import sys
import traceback
from argparse import Namespace
from typing import Any, NoReturn

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.experiments import clusters, sweep_runner
from sr2_jax.experiments.flags import make_parser, split_overrides
from sr2_jax.experiments.sweep import load_sweep
from sr2_jax.paths import any_path, picture_path
from sr2_jax.runs.config import load_config, to_settings
from sr2_jax.runs.questions import Source
lazy from sr2_jax.experiments import benchmark
lazy from sr2_jax.experiments.report import report
lazy from sr2_jax.mechanisms import hosts
lazy from sr2_jax.runs.evaluate import evaluate
lazy from sr2_jax.runs.importing import import_torch
lazy from sr2_jax.runs.saved import export
lazy from sr2_jax.runs.solving import solve
lazy from sr2_jax.runs.train import train

Overrides = dict[str, Any]
BUDGET = ("segments", "attempts", "noise", "variants")


def summary(results: dict[str, Any]) -> str:
    data, budget = results["data"], f"{results['segments']} segments"
    if results["attempts"] > 1:
        budget = f"{results['attempts']} attempts of {budget}"
    if results["early_exit"] or results["attempts"] > 1:
        budget = f"at most {budget} ({results['mean_segments']:.2f} segments on average)"
    budget += ", picked by the puzzle's rules" * results["checked"]
    unit = "tasks" if "pass@2" in results else "puzzles"
    if unit == "tasks":
        budget += f", {results['variants'] or 'all'} variants voting"
    heading = (
        f"{results['task']} · {results['method']} · {results['recipe']} · seed {results['seed']} · "
        f"{results['updates']:,} updates{' · told the geometry' * results['geometry']}\n"
        f"{results['n']:,} of {data['test']['size']:,} test {unit} from {data['name']}, {budget}"
    )
    if not results["n"]:
        return f"{heading}\n  They come without solutions, so there is no score."
    scores = [
        f"  {name.replace('_', ' '):24}{value:.2%}"
        for name, value in results.items()
        if name.endswith("_accuracy") or name.startswith("pass@")
    ]
    return "\n".join([heading, *scores, f"  {'loss':24}{results['loss']:.4f}"])


def _show(results: dict[str, Any], as_json: bool) -> None:
    if hosts.is_leader():
        print(json.dumps(results) if as_json else summary(results))


def _chosen(flags: Namespace, *names: str) -> dict[str, Any]:
    config = load_config(flags.config) if flags.config else None
    return {name: getattr(flags, name) for name in names} | {"config": config}


def _train(flags: Namespace, overrides: Overrides) -> None:
    settings = to_settings(load_config(flags.config), overrides)
    _show(train(settings, flags.workdir), flags.json)


def _evaluate(flags: Namespace) -> None:
    chosen = _chosen(flags, *BUDGET, "data", "limit", "early_exit", "checked", "predictions")
    _show(evaluate(flags.workdir, **chosen), flags.json)


def _solve(flags: Namespace) -> int:
    picture = picture_path(flags.picture) if flags.picture else None
    sources, chosen = [Source(argument) for argument in flags.puzzles], _chosen(flags, *BUDGET)
    if any(source.is_typed for source in sources):
        print("Type or paste a puzzle and then an empty line. Ctrl-D ends.", file=sys.stderr)
    return solve(sources, flags.workdir, as_json=flags.json, picture=picture, **chosen)


def _export(flags: Namespace) -> None:
    chosen = _chosen(flags, "workdir", "to")
    print(f"Written to {export(**chosen)}")


def _import_torch(flags: Namespace) -> None:
    print(f"Written to {import_torch(flags.checkpoint, flags.workdir, flags.data)}")


def _sweep(flags: Namespace, overrides: Overrides) -> None:
    ways = [way for way in ("cell", "parallel", "slurm", "tpu") if getattr(flags, way) is not None]
    if len(ways) > 1 or (flags.dry_run and ways == ["cell"]):
        raise UserError(f"--{ways[0]} does not go with --{(*ways, 'dry-run')[1]}.")
    sweep = load_sweep(flags.sweep, flags.seeds, flags.data, overrides)
    workdir = any_path(flags.workdir or f"runs/{sweep.name}")
    again = ["sweep", f"--sweep={flags.sweep}", f"--workdir={workdir}"]
    again += [f"--config.{name}={value}" for name, value in overrides.items()]
    again += [f"--data={data}" for data in flags.data]
    again += ["--seeds", *map(str, flags.seeds)] if flags.seeds else []
    if flags.list:
        print(sweep_runner.list_cells(sweep, workdir))
    elif flags.cell is not None:
        sweep_runner.run_cell(sweep, flags.cell, workdir)
    elif flags.slurm is not None:
        clusters.submit_to_slurm(sweep, workdir, again, flags.slurm, flags.dry_run, run)
    elif flags.tpu is not None:
        clusters.run_on_pod(workdir, again, flags.tpu, flags.dry_run)
    else:
        workers = 1 if flags.parallel is None else flags.parallel
        sweep_runner.run_all(sweep, workdir, again, workers, flags.dry_run)


def _report(flags: Namespace) -> None:
    print(report(flags.workdir))


def _benchmark(flags: Namespace, overrides: Overrides) -> None:
    rows = benchmark.run(flags.cases, flags.dtype, overrides, not flags.no_baseline, flags.profile)
    print(json.dumps(rows) if flags.json else benchmark.table(rows))


def _name_hosts(flags: Namespace) -> None:
    """Through the environment, which a sweep's cells inherit and Python programs can set too."""
    address, count, index = (getattr(flags, n, None) for n in ("coordinator", "hosts", "host"))
    if (count, index) == (None, None) and address in (None, "auto"):
        os.environ.update({"SR2_COORDINATOR": address} if address else {})
    elif re.fullmatch(r".+:\d+", address or "") and index is not None and 0 <= index < (count or 0):
        os.environ.update(SR2_COORDINATOR=str(address), SR2_HOSTS=str(count), SR2_HOST=str(index))
    else:
        raise UserError("Give --coordinator=HOST:PORT, --hosts=N, and --host from 0 to N - 1.")


def run(arguments: list[str]) -> int | None:
    """Returns the exit status."""
    rest, overrides = split_overrides(arguments or ["--help"])
    flags = make_parser().parse_args(rest)
    _name_hosts(flags)
    configurable = {"train": _train, "sweep": _sweep, "benchmark": _benchmark}
    if flags.command in configurable:
        return configurable[flags.command](flags, overrides)
    if overrides:
        raise UserError(f"{flags.command} takes no --config.FIELD flags; see its --help.")
    plain = _solve, _evaluate, _export, _import_torch, _report
    return {command.__name__[1:]: command for command in plain}[flags.command](flags)


def _among_hosts() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def _stop(message: object, status: int, at_once: bool = False) -> NoReturn:
    """A normal exit waits for the update that is running, and for every other host."""
    print(message, file=sys.stderr, flush=True)
    if at_once:
        os._exit(status)
    sys.exit(status)


def _without_echoes(raised: Any) -> None:
    """After a failed save, TensorStore reports each write that was still under way."""
    if str(raised.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(raised)


def main(command: str | None = None) -> None:
    arguments = [command, *sys.argv[1:]] if command else sys.argv[1:]
    bad_input = 2 if arguments[:1] == ["solve"] else 1
    sys.unraisablehook = _without_echoes
    if "--json" in arguments:  # Native libraries print to standard output too.
        sys.stdout = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
    try:
        sys.exit(run(arguments))
    except BrokenPipeError:  # As in `sr2 solve puzzles.txt | head`.
        os._exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        _stop(f"error: {error}", bad_input, _among_hosts())
    except Interrupted as stop:
        _stop(stop, 128 + stop.signal_number)
    except KeyboardInterrupt:
        _stop("Interrupted.", 128 + signal.SIGINT, at_once=True)
    except Exception as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            way_out = "Lower compute.micro_batch, train.batch_size or model.width."
            _stop(f"error: out of memory. {way_out}", 1, _among_hosts())
        if not _among_hosts():
            raise
        hint = "If another host has stopped, the same command on all of them resumes the run."
        _stop(f"{traceback.format_exc(-2)}{hint}", 1, at_once=True)
