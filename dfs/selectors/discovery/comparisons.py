"""Which rows are compared with which.

Independent rows make one comparison. Repeated measures make two, each of whose units the test can take as it would
take rows: the groups' means, and the rows' distances from those means. A time series makes only the second, with
periods as its groups.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

FEWEST_UNITS = 6  # degrees of freedom; fewer could show nothing
_LEAST_SHARE = 0.2  # of the false discovery rate, for each of two comparisons
_PERIODS_PER_ROW = 4  # of a period: a time series has this many times more periods than each has rows
_PERIOD_OVERLAP = 1.25  # neighbouring periods are not quite independent, even without their means
_ROUNDING = 1e-5  # a float32 vector that is left with less of its length is taken for 0


class Units(NamedTuple):
    """A linear map from the table's rows to weighted units."""

    of_rows: LinearOperator
    n_dimensions: int
    root: np.ndarray  # the square roots of the units' weights
    sizes: np.ndarray  # of each unit's group
    groups: np.ndarray | None = None  # if units share them
    inflation: float = 1.0  # of a score's variance


class Response(NamedTuple):
    """One class or target, in the units of a comparison."""

    values: np.ndarray  # what the given columns leave of it, with a length of 1
    explained: np.ndarray  # and the rest of it, on the same scale
    share: float  # of the false discovery rate


class Comparison(NamedTuple):
    """Units, with what is adjusted for and what is explained."""

    units: Units
    given: np.ndarray  # an orthonormal basis of the constant and of all that is adjusted for
    responses: list[Response]

    @property
    def n_free(self) -> int:
        return self.units.n_dimensions - self.given.shape[1]

    def without_given(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self.given @ (self.given.T @ vectors)

    def adjusted(self, columns: np.ndarray) -> np.ndarray:
        """Return columns of the table as vectors of length 1, or as 0 where this comparison leaves nothing of them."""
        vectors = self.without_given(self.units.of_rows @ columns)
        return vectors / _lengths(vectors, columns)


def comparisons(targets: np.ndarray, given: np.ndarray, all_units: list[Units]) -> list[Comparison]:
    """Return the comparisons in which the standardised targets vary."""
    found, variances = [], []
    for units in all_units:
        spanning = np.column_stack([np.ones(len(targets)), given])
        vectors = units.of_rows @ spanning
        basis, singular, _ = np.linalg.svd(vectors / _lengths(vectors, spanning), full_matrices=False)
        basis = basis[:, singular > _ROUNDING]
        whole = units.of_rows @ targets
        explained = basis @ (basis.T @ whole)
        lengths = _lengths(whole - explained, targets)
        varying = np.flatnonzero(np.isfinite(lengths))
        if varying.size and units.n_dimensions - basis.shape[1] >= FEWEST_UNITS:
            left, explained = (whole - explained) / lengths, explained / lengths
            responses = [Response(left[:, j].copy(), explained[:, j].copy(), 1 / len(varying)) for j in varying]
            found.append(Comparison(units, basis, responses))
            variances.append(np.square(lengths[varying]).sum() / len(whole))
    if len(found) < 2:
        return found
    between = float(np.clip(variances[0] / sum(variances), _LEAST_SHARE, 1 - _LEAST_SHARE))
    return [
        each._replace(responses=[response._replace(share=response.share * share) for response in each.responses])
        for each, share in zip(found, (between, 1 - between), strict=True)
    ]


def units_in_time(weights: np.ndarray, order: np.ndarray) -> list[Units]:
    """Return the rows' distances from their periods' means. The means are not compared: any two trends correlate."""
    n_periods = min(int(np.sqrt(_PERIODS_PER_ROW * len(order))), len(order) // 2)
    periods = np.argsort(np.argsort(order, kind="stable")) * n_periods // len(order)
    return [within._replace(inflation=_PERIOD_OVERLAP) for within in units_of(weights, periods)[1:]]


def units_of(weights: np.ndarray, groups: np.ndarray | None) -> list[Units]:
    """Return the rows themselves, or else the groups' means and the distances from them. Groups count from 0."""
    weights = weights / weights.mean()
    n_rows, root = len(weights), np.sqrt(weights)
    weighted = aslinearoperator(sparse.diags_array(root).tocsr())
    if groups is None or (sizes := np.bincount(groups)).max() == 1:
        return [Units(weighted, n_rows, root, np.ones(n_rows))]
    members = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), groups)))
    totals = members.T @ weights
    means = sparse.diags_array(1 / totals) @ members.T @ sparse.diags_array(weights)
    group_root = np.sqrt(totals / sizes)  # a group is one observation, however many rows it has
    between = aslinearoperator(sparse.diags_array(group_root) @ means)
    within = weighted - weighted @ aslinearoperator(members) @ aslinearoperator(means)
    return [
        Units(between, len(sizes), group_root, sizes),
        Units(within, n_rows - len(sizes), root, sizes[groups], groups),
    ]


def _lengths(vectors: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Return each vector's length, or infinity if it is only the rounding of its original."""
    lengths = np.linalg.norm(vectors, axis=0)
    least = _ROUNDING * np.linalg.norm(originals, axis=0) * np.sqrt(len(vectors) / len(originals))
    return np.where(lengths > least, lengths, np.inf)
