"""What each feature of a ranking does: its own evidence and direction, what it adds, and what could stand in for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.data.dataset import RowData
from dfs.data.targets import Task, numbered
from dfs.engine.executor import Executor
from dfs.engine.table import Table, cross_products, measure
from dfs.numerics.geometry import batches
from dfs.numerics.relevance import target_basis
from dfs.selectors.bases import Bases
from dfs.selectors.discovery.alone import f_freedom, f_values, f_vectors
from dfs.selectors.discovery.kernel import CURVED, STAND_IN, terms_of
from dfs.selectors.discovery.run import Sample, grouped_p_values
from dfs.selectors.discovery.tails import q_values
from dfs.selectors.job import Job, Standing, Status

_MOST_PRODUCTS = 2**23  # that the client holds at once
_CURVE_LEVEL = 1e-3  # the p-value below which a square counts in what a feature adds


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


def describe_features(job: Job, standing: Standing, leading: np.ndarray, task: Task) -> Details:
    """Return the details of all features. ``leading`` are the user's columns that rank first, best first."""
    head = np.arange(job.n_features) if standing.head is None else standing.head
    owner, leading = head[job.features(np.arange(job.table.shape[1]))], leading[head[leading] == leading]
    columns = np.union1d(job.columns, standing.having(Status.COPY))
    leaders = job.with_included[np.isin(owner[job.with_included], leading)]
    sample, bases, words = _sample(job), _bases(job), _Words.of(job, task)
    Z = sample.table.fetch(job.executor, leaders) if leaders.size else np.empty((len(sample.rows), 0))
    cross, pairs = _read(job, sample, bases, columns, Z)

    p_values = np.full(job.table.shape[1], np.nan)
    if bases.targets.size:
        p_values[columns] = special.fdtrc(*f_freedom(bases), f_values(job, bases, columns, cross))
    best = _best_columns(columns, owner, p_values)
    if _are_dependent(job.data):
        is_ranked, p_values = np.isin(leaders, columns), np.full_like(p_values, np.nan)
        p_values[leaders[is_ranked]] = grouped_p_values(job, sample, Z[:, is_ranked], leaders[is_ranked])
    p_value, q_value, adds = np.full((3, job.n_features), np.nan)
    p_value[owner[best]] = p_values[best]
    p_value[job.with_gaps] = np.minimum(2 * p_value[job.with_gaps], 1)  # the better of two tests
    q_value[~np.isnan(p_value)] = q_values(p_value[~np.isnan(p_value)], len(best))

    direction = np.full(job.n_features, "", object)
    if bases.targets.size:
        correlations = cross[np.searchsorted(columns, best), bases.given.shape[1] :] @ _target_axes(job, bases)
        direction[owner[best]] = words.linear(correlations)
    for column in best[best >= job.n_features]:  # made for gaps, or to sum up levels or columns, which have no one sign
        is_gap = job.evidence is not None and np.isnan(job.evidence[column])
        direction[owner[column]] = f"missing: {direction[owner[column]]}" if is_gap else ""
    steps = _steps(job, sample, Z, [np.flatnonzero(owner[leaders] == feature) for feature in leading])
    for feature, step in zip(leading, steps, strict=True):
        adds[feature] = step.gain
        if step.curve is not None and feature in leaders:
            direction[feature] = words.curved(step.curve)

    # Of a feature's several columns, only its best one speaks for it.
    first, second = leaders[pairs.leader], columns[pairs.other]
    counts = ~np.isin(first, np.setdiff1d(columns, best)) & np.isin(second, best) & (owner[first] != owner[second])
    order = np.flatnonzero(counts)[np.argsort(-pairs.closeness[counts].round(6), kind="stable")]
    features, others = owner[first[order]], owner[second[order]]
    stand_ins = {j: others[features == head[j]] for j in np.flatnonzero(np.isin(head, features)).tolist()}
    return Details(adds[head], direction[head], p_value[head], q_value[head], stand_ins)


