"""Hands a sweep to Slurm, as a job array, or to the hosts of a Cloud TPU pod."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import submitit

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.experiments.sweep import Sweep
from sr2_jax.experiments.sweep_runner import unfinished, write_manifest
from sr2_jax.paths import is_remote, local_path

SLURM_DEFAULTS = {"time": "1-0", "requeue": True}
WARNING_SECONDS = 120  # Before the time limit, for a job to save and requeue.


def submit_to_slurm(
    sweep: Sweep,
    workdir: Path,
    arguments: list[str],
    options: list[str],
    dry_run: bool,
    run: Callable[[list[str]], Any],
) -> None:
    """One job for each unfinished cell. `options` are sbatch's, as "gpus-per-node=8"."""

    class Executor(submitit.SlurmExecutor):
        @classmethod
        def affinity(cls) -> int:
            return 1  # A dry run needs no Slurm.

    logs = (local_path("runs") if is_remote(workdir) else workdir) / "slurm"
    if not all(re.fullmatch(r"(--)?[a-z][a-z_-]*(=[^\x00-\x1f\\]*)?", text) for text in options):
        raise UserError("--slurm takes sbatch's options, as in: --slurm partition=gpu time=600")
    if re.search(r"[\x00-\x1f%\\]", f"{logs}{sweep.name}"):
        raise UserError(f"Slurm cannot log to {str(logs)!r}: it reads % and \\ as patterns.")
    pairs = (text.lstrip("-").partition("=") for text in options)
    chosen = {name.replace("-", "_"): value if equals else True for name, equals, value in pairs}
    executor = Executor(logs)
    executor.update_parameters(
        job_name=sweep.name,
        stderr_to_stdout=True,
        signal_delay_s=WARNING_SECONDS,
        additional_parameters=SLURM_DEFAULTS | chosen,
    )

    commands = [[*arguments, f"--cell={index}"] for index in unfinished(sweep, workdir)]
    if not commands:
        print("All cells are finished.")
    elif dry_run:
        executor.parameters["map_count"] = len(commands) if len(commands) > 1 else None
        print(executor._make_submission_file_text(executor._submitit_command_str, ""))
        for job, command in enumerate(commands):
            print(f"# Job {job}: sr2 {shlex.join(command)}".replace("\n", "\n# "))
    elif not shutil.which("sbatch"):
        raise UserError("There is no sbatch on this machine. --dry-run shows the job script.")
    else:
        write_manifest(sweep, workdir)
        try:
            jobs = executor.map_array(_job, [run] * len(commands), commands)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {str(error).strip()}") from error
        print(f"Submitted {len(jobs)} cells as job {jobs[0].job_id.split('_')[0]}. Logs: {logs}")


def _job(run: Callable[[list[str]], Any], arguments: list[str]) -> None:
    """Slurm requeues a job that it preempts. One that it warns of its end requeues itself."""
    warned = []

    def stop(number: int, frame: object) -> None:
        raise Interrupted(number, "Stopped.")  # The training loop has a handler that saves.

    def warn(number: int, frame: object) -> None:
        warned.append(number)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGUSR2, warn)
    try:
        run(arguments)
    except Interrupted as stopped:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Requeueing sends one.
        print(stopped, file=sys.stderr, flush=True)
        if warned and os.environ["SLURM_PROCID"] == "0":
            subprocess.run(["scontrol", "requeue", submitit.JobEnvironment().job_id], check=True)
        sys.exit(128 + stopped.signal_number)


def run_on_pod(workdir: Path, arguments: list[str], pod: str, dry_run: bool) -> None:
    """Each cell in turn takes the whole pod, on whose hosts sr2 is installed."""
    zone, _, name = pod.partition("/")
    if not (zone and name) or name.startswith("-") or not is_remote(workdir):
        raise UserError("--tpu takes ZONE/NAME, and a --workdir on gs:// that all hosts can reach.")
    on_each = shlex.join(["sr2", *arguments, "--coordinator=auto"])
    command = ["gcloud", "compute", "tpus", "tpu-vm", "ssh", name, f"--zone={zone}"]
    command += ["--worker=all", f"--command={on_each}"]
    if dry_run:
        print(shlex.join(command))
    elif not shutil.which("gcloud"):
        raise UserError("There is no gcloud on this machine. --dry-run shows the command.")
    elif status := subprocess.run(command).returncode:
        raise UserError(f"The sweep on {name} ended with status {status}.")
