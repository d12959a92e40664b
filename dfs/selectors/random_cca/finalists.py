"""Order the columns that passed screening: kernel rounds on a sample of rows, then linear steps on all rows."""

import operator
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from dfs.engine.executor import Executor, Handle, add
from dfs.numerics.geometry import Shape, spans
from dfs.selectors.random_cca import kernel, logistic, models, stepwise
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Kernel, Saliency, Sample
from dfs.selectors.random_cca.models import Counts
from dfs.selectors.random_cca.rounds import Elimination
from dfs.selectors.random_cca.stepwise import STEPS, Merits, Steps
from dfs.selectors.random_cca.sums import Finalists

_KERNELS = (Kernel(sharpness=0.5, ridge=kernel.RIDGE, share=1), Kernel(sharpness=5, ridge=kernel.RIDGE, share=2))
_SLIGHT = 0.1  # a reliance that would change too little to be worth a fit
_MOST_BANDS = 4  # of rows, on which the leaders' nonlinear gains are measured
_SPARED_ABOVE = 2 * models.LEADERS  # among more columns than this, a kernel does not see one column's curve


class Survey(NamedTuple):
    """What is known of the finalists before the rounds."""

    n_rows: int  # of the sample
    counts: Counts
    curved: np.ndarray  # the columns that the rounds spare
    n_behind: np.ndarray  # the rows that each column rests on
    sparse: models.Sparse
    dense_evidence: float = 0


