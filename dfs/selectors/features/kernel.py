"""Sum up a set of columns, or the levels of a category, in a few columns that are fair for the set's size.

A summary is the set's ridge prediction of the targets, made for each fold from the other folds' rows, so that a large
set gains nothing by overfitting. A set that an F test cannot tell from noise gets a summary that never saw the targets:
a cross-fitted prediction of noise would correlate with them, negatively.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.numerics.moments import Scaling

N_FOLDS = 10
MOST_COLUMNS = 8  # in a summary
LEAST_EVIDENCE = np.log(100)  # minus the logarithm of a p-value
_RIDGES = np.geomspace(1e-4, 1e3, 29)  # as multiples of the mean eigenvalue
N_BINS = 12  # of a number that is crossed with a category
_CLIP = 5.0  # standard deviations


class Response(NamedTuple):
    """What summaries predict. Rows of the bases are scaled by ``root``, the square roots of their weights."""

    root: np.ndarray
    given: np.ndarray  # an orthonormal basis of the constant and of all that is adjusted for
    targets: np.ndarray  # and of what they leave of the targets
    folds: np.ndarray

    def centred_in_folds(self) -> np.ndarray:
        """Return the targets without each fold's mean, which the other folds' means would give away."""
        return _without_means(self, self.folds)


class LevelSummary(NamedTuple):
    """A value for each level of a category, and last for a missing one."""

    evidence: float
    values: np.ndarray  # (folds, levels + 1, width)

    def apply(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return self.values[folds % len(self.values), _codes(X[:, 0], self.values.shape[1] - 1)]


class LinearSummary(NamedTuple):
    """Coefficients of standardised columns, or of their absolute values."""

    evidence: float
    values: np.ndarray  # (folds, columns, width)
    scaling: Scaling
    offset: np.ndarray | None  # the means of the absolute values, if those are meant

    def apply(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        Z = self.scaling.apply(X)
        if self.offset is not None:
            Z = np.abs(Z) - self.offset
        summary = np.empty((len(Z), self.values.shape[2]))
        for fold, coefficients in enumerate(self.values):
            rows = folds % len(self.values) == fold
            summary[rows] = Z[rows] @ coefficients
        return summary


class CrossedSummary(NamedTuple):
    """A value for each cell of a feature's levels or bins, by a category's levels."""

    evidence: float
    values: np.ndarray  # (folds, cells + 1, width)
    edges: tuple[np.ndarray, np.ndarray]

    def apply(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return self.values[folds % len(self.values), _cells(X, self.edges)]


Summary = LevelSummary | LinearSummary | CrossedSummary


def _codes(column: np.ndarray, n_levels: int) -> np.ndarray:
    return np.where(np.isnan(column), n_levels, column).astype(np.intp)


def _sums(codes: np.ndarray, n_codes: int, root: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the products of each code's indicator, scaled by ``root``, with the columns of ``values``."""
    return np.column_stack([np.bincount(codes, root * column, n_codes) for column in values.T])


def _without_means(response: Response, codes: np.ndarray) -> np.ndarray:
    """Return the targets less their mean among the rows of each code."""
    root, targets, sizes = response.root, response.targets, np.bincount(codes, np.square(response.root))
    means = _sums(codes, len(sizes), root, targets) / np.maximum(sizes, 1e-300)[:, None]
    return targets - root[:, None] * means[codes]


