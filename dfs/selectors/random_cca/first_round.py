"""The first round: one thin product of every column with a few contrasts, taken in the statistics' own read."""

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Source
from dfs.engine.blocks import copy_columns
from dfs.engine.executor import Executor
from dfs.engine.placement import place
from dfs.engine.table import Table, measure, project
from dfs.numerics import blas
from dfs.numerics.clipping import LIMIT, Clipping
from dfs.numerics.moments import Scaling
from dfs.numerics.relevance import target_basis
from dfs.numerics.trends import Contrasts
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Rows
from dfs.selectors.random_cca.rounds import Known, known_rows
from dfs.selectors.random_cca.sums import Sums, sum_products

_ABOVE_CHANCE = 2  # a factor's variance, over the most that independent columns would show
_MOST_FACTORS = 64


def measure_for_screening(executor: Executor, data: Dataset, included: np.ndarray, excluded: np.ndarray) -> Table:
    """Return the table with its statistics and, if it is wide enough to be screened, its `Table.evidence`."""
    source, names = place(executor, data.source), data.schema.names
    is_free = np.ones(source.shape[1], bool)
    is_free[included] = is_free[excluded] = False
    contrasts = None
    if is_free.sum() > planning.FINALISTS:
        forced = np.empty((source.shape[0], 0))
        if included.size:
            table = measure(executor, source.view(columns=included), data.weights, _names(data, included))
            forced = table.fetch(executor, np.arange(len(included)))
        contrasts = contrasts_for(executor, data, source, np.flatnonzero(is_free), known_rows(data, forced))
    return measure(executor, source, data.weights, names, contrasts=contrasts)


def _names(data: Dataset, columns: np.ndarray) -> np.ndarray | None:
    return None if data.schema.names is None else data.schema.names[columns]


def contrasts_for(executor: Executor, data: Dataset, source: Source, columns: np.ndarray, known: Known) -> Contrasts:
    """Return the vectors by which the first round judges these ``columns`` of a placed source."""
    (Q, F, w), root = known.rows, np.sqrt(known.rows.w.astype(np.float64))[:, None]
    weights, n_rows = np.square(root[:, 0]), len(w)
    given = np.hstack([root / np.linalg.norm(root), _basis(np.hstack([known.covariates, F]), weights)])
    targets = _basis(Q, weights, given)
    parts = [targets]
    if (pilot := planning.pilot_columns(columns)).size and targets.size:
        scaled = [(each * n_rows**0.5 / root).astype(np.float32) for each in (targets, given[:, 1:])]
        fitted = _common_part(executor, data, source, pilot, Known(Rows(scaled[0], F[:, :0], w), scaled[1]))
        common = _basis(fitted, weights, given)  # fitted again on all rows, as a sample of sorted rows is off in scale
        parts.append(targets - common @ (common.T @ targets))
    if data.target.classes is None:  # a class's size says no more than the class
        sizes = np.linalg.norm(targets / root, axis=1, keepdims=True)
        parts.append(_basis(sizes, weights, np.hstack([given, targets])))
    judged = np.hstack(parts) * root
    judged /= np.maximum(np.linalg.norm(judged, axis=0), 1e-30) / n_rows**0.5
    n_targets = targets.shape[1]
    return Contrasts(np.hstack([given * root, judged]), given.shape[1], n_targets, n_targets if pilot.size else 0)


def _basis(values: np.ndarray, weights: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
    return target_basis(values.astype(np.float64), weights, given) if values.size else values


def _common_part(executor: Executor, data: Dataset, source: Source, pilot: np.ndarray, known: Known) -> np.ndarray:
    """Return the part of the targets that the table's common factors explain, as the pilot columns show them.

    A factor such as speaker or batch makes every column correlate with the targets, and so hides those that matter.
    """
    n_rows = source.shape[0]
    rows = planning.pilot_rows(n_rows)
    is_whole = len(rows) == n_rows
    sample = copy_columns(executor, source if is_whole else source.view(rows=rows), pilot, 1)
    table = measure(executor, sample, None if data.weights is None else data.weights[rows], _names(data, pilot))
    reach = LIMIT * table.spread
    rule = Clipping(table.mean - reach, table.mean + reach, table.mean, table.scale)
    sums = executor.get(sum_products(executor, table, known.take(rows), rule, np.arange(0)))
    W = _weights_on_factors(sums, 1 + known.covariates.shape[1], len(rows))
    columns = sample if is_whole else source.view(columns=pilot)
    return project(executor, columns, Scaling(table.mean, table.scale, LIMIT), W)


def _weights_on_factors(sums: Sums, n_given: int, n_rows: int) -> np.ndarray:
    """Return the columns' weights in a fit of the targets to their common factors, given the first few vectors."""
    gram, cross, inner = (each / sums.inner[0, 0] for each in (blas.symmetric(sums.gram), sums.cross, sums.inner))
    on_given, on_targets = np.split(cross, [n_given], axis=1)
    slopes = on_given @ np.linalg.pinv(inner[:n_given, :n_given], rtol=1e-6, hermitian=True)
    variances, axes = _leading_axes(gram - slopes @ on_given.T)
    is_factor = variances > _ABOVE_CHANCE * (1 + (len(gram) / n_rows) ** 0.5) ** 2
    axes, on_targets = axes[:, is_factor], on_targets - slopes @ inner[:n_given, n_given:]
    return axes @ (axes.T @ on_targets / variances[is_factor, None])


def _leading_axes(S: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues and their vectors by subspace iteration, in a fifth of the time that all take."""
    basis = np.random.default_rng(0).standard_normal((len(S), _MOST_FACTORS))
    for _ in range(2):
        basis = np.linalg.qr(S @ (S @ basis))[0]
    variances, axes = np.linalg.eigh(basis.T @ S @ basis)
    return variances, basis @ axes
