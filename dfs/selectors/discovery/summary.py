"""What each feature of a ranking does: its own evidence and direction, what it adds, and what could stand in for it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.data.dataset import RowData
from dfs.data.targets import Task, numbered
from dfs.engine.executor import Executor
from dfs.engine.table import Table, cross_products, measure
from dfs.numerics.geometry import batches
from dfs.selectors.bases import Bases
from dfs.selectors.discovery.alone import f_freedom, f_values, f_vectors, grouped_p_values
from dfs.selectors.discovery.effects import Words, gains, target_axes
from dfs.selectors.discovery.kernel import STAND_IN
from dfs.selectors.discovery.sample import GROUPED_SUMMARY, SUMMARY, Columns, Sample, two_level_columns
from dfs.selectors.discovery.tails import q_values
from dfs.selectors.job import Job, Standing, Status

_MOST_PRODUCTS = 2**23  # that the client holds at once


class Details(NamedTuple):
    """For each of the user's columns. The columns of a group all have the group's."""

    adds: np.ndarray
    direction: np.ndarray
    p_value: np.ndarray
    q_value: np.ndarray
    stand_ins: dict[int, np.ndarray]  # of the leading features, closest first


class _Pairs(NamedTuple):
    """Near copies, by their places among the leaders and among all columns."""

    leader: np.ndarray
    other: np.ndarray
    closeness: np.ndarray


class _Layout(NamedTuple):
    """Which of the job's columns the summary looks at."""

    owner: np.ndarray  # for each column, the user's column that heads its feature
    tested: np.ndarray  # those that are ranked, and the copies
    leaders: np.ndarray  # those of the leading features


def describe_features(job: Job, standing: Standing, leading: np.ndarray, task: Task) -> Details:
    """Return the details of all features. ``leading`` are the user's columns that rank first, best first."""
    head = np.arange(job.n_features) if standing.head is None else standing.head
    owner = head[job.features(np.arange(job.table.shape[1]))]
    leading = leading[head[leading] == leading]  # one column for each feature
    leaders = job.with_included[np.isin(owner[job.with_included], leading)]
    layout = _Layout(owner, np.sort(np.concatenate([job.columns, standing.having(Status.COPY)])), leaders)
    sample, bases, words = _sample(job), Bases.of(job.data, job.given()), Words.of(job, task)
    Z = sample.fetch(job, leaders, GROUPED_SUMMARY if _are_dependent(job.data) else SUMMARY).values
    cross, pairs = _read(job, sample, bases, layout.tested, Z)

    p_values, direction = np.full(len(owner), np.nan), np.full(len(owner), "", object)
    if bases.targets.size:
        p_values[layout.tested] = special.fdtrc(*f_freedom(bases), f_values(job, bases, layout.tested, cross))
        direction[layout.tested] = _directions(job, bases, words, cross)
    best = _best_columns(layout, p_values)
    if _are_dependent(job.data):
        is_tested, p_values = np.isin(leaders, layout.tested), np.full(len(owner), np.nan)
        p_values[leaders[is_tested]] = grouped_p_values(job, sample, Columns(Z[:, is_tested], leaders[is_tested]))
    details = _of_features(job, layout, best, p_values, direction)
    if bases.targets.size and (two_levels := two_level_columns(job, standing)).size:
        details.direction[two_levels] = _level_directions(job, bases, words, two_levels)

    places = [np.flatnonzero(owner[leaders] == feature) for feature in leading]
    for feature, gain in zip(leading, gains(job, sample, Z, places), strict=True):
        details.adds[feature] = gain.share
        if gain.curve is not None and feature in leaders:
            details.direction[feature] = words.curved(gain.curve)
    features, others = _near_copies(layout, best, pairs)
    stand_ins = {j: others[features == head[j]] for j in np.flatnonzero(np.isin(head, features)).tolist()}
    return Details(details.adds[head], details.direction[head], details.p_value[head], details.q_value[head], stand_ins)


def _directions(job: Job, bases: Bases, words: Words, cross: np.ndarray) -> np.ndarray:
    """Return the directions of columns, from their products with `f_vectors`."""
    axes = target_axes(bases.targets, job.data.target.matrix(), job.data.weights)
    return words.linear(cross[:, bases.given.shape[1] :] @ axes)


