"""The searches of mRMR and CFS. They see the table only through one row of associations at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import best_first

# Given a column, return its association with every column. The second argument tells how likely each column is to
# be asked for next: higher is likelier, and -inf is never.
Associations = Callable[[int, np.ndarray], np.ndarray]

_PATIENCE = 5  # expansions without a gain, and also the length of the open list
_LEAST_GAIN = 1e-5


def mrmr_order(
    relevance: np.ndarray,
    redundancy: Associations,
    n_picks: int,
    quotient: bool,
    floor: float,
    given: Sequence[int] = (),
) -> np.ndarray:
    """Return all columns: ``n_picks`` by eq. 2.30 of the thesis, then the rest by the criterion of the last pick.

    The ``given`` columns are the first picks. A pair's redundancy counts as at least ``floor``, which keeps the
    quotient finite.
    """
    picks: list[int] = []
    criterion, total = relevance.copy(), np.zeros(len(relevance))
    while len(picks) < max(n_picks - 1, len(given)):
        picks.append(given[len(picks)] if len(picks) < len(given) else int(criterion.argmax()))
        total += np.maximum(redundancy(picks[-1], criterion), floor)
        mean = total / len(picks)
        criterion = relevance / mean if quotient else relevance - mean
        criterion[picks] = -np.inf
    return _followed_by_rest(picks, criterion)


def _followed_by_rest(leaders: list[int], scores: np.ndarray) -> np.ndarray:
    order = best_first(scores)
    return np.concatenate([np.array(leaders, np.int64), order[~np.isin(order, leaders)]])


class _Subset(NamedTuple):
    """Columns with weights w, and the sums from which the merit of any one more follows."""

    members: list[int]
    numerator: float  # sum of w[i] * relevance[i]
    variance: float  # sum of w[i] * w[j] * association[i, j]
    overlap: np.ndarray  # (p,) sum of w[i] * association[i]
    closest: np.ndarray  # (p,) largest association with a member


class _Step(NamedTuple):
    """A subset and one more column, whose associations are not needed until it is expanded."""

    merit: float
    parent: _Subset
    column: int


def _best_first(
    relevance: np.ndarray, weights: np.ndarray, associations: Associations, given: Sequence[int]
) -> tuple[_Subset, float]:
    """Search forward for the subset of the highest merit (eq. 2.25), step for step as WEKA's BestFirst does."""
    subset = _Subset([], 0.0, 0.0, np.zeros(len(weights)), np.zeros(len(weights)))
    best = _Step(0.0, subset, 0)  # if no column is relevant, the first stands in

    def sums(parent: _Subset, j: int | slice) -> tuple[np.ndarray, np.ndarray]:
        w = weights[j]
        return parent.numerator + w * relevance[j], parent.variance + w * (w + 2 * parent.overlap[j])

    def take(step: _Step, promise: np.ndarray) -> _Subset:
        _, parent, j = step
        row = associations(j, promise)
        numerator, variance = map(float, sums(parent, j))
        overlap, closest = parent.overlap + weights[j] * row, np.maximum(parent.closest, row)
        return _Subset([*parent.members, j], numerator, variance, overlap, closest)

    for j in given:
        numerator, variance = sums(subset, j)
        best = _Step(float(numerator / np.sqrt(variance)), subset, j)
        subset = take(best, relevance)
    stale = 0
    waiting: list[_Step] = []
    while True:
        numerators, variances = sums(subset, slice(None))
        merits = numerators / np.sqrt(variances)
        merits[subset.members] = -np.inf
        stale += 1
        # Columns are tried in order, and each must beat the best so far by the margin.
        for j in np.flatnonzero((merits == np.maximum.accumulate(merits)) & (merits > best.merit)).tolist():
            if merits[j] - best.merit > _LEAST_GAIN:
                best, stale = _Step(merits[j], subset, j), 0
        waiting += [_Step(merits[j], subset, j) for j in largest(merits, _PATIENCE).tolist()]
        waiting = sorted(waiting, key=lambda step: -step.merit)[:_PATIENCE]
        if stale == _PATIENCE or not waiting:
            return take(best, merits), float(best.merit)
        subset = take(waiting.pop(0), merits)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the ``count`` largest values above -inf, largest first and ties in order."""
    least = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    leaders = np.flatnonzero((values >= least) & (values > -np.inf))
    return leaders[np.argsort(-values[leaders], kind="stable")[:count]]


def cfs_order(
    relevance: np.ndarray,
    weights: np.ndarray,
    associations: Associations,
    locally_predictive: bool,
    given: Sequence[int] = (),
) -> tuple[np.ndarray, int, float]:
    """Return all columns, CFS's subset first and the rest by relevance, then the subset's size and the best merit.

    The search starts from the ``given`` columns. With ``locally_predictive``, columns join after it, most relevant
    first, unless a member is more closely associated with them than the target is.
    """
    subset, merit = _best_first(relevance, weights, associations, given)
    members = subset.members
    eligible = np.where(subset.closest <= relevance, relevance, -np.inf)
    eligible[members] = -np.inf
    while locally_predictive and eligible.max() > -np.inf:
        members.append(int(eligible.argmax()))
        eligible[associations(members[-1], eligible) > relevance] = -np.inf
        eligible[members[-1]] = -np.inf
    return _followed_by_rest(members, relevance), len(members), merit
