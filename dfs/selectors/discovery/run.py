"""Select features at a false discovery rate: search among candidates on the client, and scan the table for more."""

import logging
import warnings
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from dfs.data.source import Source
from dfs.data.targets import numbered
from dfs.engine.cost import Stage, Workers, table_pass
from dfs.engine.table import Table
from dfs.errors import DfsError
from dfs.numerics.clipping import clipped_scores
from dfs.numerics.geometry import best_first
from dfs.numerics.moments import Scaling
from dfs.numerics.sampling import sample_rows
from dfs.selectors.discovery.comparisons import FEWEST_UNITS, Comparison, comparisons, units_in_time, units_of
from dfs.selectors.discovery.kernel import LINEAR, Candidates, Hypotheses, Trial, best_claims, new_trials, terms_of
from dfs.selectors.discovery.scan import scan
from dfs.selectors.discovery.tails import q_values
from dfs.selectors.features.kernel import LEAST_EVIDENCE
from dfs.selectors.job import (
    FEWEST_MISSING,
    FullRanking,
    Job,
    Ranking,
    Standing,
    Status,
    full_ranking,
    scores_from_order,
)

logger = logging.getLogger(__name__)

MOST_ROWS = 100_000  # of the columns that the client holds whole
_NEWCOMERS = 128  # columns, from the ranking and then from each scan
_MOST_HELD = 2**26  # values of the candidates' terms, beyond which those outside the model make room
_HELD_BACK = 0.4  # of a discovery: a margin for the first few, where one error is the whole rate
_FEW_GROUPS = 20
_MOST_SCANS = 5
_N_PROBES = 48
_NEAR_MISS = 4.0  # in squared score: a scan's scores are rough
_LEAST_PROGRESS = 0.01  # of the residual's variance


class Sample(NamedTuple):
    """The rows of which the client holds whole columns: all, or of a taller table some that favour rare classes."""

    rows: np.ndarray
    table: Table
    weights: np.ndarray

    @classmethod
    def of(cls, job: Job, even_share: float) -> "Sample":
        table, weights = job.table, job.data.weights
        rows = sample_rows(job.data.target.strata(), MOST_ROWS, np.random.default_rng(job.seed), even_share)
        if len(rows) < table.shape[0]:
            table = table.over(table.source.view(rows))
        return cls(rows, table, np.ones(len(rows)) if weights is None else weights[rows])


class _Fetched(NamedTuple):
    """Some of the job's columns, standardised, in the sample's rows."""

    values: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, job: Job, sample: Sample, columns: np.ndarray) -> "_Fetched":
        columns = np.sort(columns)
        return cls(sample.table.fetch(job.executor, columns), columns)


def stages(rate: float | None, source: Source, workers: Workers) -> list[Stage]:
    """Check the rate, and return the usual cost of discoveries. Many of them take up to `_MOST_SCANS` times as much."""
    if rate is None:
        return []
    if not isinstance(rate, Real) or not 0 < rate < 1:
        raise DfsError(f"fdr is {rate!r}; it must be a share above 0 and below 1, such as 0.1 for 10%.")
    one = table_pass("discoveries: scan", source, workers)
    return [replace(one, name="discoveries: fetch (at most)", passes=2), one]


def nothing_found(rate: float | None, groups: np.ndarray | None) -> str:
    message = f"No feature can be claimed at a false discovery rate of {rate}"
    if groups is None or (n_groups := numbered(groups).max() + 1) >= _FEW_GROUPS:
        return f"{message}: none adds more than chance would."
    return (
        f"{message} from only {n_groups} groups, each of which counts once. If they are batches, and not subjects, "
        "give them as covariates instead."
    )