def _level_directions(job: Job, bases: Bases, words: Words, columns: np.ndarray) -> list[str]:
    """Return what goes with the second level of each category, as in "treated: lower risk"."""
    directions = _directions(job, bases, words, cross_products(job.executor, job.table, columns, f_vectors(bases)))
    seconds = [job.data.schema.levels[j][1] for j in columns.tolist()]
    return [direction and f"{level}: {direction}" for level, direction in zip(seconds, directions, strict=True)]


def _best_columns(layout: _Layout, p_values: np.ndarray) -> np.ndarray:
    """Return the column that speaks for each feature: of several, the one with the least p-value."""
    ordered = layout.tested[np.lexsort((p_values[layout.tested], layout.owner[layout.tested]))]
    return ordered[np.diff(layout.owner[ordered], prepend=-1) > 0]


def _of_features(job: Job, layout: _Layout, best: np.ndarray, p_values: np.ndarray, directions: np.ndarray) -> Details:
    """Return what the features' best columns say of them, each alone."""
    adds, p_value, q_value = np.full((3, job.n_features), np.nan)
    direction = np.full(job.n_features, "", object)
    p_value[layout.owner[best]], direction[layout.owner[best]] = p_values[best], directions[best]
    p_value[job.with_gaps] = np.minimum(2 * p_value[job.with_gaps], 1)  # the better of two tests
    is_known = ~np.isnan(p_value)
    q_value[is_known] = q_values(p_value[is_known], len(best))
    for column in best[best >= job.n_features]:  # made for gaps, or to sum up levels or columns, which have no one sign
        is_gap = job.evidence is not None and np.isnan(job.evidence[column])
        direction[layout.owner[column]] = f"missing: {directions[column]}" if is_gap else ""
    return Details(adds, direction, p_value, q_value, {})


def _near_copies(layout: _Layout, best: np.ndarray, pairs: _Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return leading features, and beside each one a stand-in, closest first."""
    first, second = layout.leaders[pairs.leader], layout.tested[pairs.other]
    silent = layout.tested[~np.isin(layout.tested, best)]  # another column speaks for their features
    counts = ~np.isin(first, silent) & ~np.isin(second, silent) & (layout.owner[first] != layout.owner[second])
    order = np.flatnonzero(counts)[np.argsort(-pairs.closeness[counts].round(6), kind="stable")]
    return layout.owner[first[order]], layout.owner[second[order]]


def _are_dependent(rows: RowData) -> bool:
    return rows.order is not None if rows.groups is None else numbered(rows.groups).max() + 1 < len(rows.groups)


def _sample(job: Job) -> Sample:
    sample = Sample.of(job, even_share=0)
    if sample.table is job.table:
        return sample
    # Correlations need the scale that a column has in these very rows.
    return sample._replace(table=measure(job.executor, sample.table.source, sample.weights))


def _read(job: Job, sample: Sample, bases: Bases, columns: np.ndarray, Z: np.ndarray) -> tuple[np.ndarray, _Pairs]:
    """Return the columns' products with the bases, and their near copies among ``Z``: in one pass, if rows allow."""
    vectors = f_vectors(bases)
    leaders = Z * (sample.weights / sample.weights.sum())[:, None]
    if sample.table is job.table:
        return _products(job.executor, job.table, columns, vectors, leaders)
    own, _ = _products(job.executor, job.table, columns, vectors, vectors[:, :0])
    return own, _products(job.executor, sample.table, columns, leaders[:, :0], leaders)[1]


def _products(
    executor: Executor, table: Table, columns: np.ndarray, vectors: np.ndarray, leaders: np.ndarray
) -> tuple[np.ndarray, _Pairs]:
    """Return the columns' products with ``vectors``, and the pairs whose products with ``leaders`` show near copies."""
    both, width = np.hstack([vectors, leaders]), vectors.shape[1]
    products, pairs = np.empty((len(columns), width)), [_Pairs(*np.empty((3, 0), np.intp))]
    for places in batches(np.arange(len(columns)), _MOST_PRODUCTS // max(1, both.shape[1])):
        cross = cross_products(executor, table, columns[places], both)
        products[places], closeness = cross[:, :width], np.abs(cross[:, width:])
        other, leader = np.nonzero(closeness >= STAND_IN)
        pairs.append(_Pairs(leader, places[other], closeness[other, leader]))
    return products, _Pairs(*map(np.concatenate, zip(*pairs, strict=True)))
