"""Many Dask workers in one process, whose tasks sleep for as long as their arithmetic and reading would take.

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
from dfs.engine import blocks, executor, statistics, table
from dfs.engine.cluster.submission import Opaque
from dfs.engine.local import LocalExecutor
from dfs.engine.machine import single_blas_thread
from dfs.numerics import moments
from dfs.numerics.geometry import SLAB, STRIP
from dfs.selectors.bases import Bases
from dfs.selectors.random_cca import screening, sums
from dfs.selectors.random_cca.kernel import Rows
from dfs.selectors.random_cca.plan import FINALISTS
from dfs.selectors.random_cca.rounds import Cell, Known
from dfs.selectors.slcca import kernel as cca
from dfs.selectors.slcca import run as slcca

slept = []  # seconds
finished = {}  # statistics of noise, by their size
rng = np.random.default_rng(0)
BYTES_PER_SECOND = 0.0
measure_slab = statistics.measure_slab  # the real one


def count_strips(index):
    return index[-1] // STRIP - index[0] // STRIP + 1 if isinstance(index, range) else len(np.unique(index // STRIP))


def reading(piece):
    """Return the seconds that a piece takes to arrive, from storage or from other workers, and its shape."""
    if isinstance(piece.arguments[0], Piece):  # standardised
        return reading(piece.arguments[0])
    is_stored = piece.read is assemble
    indices = piece.arguments[3:5] if is_stored else piece.arguments[-2:]
    read = [STRIP * count_strips(index) if is_stored else len(index) for index in indices]
    return 4 * read[0] * read[1] / BYTES_PER_SECOND, tuple(map(len, indices))


def token(n_values):
    """Stand for a matrix that would be too large to keep 200 of."""
    return (np.array([[n_values]]),)


def noise(n_rows, n_columns):
    return Piece(np.copy, (rng.standard_normal((n_rows, n_columns), np.float32),))


def slab(n_columns):
    values = (raw := noise(SLAB, n_columns)).load()
    rows = Rows(values[:, :1] + values[:, 1:2], values[:, :0], np.ones(SLAB, np.float32))
    return Cell(raw, np.zeros(n_columns), np.ones(n_columns), False, Known(rows, values[:, :0]))


@cache
def measured_noise(n_rows, n_columns, n_contrasts):
    contrasts = np.c_[np.ones(n_rows) / n_rows**0.5, rng.standard_normal((n_rows, n_contrasts))][:, :n_contrasts]
    given = statistics.RowVectors(None, None, contrasts if n_contrasts else None)
    return partial(measure_slab, noise(n_rows, n_columns), 0, given, None)


@cache
def rates():
    """Return the real functions' seconds for one slab of rows, and real results for the later stages to work on."""
    wide, narrow, model = slab(SLAB), slab(FINALISTS), cca.Model(SLAB, None)
    bases = Bases(None, np.empty((SLAB, 0)), wide.known.rows.Q.astype(np.float64))
    scaling = moments.Scaling(narrow.mean, narrow.spread, None, False)
    standardised = Piece(table._scaled, (narrow.raw, scaling, np.float64))
    summed, factors = sums._sums(narrow, None, np.arange(SLAB)), narrow.raw.load()
    tile = slcca._gram_tile([bases], [standardised])
    solve = partial(slcca._solve_from_gram, [np.arange(FINALISTS)], [tile], [range(FINALISTS)], 0, model)
    is_unscreened = np.arange(SLAB) < STRIP
    judged = screening._judge_slab(wide, is_unscreened, (0,))
    calls = {
        "moments": measured_noise(SLAB, SLAB, 0),
        "moments and trends": measured_noise(SLAB, SLAB, 4),
        "project": lambda: table._times(narrow.raw, scaling, np.ones((FINALISTS, 1))),
        "judge": lambda: screening._judge_slab(wide, is_unscreened, (0,)),
        "clip": lambda: screening._factors(narrow),
        "pair": lambda: screening._pair_scores(factors, factors, factors[:, 0], False),
        "sums": lambda: sums._sums(narrow, judged.rule._make(v[:FINALISTS] for v in judged.rule), np.arange(0)),
        "join": lambda: summed.gram + summed.gram,
        "diagonal": lambda: slcca._gram_tile([bases], [standardised]),
        "off diagonal": lambda: slcca._gram_tile([bases], [standardised], [standardised]),
        "solve": lambda: list(solve()),
    }
    other = slab(FINALISTS)
    twice = sums._join(summed, sums._sums(other._replace(known=narrow.known), None, np.arange(SLAB)))
    finalists = sums._conditioned(twice, narrow.known.take(np.tile(np.arange(SLAB), 2)), judged.unscreened)
    return {name: best_time(call, 3) for name, call in calls.items()}, finalists, judged


