"""Select features at a false discovery rate: search among candidates on the client, and scan the table for more."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Source
from dfs.data.targets import numbered
from dfs.engine.cost import Stage, Workers, table_pass
from dfs.engine.executor import Executor
from dfs.errors import DfsError
from dfs.numerics.geometry import best_first
from dfs.selectors.discovery.comparisons import FEWEST_UNITS, Comparison
from dfs.selectors.discovery.kernel import MOST_TERMS, Candidates, Claim, Hypotheses, Trial, best_claims, new_trials
from dfs.selectors.discovery.sample import (
    FDR,
    SUMMARY,
    Columns,
    Sample,
    comparisons_in,
    hypotheses_of,
    two_level_columns,
    without_repeats,
)
from dfs.selectors.discovery.scan import scan
from dfs.selectors.discovery.tails import q_values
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

_NEWCOMERS = 128  # columns, from the ranking and then from each scan
_MOST_HELD = 2**26  # values of the candidates' terms, beyond which those outside the model make room
_COPIES = 3  # of the candidates, while some of them leave and newcomers join
_HELD_BACK = 0.4  # of a discovery: a margin for the first few, where one error is the whole rate
_FEW_GROUPS = 20
_MOST_SCANS = 5
_N_PROBES = 48
_NEAR_MISS = 4.0  # in squared score: a scan's scores are rough
_LEAST_PROGRESS = 0.01  # of the residual's variance


class Discoveries(NamedTuple):
    """A ranking with the discoveries at its front, and every column's q-value given the others."""

    ranking: FullRanking
    q_given_others: np.ndarray


class _Progress(NamedTuple):
    """How far a comparison's trials have come. Unlike them, it holds no candidates."""

    unexplained: np.ndarray  # of each response
    features: list[set[int]]  # in each response's model
    columns: np.ndarray  # in any model

    @classmethod
    def of(cls, trials: list[Trial]) -> "_Progress":
        return cls(
            np.array([trial.model.unexplained for trial in trials]),
            [set(trial.features[trial.model.terms].tolist()) for trial in trials],
            np.unique(np.concatenate([trial.candidates.columns[trial.model.terms] for trial in trials])),
        )

    def is_beyond(self, earlier: "_Progress") -> bool:
        """Return whether another scan could find other columns: the residuals have changed, or many have entered."""
        has_changed = bool((self.unexplained < (1 - _LEAST_PROGRESS) * earlier.unexplained).any())
        return has_changed or len(self.columns) - len(earlier.columns) >= _NEWCOMERS // 16


def stages(rate: float | None, source: Source, workers: Workers) -> list[Stage]:
    """Check the rate, and return the usual cost of discoveries. Many of them take up to `_MOST_SCANS` times as much."""
    if rate is None:
        return []
    if not isinstance(rate, Real) or not 0 < rate < 1:
        raise DfsError(f"fdr is {rate!r}; it must be a share above 0 and below 1, such as 0.1 for 10%.")
    one = table_pass("discoveries: scan", source, workers)
    return [replace(one, name="discoveries: fetch (at most)", passes=2), one]


def require_room(executor: Executor, data: Dataset, rate: float | None, n_leading: int | None) -> None:
    """Refuse, before the ranking starts, discoveries or a summary whose first columns the client could not hold."""
    if rate is not None:
        FDR.require(executor, data, min(_NEWCOMERS, data.source.shape[1]))
    if n_leading is not None:
        SUMMARY.require(executor, data, min(n_leading, data.source.shape[1]))


def nothing_found(rate: float | None, groups: np.ndarray | None) -> str:
    """Return the message for an empty selection, with its likely cause."""
    message = f"No feature can be claimed at a false discovery rate of {rate}"
    if groups is None or (n_groups := numbered(groups).max() + 1) >= _FEW_GROUPS:
        return f"{message}: none adds more than chance would."
    return (
        f"{message} from only {n_groups} groups, each of which counts once. If they are batches, and not subjects, "
        "give them as covariates instead."
    )


def discoveries_first(standing: Standing, job: Job, ranking: Ranking, rate: float) -> Discoveries:
    """Test the job's features, and move those that can be claimed to the front of its ranking."""
    order, q = best_first(ranking.scores), np.full(job.n_features, np.nan)
    if order.size:
        tested = _with_codes(job, standing, job.columns[order])
        q = _q_given_others(replace(job, columns=np.sort(tested)), tested, rate)
    is_unclaimed = q[job.features(job.columns[order])] > rate
    order = order[np.argsort(is_unclaimed, kind="stable")]
    full = full_ranking(standing, job, Ranking(scores_from_order(order)))
    size = full.count_features(len(standing.having(Status.INCLUDED))) + int((q <= rate).sum())
    if standing.head is not None:  # a group's columns share its q-value
        by_head = np.full(len(q), np.nan)
        np.fmin.at(by_head, standing.head, q)
        q = by_head[standing.head]
    return Discoveries(full._replace(own_size=size), q)


