"""Rank a store on Slurm workers. Needs `pip install dask-jobqueue cryptography`.

    python deploy/slurm.py --jobs 20 --queue batch -- features.zarr -o ranking.csv --checkpoint progress

What follows `--` goes to `dfs rank`. The store, and the folder that this runs in, must be on a shared file system.
"""

import getpass
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import dask
from dask_jobqueue import SLURMCluster
from distributed import Client, Security

from dfs.cli import main as dfs_command


def temporary_keys(folder: Path) -> Security:
    keys = Security.temporary()
    files = {"cert": folder / "cert.pem", "key": folder / "key.pem"}
    for kind, path in files.items():
        path.touch(0o600)
        path.write_text(getattr(keys, f"tls_worker_{kind}"))
    paths = {f"tls_{role}_{kind}": str(files[kind]) for role in ("scheduler", "worker", "client") for kind in files}
    return Security(require_encryption=True, tls_ca_file=str(files["cert"]), **paths)


def job_states(name: str) -> set[str]:
    """Return the states of this run's jobs that have not ended."""
    command = ["squeue", "--all", "--noheader", "--user", getpass.getuser(), "--name", name, "--format", "%T (%r)"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:  # a busy controller is no reason to give up
        return {f"unknown ({answer.stderr.strip()})"}
    return set(answer.stdout.replace(" (None)", "").splitlines())


def wait_for_jobs_to_end(name: str) -> None:
    """On NFS, a log that a job holds open would keep its folder from being removed."""
    deadline = time.monotonic() + 30
    while job_states(name) and time.monotonic() < deadline:
        time.sleep(0.5)


def submit(cluster: SLURMCluster, jobs: int) -> None:
    # dask-jobqueue only logs a refusal, so ask first.
    trial = subprocess.run(["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True)
    if trial.returncode:
        raise click.ClickException(f"Slurm refuses the job.\n{trial.stderr.strip()}")
    cluster.scale(jobs=jobs)
    while not cluster.workers:  # filled once every sbatch has returned
        time.sleep(0.1)


def last_words(logs: Path, name: str) -> str:
    if not (found := list(logs.glob(f"{name}-*.log"))):
        return f"None wrote a log. Do the nodes see {logs.resolve()}?"
    lines = max(found, key=lambda log: log.stat().st_mtime).read_text(errors="replace").splitlines()
    return "\n".join(["The last log ends:", *lines[-20:]])


@contextmanager
def watching(cluster: SLURMCluster, logs: Path) -> Iterator[None]:
    """While tasks lack workers, say why, and fail once no job is left: Dask would wait for ever."""
    pause, reported = 1, set()

    def check(*_: object) -> None:
        nonlocal pause, reported
        scheduler = cluster.scheduler
        if scheduler.workers or not (scheduler.unrunnable or scheduler.queued):
            pause = 1
        elif states := job_states(cluster.job_name):
            if states != reported:
                click.echo(f"Waiting for a worker. Slurm's jobs are {', '.join(sorted(states))}.", err=True)
            pause, reported = min(2 * pause, 30), states  # spares the controller during hours in the queue
        else:
            raise click.ClickException(f"Every Slurm job has ended. {last_words(logs, cluster.job_name)}")
        signal.alarm(pause)

    signal.signal(signal.SIGALRM, check)  # unlike a thread, a signal can interrupt the run
    signal.alarm(pause)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(1), default=4, show_default=True)
@click.option("--cores", type=click.IntRange(1), default=8, show_default=True, help="Per job; each is one worker.")
@click.option("--memory", default="16GB", show_default=True, help="Per job.")
@click.option("--disk", metavar="SIZE", help="The local disk that each job needs, such as 20G: Slurm's --tmp.")
@click.option("--local-directory", metavar="DIR", help="Where that disk is on a node. By default, the job's TMPDIR.")
@click.option("--walltime", default="08:00:00", show_default=True)
@click.option("--queue", help="The partition.")
@click.option("--account")
@click.option("--interface", help="The network interface of scheduler and workers, such as ib0.")
@click.option("--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the jobs' logs in this folder.")
@click.argument("rank_arguments", nargs=-1, required=True)
def main(
    jobs: int, cores: int, disk: str | None, logs: Path | None, rank_arguments: tuple[str, ...], **job_options: str
) -> None:
    if not shutil.which("sbatch"):
        raise click.ClickException("Slurm's sbatch is not on PATH. Run this on a login node.")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # dask-jobqueue makes Ctrl-C exit with status 0
    # As exceptions, `kill` and a lost terminal still cancel the jobs and remove the keys.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        try:
            # Only this user can enter it. Its path is relative, because dask-jobqueue does not quote spaces.
            folder = Path(Path(tempfile.mkdtemp(prefix="dfs-", dir=".")).name)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.callback(wait_for_jobs_to_end, folder.name)
            logs = logs or folder
            logs.mkdir(parents=True, exist_ok=True)
            cluster = SLURMCluster(
                cores=cores,
                processes=cores,
                job_name=folder.name,
                python=shlex.quote(sys.executable),
                security=temporary_keys(folder),
                protocol="tls://",
                scheduler_options={"dashboard_address": "127.0.0.1:0"},
                worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
                job_extra_directives=[
                    *dask.config.get("jobqueue.slurm.job-extra-directives"),
                    *([f"--tmp={disk}"] if disk else []),
                    f'--output="{logs}/%x-%j.log"',
                ],
                job_script_prologue=[
                    *dask.config.get("jobqueue.slurm.job-script-prologue"),
                    "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1",
                ],
                **job_options,
            )
        except (ImportError, OSError, RuntimeError, ValueError) as error:
            raise click.ClickException(str(error)) from error
        stack.enter_context(cluster)
        stack.enter_context(Client(cluster))
        submit(cluster, jobs)
        # dfs does the waiting, so that it reports a wrong argument now and not after hours in the queue.
        with watching(cluster, logs), dask.config.set({"dfs.timeout": "365d"}):
            dfs_command(["rank", *rank_arguments], prog_name="dfs")


if __name__ == "__main__":
    main()