def discoveries_first(standing: Standing, job: Job, ranking: Ranking, rate: float) -> tuple[FullRanking, np.ndarray]:
    """Return the ranking with the discoveries moved to its front, and every column's q-value given the others."""
    order, q = best_first(ranking.scores), np.full(job.n_features, np.nan)
    if order.size:
        q = _q_given_others(job, job.columns[order], rate)
    order = order[np.argsort(q[job.features(job.columns[order])] > rate, kind="stable")]
    full = full_ranking(standing, job, Ranking(scores_from_order(order)))
    size = full.count_features(len(standing.having(Status.INCLUDED))) + int((q <= rate).sum())
    if standing.head is not None:
        by_head = np.full(len(q), np.nan)
        np.fmin.at(by_head, standing.head, q)
        q = by_head[standing.head]
    return full._replace(own_size=size), q


def _q_given_others(job: Job, leaders: np.ndarray, rate: float) -> np.ndarray:
    """Return the q-value of each of the user's columns: 1 if the search passed it over, and NaN if it is not ranked.

    ``leaders`` are the job's columns, best first. The search starts among the first of them.
    """
    sample, hypotheses = Sample.of(job, even_share=0.5), _hypotheses(job, rate)
    sample, first = _without_repeats(job, sample, _Fetched.of(job, sample, leaders[:_NEWCOMERS]))
    trials = [trial for each in _comparisons(job, sample) for trial in _trials(job, sample, each, hypotheses, first)]
    if not trials:
        groups = job.data.groups
        what, count = ("rows", len(sample.rows)) if groups is None else ("groups", numbered(groups).max() + 1)
        raise DfsError(
            f"fdr needs at least {FEWEST_UNITS + 1} independent {what}, but there are {count:,}. Covariates and "
            "included features each take some more, and must not determine the target. Rank without fdr."
        )
    if any(trial.is_full for trial in trials):
        message = "The search for discoveries stopped at its limit of a fifth of the rows or groups, or 400 terms."
        warnings.warn(
            f"{message} More features may add something, and some of those selected may only go with them.",
            stacklevel=2,
        )
    p_values = best_claims(trials)
    q = np.full(job.n_features, np.nan)
    q[job.features(job.columns)] = 1
    q[list(p_values)] = q_values(np.array(list(p_values.values())), hypotheses.n_features, _HELD_BACK)
    return q


def _without_repeats(job: Job, sample: Sample, leaders: _Fetched) -> tuple[Sample, _Fetched]:
    """Leave out rows that copy others, as after oversampling. Only a likeness in the leaders starts that search."""
    own = leaders.values[:, leaders.columns < job.n_features]
    outlines = (own @ np.random.default_rng(0).standard_normal((own.shape[1], 4))).round(2)
    if len(np.unique(outlines, axis=0)) == len(outlines):
        return sample, leaders
    from dfs.scoring.repeats import repeated_rows

    source = sample.table.source.view(columns=range(job.n_features))
    data = replace(job.data.take(sample.rows), source=source)
    kept = np.flatnonzero(~repeated_rows(job.executor, data, np.arange(len(sample.rows))))
    if len(kept) == len(sample.rows):
        return sample, leaders
    logger.info(f"{len(sample.rows) - len(kept):,} rows are copies of others, and add no evidence for fdr.")
    table = sample.table.over(sample.table.source.view(kept))
    return Sample(sample.rows[kept], table, sample.weights[kept]), leaders._replace(values=leaders.values[kept])


