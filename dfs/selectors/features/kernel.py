"""Sum up a set of columns, or the levels of a category, in a few columns that are fair for the set's size.

A summary is the set's ridge prediction of the targets, made for each fold from the other folds' rows, so that a large
set gains nothing by overfitting. A set that an F test cannot tell from noise gets a summary that never saw the targets:
a cross-fitted prediction of noise would correlate with them, negatively.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.numerics.moments import Scaling

N_FOLDS = 10
MOST_COLUMNS = 8  # in a summary
LEAST_EVIDENCE = np.log(100)  # minus the logarithm of a p-value
_RIDGES = np.geomspace(1e-4, 1e3, 29)  # as multiples of the mean eigenvalue
CLIP = 5.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Response:
    """What summaries predict. Rows of the bases are scaled by ``root``, the square roots of their weights."""

    root: np.ndarray
    given: np.ndarray  # an orthonormal basis of the constant and of all that is adjusted for
    targets: np.ndarray  # and of what they leave of the targets
    folds: np.ndarray

    @cached_property
    def weights(self) -> np.ndarray:
        return np.square(self.root)

    @cached_property
    def kurtosis(self) -> float:
        """The targets' excess over that of normal ones."""
        n_rows, n_targets = self.targets.shape
        return float(n_rows * np.square(np.square(self.targets).sum(axis=1)).sum() / n_targets - n_targets - 2)

    @cached_property
    def centred_in_folds(self) -> np.ndarray:
        """The targets without each fold's mean, which the other folds' means would give away."""
        return self.without_means(self.folds)

    def sums(self, codes: np.ndarray, n_codes: int, values: np.ndarray) -> np.ndarray:
        """Return the products of each code's indicator, scaled by ``root``, with the columns of ``values``."""
        return np.array([np.bincount(codes, self.root * column, n_codes) for column in values.T]).T

    def without_means(self, codes: np.ndarray) -> np.ndarray:
        """Return the targets less their mean among the rows of each code."""
        sizes = np.bincount(codes, self.weights)
        means = self.sums(codes, len(sizes), self.targets) / np.maximum(sizes, 1e-300)[:, None]
        return self.targets - self.root[:, None] * means.take(codes, axis=0)


class Cut(NamedTuple):
    """How a column falls into classes: a category's levels, or a number's bins. Missing values make the last."""

    n_codes: int
    edges: np.ndarray | None = None  # of the bins

    def codes(self, column: np.ndarray) -> np.ndarray:
        if self.edges is None:
            return np.fmin(column, np.float32(self.n_codes - 1)).astype(np.intp)
        below = (column <= self.edges[:, None]).sum(axis=0, dtype=np.uint8)
        return np.where(np.isnan(column), np.intp(self.n_codes - 1), below)


class LevelSummary(NamedTuple):
    """A value for each level of a category, or for each cell of several columns' classes."""

    evidence: float
    values: np.ndarray  # (folds, cells, width)
    cuts: tuple[Cut, ...]

    def apply(self, X: np.ndarray, folds: np.ndarray) -> np.ndarray:
        n_folds, n_cells, width = self.values.shape
        cells = _cells(X, self.cuts)
        return self.values.reshape(-1, width).take(cells if n_folds == 1 else folds * n_cells + cells, axis=0)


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


Summary = LevelSummary | LinearSummary


def _cells(X: np.ndarray, cuts: tuple[Cut, ...]) -> np.ndarray:
    cells = cuts[0].codes(X[:, 0])
    for cut, column in zip(cuts[1:], X.T[1:], strict=True):
        cells = cells * cut.n_codes + cut.codes(column)
    return cells


