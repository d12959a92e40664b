"""Rank a store on Slurm workers. Needs `pip install dask-jobqueue`.

    python deploy/slurm.py --jobs 20 --queue batch -- features.zarr -o ranking.csv --checkpoint progress

What follows `--` goes to `dfs rank`. The store, and the folder that this runs in, must be on a shared file system.
"""

import os

import click
from dask_jobqueue import SLURMCluster
from distributed import Client

from dfs.cli import main as dfs_command


@click.command(help=__doc__)
@click.option("--jobs", default=4, show_default=True)
@click.option("--cores", default=8, show_default=True, help="Per job; each core is one worker process.")
@click.option("--memory", default="16GB", show_default=True, help="Per job.")
@click.option("--walltime", default="08:00:00", show_default=True)
@click.option("--queue", help="The partition.")
@click.option("--account")
@click.option("--interface", help="The network interface of scheduler and workers, such as ib0.")
@click.argument("rank_arguments", nargs=-1, required=True)
def main(jobs: int, cores: int, rank_arguments: tuple[str, ...], **job_options: str) -> None:
    # Fresh TLS keys reach the workers as files that only this user can read.
    with (
        SLURMCluster(
            cores=cores,
            processes=cores,
            security=True,
            protocol="tls://",
            shared_temp_directory=os.getcwd(),
            scheduler_options={"dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
            job_script_prologue=["export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1"],
            **job_options,
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=jobs)
        client.wait_for_workers(1)  # the queue may take hours; the other jobs join as they start
        dfs_command(["rank", *rank_arguments])


if __name__ == "__main__":
    main()