def _with_codes(job: Job, standing: Standing, ranked: np.ndarray) -> np.ndarray:
    """Put the codes of a category of two levels in the place of its encoding: they never saw the target.

    So their test needs no margin. A category with gaps has a third level, and stays encoded.
    """
    categories, features = two_level_columns(job, standing), job.features(ranked)
    is_coded = np.isin(features, categories[job.table.missing[categories] < FEWEST_MISSING])
    columns = np.where(is_coded, features, ranked)
    return columns[np.sort(np.unique(columns, return_index=True)[1])] if is_coded.any() else ranked


def _q_given_others(job: Job, ranked: np.ndarray, rate: float) -> np.ndarray:
    """Return the q-value of each of the user's columns: 1 if the search passed it over, and NaN if it is not ranked.

    ``ranked`` are the job's columns, best first. The search starts among the first of them.
    """
    sample, hypotheses = Sample.of(job, even_share=0.5), hypotheses_of(job, rate)
    sample, leaders = without_repeats(job, sample, sample.fetch(job, ranked[:_NEWCOMERS], FDR))
    if not (comparisons := comparisons_in(job, sample)):
        groups = job.data.groups
        what, count = ("rows", len(sample.rows)) if groups is None else ("groups", numbered(groups).max() + 1)
        raise DfsError(
            f"fdr needs at least {FEWEST_UNITS + 1} independent {what}, but there are {count:,}. Covariates and "
            "included features each take some more, and must not determine the target. Rank without fdr."
        )
    claims = [claim for each in comparisons for claim in _claims(_trials(job, sample, each, hypotheses, leaders))]
    p_values = best_claims(claims)
    q = np.full(job.n_features, np.nan)
    q[job.features(job.columns)] = 1
    q[list(p_values)] = q_values(np.array(list(p_values.values())), hypotheses.n_features, _HELD_BACK)
    return q


def _claims(trials: list[Trial]) -> list[Claim]:
    if any(trial.is_full for trial in trials):
        warnings.warn(
            f"The search for discoveries stopped at its limit of a fifth of the rows or groups, or {MOST_TERMS} terms. "
            "More features may add something, and some of those selected may only go with them.",
            stacklevel=2,
        )
    return [claim for trial in trials for claim in trial.claims()]


def _trials(job: Job, sample: Sample, comparison: Comparison, hypotheses: Hypotheses, leaders: Columns) -> list[Trial]:
    """Search among the leaders, and again with the best columns of each scan, until those no longer help."""
    candidates, is_new = Candidates.of(*leaders, comparison), ~np.isin(job.columns, leaders.indices)
    trials = [trial.searched() for trial in new_trials(candidates, comparison, hypotheses)]
    for _ in range(_MOST_SCANS):
        newcomers, earlier = _promising(job, sample, trials, is_new), _Progress.of(trials)
        if not newcomers.size:
            break
        is_new[newcomers], held = False, _COPIES * candidates.vectors.nbytes
        if candidates.vectors.size > _MOST_HELD:
            candidates = candidates.take(np.isin(candidates.columns, earlier.columns))
        candidates = Candidates.joined(
            candidates, Candidates.of(*sample.fetch(job, job.columns[newcomers], FDR, held), comparison)
        )
        trials = [trial.searched() for trial in new_trials(candidates, comparison, hypotheses, earlier.features)]
        if not _Progress.of(trials).is_beyond(earlier):
            break
    return trials


def _promising(job: Job, sample: Sample, trials: list[Trial], is_new: np.ndarray) -> np.ndarray:
    """Scan the table, and return the places in ``job.columns`` of the best new ones, if any could enter a model."""
    unfinished, places, comparison = [t for t in trials if t.is_open], np.flatnonzero(is_new), trials[0].comparison
    if not (unfinished and places.size):
        return places[:0]
    residuals = comparison.units.of_rows.T @ np.column_stack([trial.residual() for trial in unfinished])
    scores = scan(job.executor, sample.table, job.columns, residuals, _probes(job, sample, comparison))[places]
    if scores.max() < min(trial.next_bar for trial in unfinished) - _NEAR_MISS:
        return places[:0]
    return places[best_first(scores)[:_NEWCOMERS]]


def _probes(job: Job, sample: Sample, comparison: Comparison) -> np.ndarray:
    """Return noise in the directions that are compared, unless those are simply all rows."""
    is_plain = comparison.n_free == len(comparison.given) - 1 == len(sample.rows) - 1 and job.data.weights is None
    if is_plain:
        return np.empty((len(comparison.given), 0))
    noise = np.random.default_rng(job.seed).standard_normal((len(comparison.given), _N_PROBES))
    return comparison.units.of_rows.T @ comparison.without_given(noise)
