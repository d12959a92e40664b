"""Order the columns that passed screening: kernel rounds on a sample of rows, then linear steps on all rows."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import starmap
from typing import Any

import numpy as np

from dfs.engine.executor import Executor, Handle
from dfs.selectors.random_cca import kernel, stepwise
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Kernel, Saliency
from dfs.selectors.random_cca.rounds import Elimination
from dfs.selectors.random_cca.sums import Finalists

_KERNELS = (Kernel(sharpness=0.5, ridge=0.3, share=1), Kernel(sharpness=5, ridge=0.3, share=2))
_RIDGE_ROWS = 40  # the linear steps' ridge, in rows' worth of evidence
_PRIOR_PLACES, _PRIOR_POWER = 5, 0.7  # the kernel ranking's prior halves over this many places
_SMOOTHING_COLUMNS, _SMOOTHING_RIDGE = 400, 0.3
_AMPLE_ROWS = 2000  # beyond this, the linear gains are sure enough to need neither prior nor smoothing
_LEADERS, _BONUS = 12, 0.03


def order_finalists(
    executor: Executor,
    plan: planning.Plan,
    finalists: Handle,
    n_rows: int,
    carried: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the columns of the held `Finalists` of a table of ``n_rows``, best first."""
    share = min(1.0, planning.SAMPLE_ROWS / n_rows)
    n_sampled = int(next(executor.map("count rows", _count_rows, [(finalists,)])))

    rounds = Elimination(carried)
    _refine(executor.map, finalists, n_sampled, rounds, rng, plan.refining)
    return next(executor.map("order the leaders", _finish, [(finalists, rounds, rng, plan.closing, n_sampled / share)]))


def _count_rows(finalists: Finalists) -> np.ndarray:
    return np.array(len(finalists.Z))


def _refine(
    run: Callable[..., Iterator[Any]],
    finalists: Handle,
    n_rows: int,
    rounds: Elimination,
    rng: np.random.Generator,
    steps: list[planning.Refining],
) -> None:
    """Eliminate finalists, round by round. ``run`` is an executor's `map`, or acts as one."""
    width = planning.refining_width(n_rows)
    for count, keeps, most_rows in steps:
        drawn = np.sort(rng.permutation(n_rows)[:most_rows])
        bands = planning.deal(rng, len(drawn), planning.TILE_ROWS)
        shares = [(band, part) for band in bands for part in planning.deal(rng, count, planning.TILE_COLUMNS)]
        tasks = [
            (finalists, drawn[band], rounds.alive[part], planning.deal(rng, len(part), width)) for band, part in shares
        ]
        results = list(run(f"refine {count} columns", _band, tasks))
        linear, rest = np.zeros((count, results[0].linear.shape[1])), np.zeros(count)
        for (_, part), (loadings, remainder) in zip(shares, results, strict=True):
            linear[part] += loadings
            rest[part] += remainder
        rounds.cut(Saliency(linear, rest).pooled(len(bands)), keeps)


def _band(finalists: Finalists, rows: np.ndarray, columns: np.ndarray, tiles: list[np.ndarray]) -> Saliency:
    Z = finalists.Z
    band = Z[rows].take(columns, axis=1) if 8 * len(columns) > Z.shape[1] else Z[np.ix_(rows, columns)]
    return kernel.band_saliency(band, finalists.rows.take(rows), _KERNELS, tiles)


def _finish(
    finalists: Finalists, rounds: Elimination, rng: np.random.Generator, steps: list[planning.Refining], n_rows: float
) -> np.ndarray:
    rounds, rng = deepcopy((rounds, rng))  # a task that is run again must find its arguments as they were
    _refine(lambda _, function, tasks: starmap(function, tasks), finalists, len(finalists.Z), rounds, rng, steps)
    tile = rng.permutation(len(finalists.Z))[: planning.TILE_ROWS]
    return _linear_steps(finalists, np.concatenate(rounds.dropped), tile, n_rows)


def _linear_steps(finalists: Finalists, order: np.ndarray, tile: np.ndarray, n_rows: float) -> np.ndarray:
    Z, rows, gram, cross, target_gram = finalists
    shrinkage = 1 / (1 + (n_rows / _AMPLE_ROWS) ** 2)
    prior = _PRIOR_PLACES / (_PRIOR_PLACES + np.argsort(order))
    best = order[:_SMOOTHING_COLUMNS]
    smoothed = stepwise.smoothed_cross(gram, cross, best, max(_SMOOTHING_RIDGE * len(best) / n_rows, 1e-3))
    nonlinearity = kernel.nonlinearity(Z[np.ix_(tile, order[:_LEADERS])], rows.take(tile))
    bonus = _BONUS * nonlinearity * prior / rows.Q.shape[1]  # one column gains at most one target's share
    ridge, weight = max(min(_RIDGE_ROWS, len(order)) / n_rows, 1e-4), prior ** (_PRIOR_POWER * shrinkage)
    order = stepwise.stepwise_order(gram, shrinkage * smoothed + (1 - shrinkage) * cross, ridge, weight, bonus)
    return stepwise.exact_first(order, gram, cross, target_gram)
