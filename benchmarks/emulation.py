"""Hundreds of Dask workers in one process, whose tasks sleep for as long as their arithmetic and reading would take.

`benchmarks.projection` starts this as `python -m benchmarks.emulation ADDRESS WORKERS MEMORY BYTES_PER_SECOND`. Each
stand-in below takes a real task's arguments, and returns its seconds and a result of the right shape. The rates come
from timing the real functions on one slab.
"""

import asyncio
import logging
import sys
import time
from functools import cache, partial

import dask
import numpy as np
from distributed import Worker

from benchmarks.harness import best_time
from dfs.data.grid import assemble
from dfs.data.source import Piece
from dfs.engine import blocks, executor, table
from dfs.engine.local import LocalExecutor
from dfs.engine.machine import single_blas_thread
from dfs.numerics import moments
from dfs.numerics.geometry import SLAB, STRIP
from dfs.selectors.bases import Bases
from dfs.selectors.random_cca import finalists
from dfs.selectors.random_cca import run as random_cca
from dfs.selectors.random_cca.kernel import Rows, Saliency
from dfs.selectors.random_cca.plan import FINALISTS
from dfs.selectors.random_cca.rounds import Cell
from dfs.selectors.slcca import kernel as cca
from dfs.selectors.slcca import run as slcca

slept = []  # seconds
rng = np.random.default_rng(0)
BYTES_PER_SECOND = 0.0