def _bases(job: Job) -> Bases:
    """Return the bases of the F test, which has no targets if the included features determine them."""
    weights = job.data.weights
    given = target_basis(job.given(), weights)
    targets = target_basis(job.data.target.matrix(), weights, given)
    return Bases(None if weights is None else np.sqrt(weights), given, targets)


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
    both, width = np.hstack([vectors, leaders]), vectors.shape[1]
    products, pairs = np.empty((len(columns), width)), [_Pairs(*np.empty((3, 0), np.intp))]
    for places in batches(np.arange(len(columns)), _MOST_PRODUCTS // max(1, both.shape[1])):
        cross = cross_products(executor, table, columns[places], both)
        products[places], closeness = cross[:, :width], np.abs(cross[:, width:])
        other, leader = np.nonzero(closeness >= STAND_IN)
        pairs.append(_Pairs(leader, places[other], closeness[other, leader]))
    return products, _Pairs(*map(np.concatenate, zip(*pairs, strict=True)))


def _best_columns(columns: np.ndarray, owner: np.ndarray, p_values: np.ndarray) -> np.ndarray:
    """Return each feature's column with the least p-value."""
    ordered = columns[np.lexsort((p_values[columns], owner[columns]))]
    return ordered[np.diff(owner[ordered], prepend=-1) > 0]


def _target_axes(job: Job, bases: Bases) -> np.ndarray:
    """Return each class or target, as what is given leaves it, in the targets' basis and with a length of 1."""
    targets = job.data.target.matrix()
    axes = bases.targets.T @ (targets if bases.root is None else targets * bases.root[:, None])
    lengths = np.linalg.norm(axes, axis=0)
    return axes / np.where(lengths > 1e-7 * targets.std(axis=0), lengths, np.inf)


class _Step(NamedTuple):
    """What a feature adds to those before it."""

    gain: float
    curve: np.ndarray | None  # its square's correlations with the targets, if alone that says more than its values


def _steps(job: Job, sample: Sample, Z: np.ndarray, features: list[np.ndarray]) -> list[_Step]:
    """Fit the targets by the covariates, and then by each feature in turn, given as its places in ``Z``."""
    weights, targets = sample.weights, job.data.target.matrix()[sample.rows]
    given = target_basis(replace(job, included=job.included[:0]).given()[sample.rows], weights)
    squares = [terms_of(Z[:, places])[CURVED] for places in batches(np.arange(Z.shape[1]), 16)]
    terms = np.hstack([Z, *squares])
    terms -= np.average(terms, axis=0, weights=weights)
    terms *= np.sqrt(weights)[:, None]
    terms /= np.maximum(np.linalg.norm(terms, axis=0), 1e-300)
    terms -= given @ (given.T @ terms)
    basis = target_basis(targets, weights)
    axes = basis.T @ (targets * np.sqrt(weights)[:, None])
    axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-300)
    residuals = basis - given @ (given.T @ basis)
    both = np.hstack([terms, residuals])
    alone = gram = both.T @ both
    at_targets, n_free = slice(terms.shape[1], None), len(Z) - given.shape[1] - 1

    def gain(gram: np.ndarray, term: int) -> float:
        return np.square(gram[term, at_targets]).mean() / gram[term, term] if gram[term, term] > 1e-9 else 0.0

    def is_clear(gram: np.ndarray, term: int) -> bool:
        share = gain(gram, term) / max(gram.diagonal()[at_targets].mean(), 1e-9)
        return special.chdtrc(len(axes), share * n_free * len(axes)) < _CURVE_LEVEL

    steps = []
    for places in features:
        total, squares = 0.0, Z.shape[1] + places
        for term in (*places, *squares):
            if (added := gain(gram, term)) and (term in places or is_clear(gram, term)):
                total, gram = total + added, gram - np.outer(gram[term], gram[term] / gram[term, term])
        is_bent = len(places) == 1 and is_clear(alone, squares[0]) and gain(alone, squares[0]) > gain(alone, places[0])
        steps.append(_Step(total, alone[squares[0], at_targets] @ axes if is_bent else None))
    return steps


class _Words(NamedTuple):
    """How to say a direction, for each class or target: the first row for a rise, and the second for a fall."""

    straight: np.ndarray
    bent: np.ndarray

    @classmethod
    def of(cls, job: Job, task: Task) -> "_Words":
        target = job.data.target
        if target.classes is not None:
            starts, ends = ("high", "low", "spread out", "concentrated"), [f" in {name}" for name in target.classes]
        elif task == "survival":
            starts, ends = ("higher risk", "lower risk", "U-shaped risk", "inverted U of risk"), [""]
        else:
            starts = ("positive", "negative", "U-shaped", "inverted U")
            ends = [f" for target {i}" for i in range(target.n_columns)] if target.n_columns > 1 else [""]
        words = np.array([[start + end for end in ends] for start in starts], object)
        if target.classes is not None and target.n_columns == 2:  # low in one class is high in the other
            words[1::2] = words[::2, ::-1]
        return cls(words[:2], words[2:])

    def linear(self, correlations: np.ndarray) -> np.ndarray:
        strongest = np.abs(correlations).argmax(axis=1)
        return self.straight[1 * (correlations[np.arange(len(strongest)), strongest] < 0), strongest]

    def curved(self, correlations: np.ndarray) -> str:
        strongest = np.abs(correlations).argmax()
        return self.bent[int(correlations[strongest] < 0), strongest]