def order_finalists(
    executor: Executor,
    plan: planning.Plan,
    finalists: Handle,
    shape: Shape,
    features: np.ndarray,
    carried: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the columns of the held `Finalists` of a table of that ``shape``, best first.

    ``features`` numbers the feature that each belongs to. A feature's columns are ranked side by side.
    """
    tasks = [(_survey, finalists, shape), (_dense_evidence, finalists, shape)]
    survey, dense_evidence = executor.map("survey the sample", operator.call, tasks)
    survey, rounds = survey._replace(dense_evidence=dense_evidence), Elimination(carried)
    _refine(executor.map, finalists, survey, rounds, rng, plan.refining)
    return next(executor.map("order the leaders", _finish, [(finalists, survey, rounds, rng, plan.closing, features)]))


def _counts(finalists: Finalists, shape: Shape) -> Counts:
    return Counts(shape[0], len(finalists.Z) * max(1, shape[0] / planning.SAMPLE_ROWS), shape[1])


def _survey(finalists: Finalists, shape: Shape) -> Survey:
    Z, rows, counts = finalists.Z, finalists.rows, _counts(finalists, shape)
    some = slice(None, None, len(spans(len(Z))))
    curved = kernel.curved_columns(Z[some], rows.take(some), counts.columns)[: models.LEADERS]
    n_behind = models.rows_behind(Z, rows.w, counts.rows)
    sparse = models.fit_sparse(finalists, models.support(n_behind, counts.rows, 0), counts)
    return Survey(len(Z), counts, curved, n_behind, sparse)


def _dense_evidence(finalists: Finalists, shape: Shape) -> float:
    return models.dense_evidence(finalists, _counts(finalists, shape))


def _refine(
    run: Callable[..., Iterator[Any]],
    finalists: Handle,
    survey: Survey,
    rounds: Elimination,
    rng: np.random.Generator,
    steps: list[planning.Refining],
) -> None:
    """Eliminate finalists, round by round. ``run`` is an executor's `map`, or acts as one."""
    width = planning.refining_width(survey.n_rows)
    for count, keeps, most_rows, height in steps:
        drawn = np.sort(rng.permutation(survey.n_rows)[:most_rows])
        bands = planning.deal(rng, len(drawn), height)
        shares = [(band, part) for band in bands for part in planning.deal(rng, count, planning.TILE_COLUMNS)]
        tasks = [
            (finalists, drawn[band], rounds.alive[part], planning.deal(rng, len(part), width)) for band, part in shares
        ]
        results = list(run(f"refine {count} columns", _band, tasks))
        linear, rest = np.zeros((count, results[0].linear.shape[1])), np.zeros(count)
        for (_, part), (loadings, remainder) in zip(shares, results, strict=True):
            linear[part] += loadings
            rest[part] += remainder
        spared = survey.curved if keeps > _SPARED_ABOVE else survey.curved[:0]
        rounds.cut(Saliency(linear, rest).pooled(len(bands)), keeps, spared)


def _band(finalists: Finalists, rows: np.ndarray, columns: np.ndarray, tiles: list[np.ndarray]) -> Saliency:
    Z = finalists.Z
    band = Z[rows].take(columns, axis=1) if 8 * len(columns) > Z.shape[1] else Z[np.ix_(rows, columns)]
    return kernel.band_saliency(band, finalists.rows.take(rows), _KERNELS, tiles)


def _finish(
    finalists: Finalists,
    survey: Survey,
    rounds: Elimination,
    rng: np.random.Generator,
    steps: list[planning.Refining],
    features: np.ndarray,
) -> np.ndarray:
    rounds, rng = deepcopy((rounds, rng))  # a task that is run again must find its arguments as they were
    _refine(lambda _, function, tasks: starmap(function, tasks), finalists, survey, rounds, rng, steps)
    drawn = rng.permutation(survey.n_rows)[: _MOST_BANDS * planning.TILE_ROWS]
    bands = np.array_split(drawn, -(-len(drawn) // planning.TILE_ROWS))
    return _linear_steps(finalists, np.concatenate(rounds.dropped), bands, survey, features)


def _linear_steps(
    finalists: Finalists, by_kernels: np.ndarray, bands: list[np.ndarray], survey: Survey, features: np.ndarray
) -> np.ndarray:
    counts, sparse = survey.counts, survey.sparse
    noise, reliance, certainty = verdict = models.weigh(finalists, sparse, survey.dense_evidence, counts)
    support, prior = models.support(survey.n_behind, counts.rows, reliance), models.prior(by_kernels)
    weight = np.sqrt(prior) ** (reliance / (1 + noise))
    merits = Merits(weight, _nonlinear_gains(finalists, by_kernels, sparse.leaders, bands), features)
    steps = Steps(models.step_ridges(noise, counts), merits.times(support), n_revised=2 * sparse.size)
    smoothing = models.smoothing_for(verdict, counts, support * prior**certainty)
    cross = models.smoothed(finalists, counts, smoothing) if reliance > _SLIGHT else finalists.cross
    order = stepwise.stepwise_order(finalists.gram, cross, steps)

    kurtoses = counts.rows / survey.n_behind[order[:STEPS]]
    if share := logistic.share_of_gains(finalists.rows.Q, kurtoses, counts.distinct_rows):
        # A few rows can add little to a logistic gain, so the least support is caution enough.
        steps = steps._replace(merits=merits.times(models.support(survey.n_behind, counts.rows, 0)))
        is_leading = np.isin(features[order], features[np.union1d(order[:STEPS], by_kernels[:STEPS])])
        first = logistic.reordered(finalists._replace(cross=cross), order[is_leading], steps, smoothing, share)
        order = np.concatenate([first, order[~is_leading]])
    return stepwise.exact_first(order, finalists.gram, finalists.cross, finalists.target_gram)


def _nonlinear_gains(
    finalists: Finalists, by_kernels: np.ndarray, rivals: np.ndarray, bands: list[np.ndarray]
) -> np.ndarray:
    """Return each column's part of what the kernels' leaders surely explain beyond their ``rivals``."""
    leaders, judged, rows = by_kernels[: models.LEADERS], by_kernels[: 2 * models.LEADERS], finalists.rows
    total = kernel.nonlinear_gain(Sample(finalists.Z, rows), bands, leaders, rivals)
    if not total:
        return np.zeros(len(by_kernels))
    # Saliency tells the leaders that matter from those that do not, but misses those that stand in for each other.
    summed = reduce(add, (_band(finalists, band, judged, [np.arange(len(judged))]) for band in bands))
    saliency, parts = np.maximum(summed.pooled(len(bands)), 0), models.prior(by_kernels)
    parts /= parts[leaders].sum()
    parts[judged] += saliency / max(saliency.sum(), 1e-30)
    return total * parts / rows.Q.shape[1]  # one column gains at most one target's share