def grouped_p_values(job: Job, sample: Sample, Z: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the p-values of some sorted columns, each alone, where rows share groups. ``Z`` is their sample."""
    hypotheses, p_values = _hypotheses(job, rate=1), np.ones(len(columns))
    for comparison in _comparisons(job, sample) if columns.size else ():
        candidates = Candidates.of(Z, columns, comparison)
        candidates = candidates.take(candidates.kinds == LINEAR)
        for trial in new_trials(candidates, comparison, hypotheses):
            found = [trial.p_value(term) for term in range(len(candidates.columns))]
            np.minimum.at(p_values, np.searchsorted(columns, candidates.columns), found)
    return p_values


def _hypotheses(job: Job, rate: float) -> Hypotheses:
    feature_of = job.features(np.arange(job.table.shape[1]))
    n_columns = np.bincount(feature_of[job.columns], minlength=job.n_features)
    # An indicator of gaps is made only where it looks telling, so it is a chance even where there is none.
    n_chances = np.maximum(n_columns, 1 + (job.table.missing[: job.n_features] >= FEWEST_MISSING))
    saw_target = np.zeros(len(feature_of), bool) if job.evidence is None else job.evidence >= LEAST_EVIDENCE
    return Hypotheses(rate, int(np.count_nonzero(n_columns)), feature_of, n_chances[feature_of], saw_target)


def _comparisons(job: Job, sample: Sample) -> list[Comparison]:
    target, groups, order = job.data.target, job.data.groups, job.data.order
    targets = target.matrix()[sample.rows]
    if target.classes is not None and target.n_columns == 2:
        targets = targets[:, :1]
    given = job.given()[sample.rows]
    if given.size:
        given = np.hstack([given, *terms_of(Scaling.of(given).apply(given))])
    if groups is None and order is not None:
        units = units_in_time(sample.weights, order[sample.rows])
    else:
        units = units_of(sample.weights, None if groups is None else numbered(groups[sample.rows]))
    return comparisons(clipped_scores(targets, sample.weights).astype(np.float64), given, units)


def _trials(job: Job, sample: Sample, comparison: Comparison, hypotheses: Hypotheses, leaders: _Fetched) -> list[Trial]:
    """Search among the leaders, and again with the best columns of each scan, until those no longer help."""

    def searched(candidates: Candidates, earlier: list[Trial]) -> list[Trial]:
        return [trial.searched() for trial in new_trials(candidates, comparison, hypotheses, earlier)]

    candidates, is_new = Candidates.of(*leaders, comparison), ~np.isin(job.columns, leaders.columns)
    trials, probes = searched(candidates, []), _probes(job, sample, comparison)
    for _ in range(_MOST_SCANS):
        if not is_new.any() or not (unfinished := [trial for trial in trials if trial.is_open]):
            break
        residuals = comparison.units.of_rows.T @ np.column_stack([trial.residual() for trial in unfinished])
        scores = scan(job.executor, sample.table, job.columns, residuals, probes)[is_new]
        if scores.max() < min(trial.rules.bars[len(trial.model.terms)] for trial in unfinished) - _NEAR_MISS:
            break
        if candidates.vectors.size > _MOST_HELD:
            candidates = candidates.take(np.isin(candidates.columns, _kept_columns(trials)))
        places = np.flatnonzero(is_new)[best_first(scores)[:_NEWCOMERS]]
        is_new[places] = False
        newcomers = Candidates.of(*_Fetched.of(job, sample, job.columns[places]), comparison)
        candidates = Candidates.joined(candidates, newcomers)
        earlier, trials = trials, searched(candidates, trials)
        if not _has_progressed(earlier, trials):
            break
    return trials


def _kept_columns(trials: list[Trial]) -> np.ndarray:
    return np.unique(np.concatenate([trial.candidates.columns[trial.model.terms] for trial in trials]))


def _has_progressed(earlier: list[Trial], later: list[Trial]) -> bool:
    """Return whether another scan could find other columns: the residuals have changed, or many newcomers entered."""
    before, after = (np.array([trial.model.unexplained for trial in trials]) for trials in (earlier, later))
    n_entered = len(_kept_columns(later)) - len(_kept_columns(earlier))
    return bool((after < (1 - _LEAST_PROGRESS) * before).any()) or n_entered >= _NEWCOMERS // 16


def _probes(job: Job, sample: Sample, comparison: Comparison) -> np.ndarray:
    """Return noise in the directions that are compared, unless those are simply all rows."""
    is_plain = comparison.n_free == len(comparison.given) - 1 == len(sample.rows) - 1 and job.data.weights is None
    if is_plain:
        return np.empty((len(comparison.given), 0))
    noise = np.random.default_rng(job.seed).standard_normal((len(comparison.given), _N_PROBES))
    return comparison.units.of_rows.T @ comparison.without_given(noise)