def scaled(name, size, timed_size):
    return rates()[0][name] * size / timed_size


@cache
def template(n_columns, n_contrasts):
    return measured_noise(33, n_columns, n_contrasts)()


def measured(raw, first_row, given, reference):
    seconds, (n, p) = reading(raw)
    found, trends = template(p, 0 if given.contrasts is None else given.contrasts.shape[1])
    own = 0.5 + rng.random(p)  # so that no column copies another, and the best are spread over the table
    found = found._replace(probed=found.probed * own, pattern=found.pattern + rng.integers(2**40, size=p))
    trends = trends and trends._make(v * own.reshape(-1, *[1] * (v.ndim - 1)) for v in trends)
    seconds += reading(reference)[0] if reference else 0
    return seconds + scaled("moments and trends" if trends else "moments", n * p, SLAB**2), statistics.Measured(
        found, trends
    )


def measured_whole(finish, raw, first_row, given, reference):
    seconds, (n, p) = reading(raw)
    if (key := (p, 0 if given.contrasts is None else given.contrasts.shape[1])) not in finished:
        finished[key] = finish(template(*key))
    found, own = finished[key], rng.random(p)
    found = found._replace(mean=own, spread=1 + own, missing=found.missing.copy())  # or pickling would send them once
    found = found._replace(signature=found.signature + own, evidence=found.evidence + own)
    return seconds + scaled("moments and trends" if len(found.evidence) else "moments", n * p, SLAB**2), found


def projected(raw, scaling, W):
    seconds, (n, p) = reading(raw)
    return seconds + scaled("project", n * p, SLAB * FINALISTS), np.zeros((n, W.shape[1]))


def kept(piece, keep):
    seconds, shape = reading(piece)
    return seconds, token(np.prod(shape))


def judged(cell, is_unscreened, seed):
    seconds, (n, p) = reading(cell.raw)
    real = rates()[2]
    rule = real.rule._make(vector[:p] for vector in real.rule)
    return seconds + scaled("judge", n * p, SLAB**2), real._replace(saliency=rng.random(p), rule=rule)


def factors(cell):
    seconds, (n, p) = reading(cell.raw)
    return seconds + scaled("clip", n * p, SLAB * FINALISTS), (n, p)


def paired(a, b, target, is_same):
    seconds = scaled("pair", a[0] * a[1] * b[1] / (1 + is_same), SLAB * FINALISTS**2)
    return seconds, screening.Paired(rng.random(a[1]), rng.random(b[1]))


def summed(cell, rule, sample):
    seconds, (n, p) = reading(cell.raw)
    found = sums.Sums(token(p * p)[0], None, None, None)
    if p < FINALISTS:  # the client itself works on the sums of the pilot columns, which share one factor
        found = sums.Sums(np.tril(np.eye(p, dtype=np.float32) + 0.1), np.full((p, 2), [0, 0.1]), np.eye(2), None)
    return seconds + scaled("sums", n * p * p, SLAB * FINALISTS**2), found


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
    n_values = a[0].item() if a[0].size == 1 else a[0].size
    return n_values * 8 / BYTES_PER_SECOND + scaled("join", 2 * n_values, FINALISTS**2), a


def work(stand_in, *arguments, times=1):
    seconds, result = stand_in(*arguments)
    time.sleep(times * seconds)
    slept.append(times * seconds)
    return result


def replace_arithmetic():
    fold_run, add = executor._fold_run, executor.add
    leaves = {
        statistics.measure_slab: measured,
        statistics.measure_whole: measured_whole,
        table._times: projected,
        screening._judge_slab: judged,
        screening._pair_scores: paired,
        sums._sums: summed,
    }

    def emulated_run(function, combine, run):
        """One unit of a batch stands for all, or this process would be the bottleneck."""
        if function not in leaves:
            return fold_run(function, combine, run)
        first, *others = run
        return work(leaves[function], *first, times=1 + len(others))

    executor._fold_run = emulated_run
    executor.add = lambda a, b: work(combined, a, b) if type(a) is tuple else add(a, b)
    sums._join, sums._conditioned = partial(work, combined), lambda *_: rates()[1]
    screening._factors = partial(work, factors)
    # Each real worker fetches its few megabytes of shared vectors once. Here one process would copy them 200 times.
    Opaque.open = lambda self: self.value[:1].copy() if isinstance(self.value, np.ndarray) else self.value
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