def summarise_levels(X: np.ndarray, cuts: tuple[Cut, ...], response: Response) -> list[Summary]:
    """Return the summary of the cells into which some columns are cut."""
    codes, n_codes = _cells(X, cuts), math.prod(cut.n_codes for cut in cuts)
    sizes, sums = np.bincount(codes, response.weights, n_codes), response.sums(codes, n_codes, response.targets)
    present, found = sizes > 0, _evidence_of_levels(codes, sizes, sums, response)
    if found < LEAST_EVIDENCE or present.sum() <= 2:
        # Levels in order of first appearance: their names cannot matter, and two of them lose nothing.
        first = np.full(n_codes, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        blind = np.random.default_rng(0).random(n_codes)[np.argsort(np.argsort(first))]
        return [LevelSummary(found, blind[None, :, None], cuts)]
    explained = np.square(sums[present]).sum(axis=1) / sizes[present]
    ridge = _likeliest_ridge(sizes[present], explained, response.targets.shape)
    axes = _leading_axes(sums / np.sqrt(sizes + ridge)[:, None], int(present.sum()) - 1)
    cells, shape = response.folds * n_codes + codes, (N_FOLDS, n_codes, -1)
    own_sums = response.sums(cells, N_FOLDS * n_codes, response.centred_in_folds.dot(axes)).reshape(shape)
    own_sizes = np.bincount(cells, response.weights, N_FOLDS * n_codes).reshape(shape)
    values = (own_sums.sum(axis=0) - own_sums) / (sizes[:, None] - own_sizes + ridge)
    return [LevelSummary(found, values.astype(np.float32, order="C"), cuts)]


def _evidence_of_levels(codes: np.ndarray, sizes: np.ndarray, sums: np.ndarray, response: Response) -> float:
    """Return the evidence of what the levels explain beyond the given columns, by Woodbury's identity."""
    inverse = 1 / np.where(sizes > 0, sizes, np.inf)
    explained, n_directions = inverse @ np.square(sums).sum(axis=1), np.count_nonzero(sizes) - 1
    if (others := response.given[:, 1:]).size:  # the levels span the constant
        overlap = response.sums(codes, len(sizes), others)
        spectrum, directions = np.linalg.eigh(np.eye(others.shape[1]) - overlap.T * inverse @ overlap)
        apart = spectrum > 1e-9
        shared = directions[:, apart].T @ (overlap.T * inverse @ sums)
        explained += np.square(shared).sum(axis=1) @ (1 / spectrum[apart])
        n_directions -= np.count_nonzero(~apart)
    return evidence(explained, int(n_directions), response.weights * inverse.take(codes), response)


def summarise_columns(X: np.ndarray, response: Response) -> list[Summary]:
    """Return the summary of some columns, and a second one if their distances from the mean tell something too."""
    scaling = Scaling.of(X)._replace(bound=CLIP)
    Z = scaling.apply(X)
    linear = LinearSummary(*_regress(Z, response), scaling, None)
    offset = np.abs(Z, out=Z).mean(axis=0)
    curved = LinearSummary(*_regress(Z - offset, response), scaling, offset)
    # In a skewed column the distance follows the value, and would only give the same evidence a second chance.
    return [linear, curved] if curved.evidence > max(2 * LEAST_EVIDENCE, linear.evidence) else [linear]


def _regress(Z: np.ndarray, response: Response) -> tuple[float, np.ndarray]:
    """Return the evidence of some columns, and each fold's coefficients for them."""
    given, targets, folds = response.given, response.targets, response.folds
    Z = Z * response.root[:, None]
    scores, loadings, variances = _components(Z - given @ (given.T @ Z))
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
    predicted = response.centred_in_folds @ _leading_axes(sums / np.sqrt(variances + ridge)[:, None], len(variances))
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
    shares = variances / ridges[:, None]
    left = np.maximum(n_targets - shares / (1 + shares) @ explained, 1e-12)
    return float(ridges[np.argmin(n_rows * np.log(left) + np.log1p(shares).sum(axis=1))])


def _leading_axes(fit: np.ndarray, rank: int) -> np.ndarray:
    """Return the combinations of the targets that a fit predicts best."""
    return np.linalg.eigh(fit.T @ fit)[1][:, ::-1][:, : min(rank, MOST_COLUMNS)]


def evidence(explained: float, n_directions: int, leverage: np.ndarray, response: Response) -> float:
    """Return minus the log p-value of an F test, given the targets' sum of squares that some directions explain.

    Where a few rows have both high leverage and extreme targets, as rare levels and rare cases do, F varies more than
    its distribution says. Both degrees of freedom shrink to allow for that (Box and Watson 1962).
    """
    n_rows, n_targets = len(leverage), response.targets.shape[1]
    n_free = response.weights.sum() - response.given.shape[1]
    if not 0 < n_directions < n_free:
        return 0.0
    unevenness = n_rows * leverage.var() / (2 * n_directions * (1 - n_directions / n_free))
    weight = n_targets / (1 + max(0.0, response.kurtosis * unevenness))
    share = float(np.clip(explained / n_targets, 1e-300, 1 - 1e-15))
    return float(beta_evidence(np.array(share), weight * n_directions / 2, weight * (n_free - n_directions) / 2))


def beta_evidence(share: np.ndarray, a: float | np.ndarray, b: float | np.ndarray) -> np.ndarray:
    """Return minus the log of a beta distribution's upper tail, also where the tail itself would underflow."""
    tail = special.betaincc(a, b, share)
    with np.errstate(divide="ignore"):
        leading_term = (a - 1) * np.log(share) + b * np.log1p(-share) - np.log(b) - special.betaln(a, b)
        return -np.where(tail > 1e-300, np.log(tail), leading_term)