def summarise_levels(X: np.ndarray, n_levels: int, response: Response) -> list[Summary]:
    """Return the summary of one column of codes. Missing counts as one more level."""
    root, given, targets, folds = response
    codes = _codes(X[:, 0], n_levels)
    sizes = np.bincount(codes, root**2, n_levels + 1)
    present, inverse = sizes > 0, 1 / np.where(sizes > 0, sizes, np.inf)
    sums, overlap = (_sums(codes, len(sizes), root, values) for values in (targets, given))

    # What the levels explain beyond the given columns, by Woodbury's identity.
    spectrum, directions = np.linalg.eigh(np.eye(given.shape[1]) - overlap.T * inverse @ overlap)
    apart = spectrum > 1e-9
    shared = directions[:, apart].T @ (overlap.T * inverse @ sums)
    explained = inverse @ np.square(sums).sum(axis=1) + np.square(shared).sum(axis=1) @ (1 / spectrum[apart])
    found = evidence(explained, int(present.sum() - (~apart).sum()), root**2 * inverse[codes], response)

    if found < LEAST_EVIDENCE or present.sum() <= 2:
        # Levels in order of first appearance: their names cannot matter, and two of them lose nothing.
        first = np.full(n_levels + 1, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        blind = np.random.default_rng(0).random(n_levels + 1)[np.argsort(np.argsort(first))]
        return [LevelSummary(found, blind[None, :, None])]
    ridge = _likeliest_ridge(sizes[present], np.square(sums[present]).sum(axis=1) / sizes[present], targets.shape)
    axes = _leading_axes(sums / np.sqrt(sizes + ridge)[:, None], int(present.sum()) - 1)
    cells, shape = folds * len(sizes) + codes, (N_FOLDS, len(sizes), -1)
    own_sums = _sums(cells, N_FOLDS * len(sizes), root, response.centred_in_folds() @ axes).reshape(shape)
    own_sizes = np.bincount(cells, root**2, N_FOLDS * len(sizes)).reshape(shape)
    values = (own_sums.sum(axis=0) - own_sums) / (sizes[:, None] - own_sizes + ridge)
    return [LevelSummary(found, values.astype(np.float32))]


def summarise_crossing(X: np.ndarray, is_category: bool, least: float, response: Response) -> list[Summary]:
    """Return what the first column says within the levels of the second, if its evidence is at ``least`` that."""
    own, leader = (column[~np.isnan(column)] for column in X.T)
    if not (own.size and leader.size):
        return []
    shares = np.arange(1, N_BINS) / N_BINS
    own_edges = np.arange(own.max()) if is_category else np.unique(np.quantile(own, shares, method="lower"))
    edges = own_edges, np.arange(leader.max())
    within = response._replace(targets=_without_means(response, _bins(X[:, 1], edges[1])))
    if not (energy := np.square(within.targets).sum()):
        return []
    within = within._replace(targets=within.targets * np.sqrt(within.targets.shape[1] / energy))
    n_cells = (len(edges[0]) + 2) * (len(edges[1]) + 2)
    (summary,) = summarise_levels(_cells(X, edges)[:, None], n_cells, within)
    return [CrossedSummary(summary.evidence, summary.values, edges)] if summary.evidence > least else []


def _bins(column: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(column), len(edges) + 1, np.searchsorted(edges, column))


def _cells(X: np.ndarray, edges: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return _bins(X[:, 0], edges[0]) * (len(edges[1]) + 2) + _bins(X[:, 1], edges[1])


def unexplained(X: np.ndarray, response: Response) -> Response:
    """Return the response with what a linear fit on all these columns leaves of its targets."""
    root, given, targets, folds = response
    scores, _, variances = _components(_adjusted(Scaling.of(X)._replace(bound=_CLIP).apply(X), response))
    left = targets - scores @ (scores.T @ targets / (variances + 1)[:, None])
    return Response(root, given[:, :1], left, folds)


def _adjusted(Z: np.ndarray, response: Response) -> np.ndarray:
    Z = Z * response.root[:, None]
    return Z - response.given @ (response.given.T @ Z)


def summarise_columns(X: np.ndarray, response: Response) -> list[Summary]:
    """Return the summary of some columns, and a second one if their distances from the mean tell something too."""
    scaling = Scaling.of(X)._replace(bound=_CLIP)
    Z = scaling.apply(X)
    linear = LinearSummary(*_regress(Z, response), scaling, None)
    offset = np.abs(Z, out=Z).mean(axis=0)
    curved = LinearSummary(*_regress(Z - offset, response), scaling, offset)
    # In a skewed column the distance follows the value, and would only give the same evidence a second chance.
    return [linear, curved] if curved.evidence > max(2 * LEAST_EVIDENCE, linear.evidence) else [linear]


def _regress(Z: np.ndarray, response: Response) -> tuple[float, np.ndarray]:
    """Return the evidence of some columns, and each fold's coefficients for them."""
    _, given, targets, folds = response
    scores, loadings, variances = _components(_adjusted(Z, response))
    if not len(variances):
        return 0.0, np.zeros((1, Z.shape[1], 1))
    sums = scores.T @ targets
    explained = np.square(sums).sum(axis=1) / variances
    tested = slice(max(1, (len(Z) - given.shape[1]) // 4))  # more components would leave the test no power
    leverage = np.square(scores[:, tested]) @ (1 / variances[tested])
    found = evidence(explained[tested].sum(), len(variances[tested]), leverage, response)
    if found < LEAST_EVIDENCE or len(variances) == 1:
        return found, loadings[None, :, :1]
    ridge = _likeliest_ridge(variances, explained, targets.shape)
    predicted = response.centred_in_folds() @ _leading_axes(sums / np.sqrt(variances + ridge)[:, None], len(variances))
    coefficients = []
    for fold in range(N_FOLDS):
        held, total = scores[folds == fold], scores.T @ predicted
        gram = np.diag(variances + ridge) - held.T @ held
        coefficients.append(loadings @ np.linalg.solve(gram, total - held.T @ predicted[folds == fold]))
    return found, np.array(coefficients)


def _components(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the principal components' scores, loadings and sums of squares, largest first."""
    is_tall = len(Z) >= Z.shape[1]
    variances, vectors = np.linalg.eigh(Z.T @ Z if is_tall else Z @ Z.T)
    kept = np.flatnonzero(variances > 1e-9 * len(Z))[::-1]
    loadings = vectors[:, kept] if is_tall else Z.T @ vectors[:, kept] / np.sqrt(variances[kept])
    return Z @ loadings, loadings, variances[kept]


def _likeliest_ridge(variances: np.ndarray, explained: np.ndarray, shape: tuple[int, ...]) -> float:
    """Return the ridge of the highest marginal likelihood, given what each orthogonal direction explains."""
    (n_rows, n_targets), ridges = shape, _RIDGES * variances.mean()
    losses = [
        n_rows * np.log(max(n_targets - explained @ (variances / (variances + ridge)), 1e-12))
        + np.log1p(variances / ridge).sum()
        for ridge in ridges
    ]
    return float(ridges[np.argmin(losses)])


def _leading_axes(fit: np.ndarray, rank: int) -> np.ndarray:
    """Return the combinations of the targets that a fit predicts best."""
    return np.linalg.eigh(fit.T @ fit)[1][:, ::-1][:, : min(rank, MOST_COLUMNS)]


def evidence(explained: float, n_directions: int, leverage: np.ndarray, response: Response) -> float:
    """Return minus the log p-value of an F test, given the targets' sum of squares that some directions explain.

    Where a few rows have both high leverage and extreme targets, as rare levels and rare cases do, F varies more than
    its distribution says. Both degrees of freedom shrink to allow for that (Box and Watson 1962).
    """
    n_rows, n_targets = len(leverage), response.targets.shape[1]
    n_free = np.square(response.root).sum() - response.given.shape[1]
    if not 0 < n_directions < n_free:
        return 0.0
    kurtosis = n_rows * np.square(np.square(response.targets).sum(axis=1)).sum() / n_targets - n_targets - 2
    unevenness = n_rows * leverage.var() / (2 * n_directions * (1 - n_directions / n_free))
    weight = n_targets / (1 + max(0.0, kurtosis * unevenness))
    share = float(np.clip(explained / n_targets, 1e-300, 1 - 1e-15))
    return float(beta_evidence(np.array(share), weight * n_directions / 2, weight * (n_free - n_directions) / 2))


def beta_evidence(share: np.ndarray, a: float, b: float) -> np.ndarray:
    """Return minus the log of a beta distribution's upper tail, also where the tail itself would underflow."""
    tail = special.betaincc(a, b, share)
    with np.errstate(divide="ignore"):
        leading_term = (a - 1) * np.log(share) + b * np.log1p(-share) - np.log(b) - special.betaln(a, b)
        return -np.where(tail > 1e-300, np.log(tail), leading_term)