def reading(piece):
    """Return the seconds that a piece takes to arrive, from storage or from other workers, and its shape."""
    if isinstance(piece.arguments[0], Piece):  # standardised
        return reading(piece.arguments[0])
    is_stored = piece.read is assemble
    indices = piece.arguments[3:5] if is_stored else piece.arguments[-2:]
    read = [STRIP * len(np.unique(np.asarray(index) // STRIP)) if is_stored else len(index) for index in indices]
    return 4 * read[0] * read[1] / BYTES_PER_SECOND, tuple(map(len, indices))


def token(n_values):
    """Stand for a matrix that would be too large to keep 200 of."""
    return (np.array([[n_values]]),)


def slab(n_columns):
    values = rng.standard_normal((SLAB, n_columns), np.float32)
    rows = Rows(values[:, :1] + values[:, 1:2], values[:, :0], np.ones(SLAB, np.float32))
    return Cell(Piece(np.copy, (values,)), np.zeros(n_columns), np.ones(n_columns), False, rows)


@cache
def rates():
    """Return the real functions' seconds for one slab of rows, and real finalists for the last stages to work on."""
    wide, narrow, model = slab(SLAB), slab(FINALISTS), cca.Model(SLAB, None)
    bases = Bases(None, np.empty((SLAB, 0)), wide.rows.Q.astype(np.float64))
    standardised = Piece(
        table._scaled, (narrow.raw, moments.Scaling(narrow.mean, narrow.spread, None, False), np.float64)
    )
    sums = finalists._sums(narrow, None, np.arange(SLAB))
    tile = slcca._gram_tile([bases], [standardised])
    solve = partial(slcca._solve_from_gram, [np.arange(FINALISTS)], [tile], [range(FINALISTS)], 0, model)
    calls = {
        "moments": lambda: table._moments(wide.raw, 0, None),
        "screen": lambda: random_cca._screen_slab(wide, (0,), False, False),
        "sums": lambda: finalists._sums(narrow, None, np.arange(0)),
        "join": lambda: executor.add(sums[0], sums[0]),
        "diagonal": lambda: slcca._gram_tile([bases], [standardised]),
        "off diagonal": lambda: slcca._gram_tile([bases], [standardised], [standardised]),
        "solve": lambda: list(solve()),
    }
    conditioned = finalists._conditioned(finalists._join(sums, finalists._sums(slab(FINALISTS), None, np.arange(SLAB))))
    return {name: best_time(call, 3) for name, call in calls.items()}, conditioned


def scaled(name, size, timed_size):
    return rates()[0][name] * size / timed_size


def column_moments(raw, first_row, weights):
    seconds, (n, p) = reading(raw)
    return seconds + scaled("moments", n * p, SLAB**2), moments.block_moments(rng.random((33, p), np.float32), 0, None)


def screen_slab(cell, seed, gives_rule, is_only):
    seconds, (n, p) = reading(cell.raw)
    saliency = Saliency(rng.standard_normal((p, 1 - is_only), np.float32), rng.random(p))
    result = random_cca.Screened(saliency, 8, np.ones((4, p)) if gives_rule else 0.0)
    return seconds + scaled("screen", n * p, SLAB**2), result


def kept(piece, keep):
    seconds, shape = reading(piece)
    return seconds, token(np.prod(shape))


def sums(cell, rule, sample):
    seconds, (n, p) = reading(cell.raw)
    return seconds + scaled("sums", n * p * p, SLAB * FINALISTS**2), token(p * p)


def gram_tile(bases, *sides):
    seconds, shapes = zip(*(reading(side[0]) for side in sides), strict=True)
    (n, a), (_, b) = shapes[0], shapes[-1]
    work = scaled("diagonal" if len(shapes) == 1 else "off diagonal", n * a * b, SLAB * FINALISTS**2)
    return len(bases) * (sum(seconds) + work), token(a * b)


def summarise(solve, some_blocks, *inputs):
    widths = list(map(len, some_blocks))
    result = rng.random(sum(widths)), np.ones((len(widths), 1))
    return sum(scaled("solve", b**3, FINALISTS**3) for b in widths), result


def combined(a, b):
    """Allow for one of the two sums to cross the network."""
    return a[0].item() * 8 / BYTES_PER_SECOND + scaled("join", 2 * a[0].item(), FINALISTS**2), a


def work(stand_in, *arguments, times=1):
    seconds, result = stand_in(*arguments)
    time.sleep(times * seconds)
    slept.append(times * seconds)
    return result


def replace_arithmetic():
    fold_run, add = executor._fold_run, executor.add
    leaves = {table._moments: column_moments, random_cca._screen_slab: screen_slab, finalists._sums: sums}

    def emulated_run(function, combine, run):
        """One unit of a batch stands for all, or this process would be the bottleneck."""
        if function not in leaves:
            return fold_run(function, combine, run)
        return work(leaves[function], *run[0], times=len(run))

    executor._fold_run = emulated_run
    executor.add = lambda a, b: work(combined, a, b) if np.ndim(a[0]) == 2 else add(a, b)
    finalists._join, finalists._conditioned = partial(work, combined), lambda _: rates()[1]
    blocks._kept, slcca._gram_tile, slcca._summarise = (partial(work, f) for f in (kept, gram_tile, summarise))
    LocalExecutor._combine = lambda self, combine, a, b: work(combined, a, b)


async def serve(address, n_workers, memory):
    quiet = {f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")}
    slow = {"distributed.admin.tick.interval": "5s", "distributed.admin.system-monitor.interval": "60s"}
    options = {"nthreads": 1, "memory_limit": memory, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options["connection_limit"] = 16  # or, in one process, the connections between workers exhaust its files
    with dask.config.set({**quiet, **slow, "distributed.worker.profile.enabled": False}):
        workers = [await Worker(address, silence_logs=logging.ERROR, **options) for _ in range(n_workers)]
        await asyncio.gather(*(worker.finished() for worker in workers))


def main(address, n_workers, memory, bytes_per_second):
    global BYTES_PER_SECOND
    BYTES_PER_SECOND = float(bytes_per_second)
    with single_blas_thread():
        print(rates()[0], flush=True)
    replace_arithmetic()
    asyncio.run(serve(address, int(n_workers), memory))


if __name__ == "__main__":
    from benchmarks import emulation  # under its own name, where the client can ask for `slept`

    emulation.main(*sys.argv[1:])
