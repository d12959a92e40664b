"""What the data say of their own noise, and of how the signal is spread over the columns.

Two linear models are fitted. In the sparse one a few columns matter; in the dense one every column matters a little.
A model's evidence is the log of its marginal likelihood over that of pure noise, so it already allows for overfitting.
Noise is a ratio: the variance that is left over the variance that is explained.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from dfs.numerics import blas
from dfs.numerics.moments import row_runs
from dfs.selectors.random_cca.kernel import Rows
from dfs.selectors.random_cca.plan import SAMPLE_ROWS
from dfs.selectors.random_cca.stepwise import STEPS, GrowingFit
from dfs.selectors.random_cca.sums import Finalists

LEADERS = 12  # the columns by which two orders are compared
_NOISES = 4.0 ** np.arange(3, -4, -1)
_DECISIVE = 6.0  # evidence; odds of 400 to 1
_LEAST_NOISE, _MOST_UNEXPLAINED = 0.1, 0.95
_PRIOR_PLACES = 5  # a column's expected effect halves over this many places of an order
_RIDGE_PER_PLACE = 3  # in rows, where the noise is 1
_CAUTION = 2  # the smoothing's ridge, over the noise
_HALF_SMOOTHED = 10_000  # rows; so many tell a column from the neighbours that smoothing blurs it with
_AMPLE_ROWS = (5, 20)  # for a column to count in full, with no reliance on broad fits and with full reliance


class Counts(NamedTuple):
    """The size of the table that the finalists came from."""

    rows: int
    distinct_rows: float  # estimated from the sample
    columns: int


class Sparse(NamedTuple):
    """The likeliest of the fits that forward selection passes through."""

    evidence: float
    unexplained: float  # the share of the targets' variance
    size: int
    leaders: np.ndarray  # the first picks, be they in that fit or not


class Verdict(NamedTuple):
    """What the two models say together."""

    noise: float
    reliance: float  # from 0 to 1, on the fits that take many columns at once: the ridge and the kernels
    certainty: float  # from 0 to 1, that there is any signal for the kernels' order to follow


class Smoothing(NamedTuple):
    """A dense fit, whose predictions hold less noise for a search to chase than the targets do."""

    ridges: np.ndarray  # for each column, in rows
    share: float  # of the targets, that it replaces


class _Ridge(NamedTuple):
    """Ridge regression of Q on W: the columns of Z, each scaled by the size expected of its effect."""

    gram: np.ndarray  # W W' if `is_dual`, else W'W: the smaller
    right: np.ndarray  # Q if `is_dual`, else W'Q
    is_dual: bool
    n_rows: float
    total: float  # the sum of squares of Q

    def factor(self, noise: float) -> np.ndarray:
        return blas.cholesky(self.gram.copy(), noise)

    def evidence(self, noise: float) -> float:
        """Return the evidence for one target, if the weights are normal and leave this much noise."""
        try:
            factor = self.factor(noise)
        except np.linalg.LinAlgError:  # so little noise is below the rounding of the products
            return -np.inf
        product = np.vdot(self.right.astype(np.float64), blas.cholesky_solve(factor, self.right)) / self.total
        left = noise * product if self.is_dual else 1 - product
        flexibility = np.log(np.square(factor.diagonal(), dtype=np.float64) / noise).sum()
        return float(-(self.n_rows - 1) * np.log(max(left, 1e-6)) - flexibility) / 2


def rows_behind(Z: np.ndarray, w: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the number of rows that each column's variance rests on: for a rare indicator, that of its ones."""
    second, fourth, share = np.zeros(Z.shape[1]), np.zeros(Z.shape[1]), w / w.sum()
    for run in row_runs(Z):
        squares = np.square(Z[run])
        second += share[run] @ squares
        fourth += share[run] @ np.square(squares, out=squares)
    one_sampled_row = np.full(len(second), 1 / min(n_rows, SAMPLE_ROWS))  # for a column that the sample missed
    return n_rows * np.divide(second**2, fourth, out=one_sampled_row, where=second > 1e-12)


def support(n_behind: np.ndarray, n_rows: int, reliance: float) -> np.ndarray:
    """Return next to 0 for a column that rests on a single row, rising to 1 for one that rests on enough."""
    enough = min(float(np.interp(reliance, (0, 1), _AMPLE_ROWS)), n_rows / 10)
    return np.clip((n_behind - 1) / enough, 1e-3, 1)


def prior(order: np.ndarray) -> np.ndarray:
    """Return each column's expected squared effect, beside that of the first in the order."""
    return _PRIOR_PLACES / (_PRIOR_PLACES + np.argsort(order))


def step_ridges(noise: float, counts: Counts) -> np.ndarray:
    """Return the ridge of each step. It grows, since a later pick is expected to matter less."""
    in_rows = _RIDGE_PER_PLACE * (_PRIOR_PLACES + np.arange(STEPS)) * (noise + _LEAST_NOISE)
    return np.maximum(in_rows / counts.distinct_rows, 1e-4)


def fit_sparse(finalists: Finalists, weight: np.ndarray, counts: Counts) -> Sparse:
    """Add columns by weighted gain. Each pays for its own weight, and for being picked from the whole table."""
    n, n_targets = counts.distinct_rows, _count_targets(finalists)
    fit = GrowingFit(finalists.gram, finalists.cross, step_ridges(0, counts))
    left, evidence = [_variance(finalists)], [0.0]
    for size in range(fit.most_picks):
        if size >= LEADERS and evidence[-1] < max(evidence) - 4 * _DECISIVE:
            break
        gains = fit.gains()
        j = fit.best(weight * gains)
        left.append(max(left[-1] - weight[j] * gains[j], 1e-6 * left[0]))
        likelihood = n_targets / 2 * (n * np.log(left[-2] / left[-1]) - np.log1p(fit.variance[j] / fit.ridge))
        # However many are picked, there are at least as many ways to pick them as there were to pick fewer.
        evidence.append(evidence[-1] + likelihood - max(np.log((counts.columns - size) / (size + 1)), 0))
        fit.add(j)
    best = int(np.argmax(evidence))
    return Sparse(evidence[best], left[best] / left[0], best, np.array(fit.picks[:LEADERS]))


def dense_evidence(finalists: Finalists, counts: Counts) -> float:
    """Return the evidence of ridge regression on all columns, with any share of noise as likely as any other."""
    # Columns that screening picked for their fit to the targets would make any noise look like signal.
    if (sample := finalists.unscreened) is None:
        ridge = _ridge_on_finalists(finalists, counts, np.full(len(finalists.cross), len(finalists.cross) ** -0.5))
    else:
        ridge = _ridge_on_rows(sample.Z, sample.rows, 1 / sample.Z.shape[1])
    n_targets, evidence = _count_targets(finalists), np.full(len(_NOISES), -np.inf)
    for i, noise in enumerate(_NOISES):
        evidence[i] = n_targets * ridge.evidence(noise)
        if evidence[i] < evidence.max() - _DECISIVE:
            break
    widths = _NOISES / (1 + _NOISES) ** 2  # of the grid's steps
    return float(logsumexp(evidence, b=widths / widths.sum()) * counts.distinct_rows / ridge.n_rows)


def weigh(finalists: Finalists, sparse: Sparse, dense: float, counts: Counts) -> Verdict:
    """Average the noise over both models. Rely fully on broad fits once they have half the evidence of a sparse one."""
    # A dense fit to a wide table leaves no residuals. Its evidence sums how well each row predicts from earlier ones.
    unpredicted = np.exp(-2 * max(dense, 0) / counts.distinct_rows / _count_targets(finalists))
    share = min(softmax([sparse.evidence, dense]) @ [sparse.unexplained, unpredicted], _MOST_UNEXPLAINED)
    reliance = 2 * dense / (sparse.evidence + _DECISIVE)
    certainty = max(dense, sparse.evidence) / (2 * _DECISIVE)
    return Verdict(share / (1 - share), *np.clip([reliance, certainty], 0, 1).tolist())


def smoothing_for(verdict: Verdict, counts: Counts, expected: np.ndarray) -> Smoothing:
    """``expected`` is in proportion to each column's squared effect."""
    ridges = _CAUTION * max(verdict.noise, _NOISES[-1]) * expected.sum() / expected
    return Smoothing(ridges, verdict.reliance / (1 + counts.distinct_rows / _HALF_SMOOTHED))


def smoothed(finalists: Finalists, counts: Counts, smoothing: Smoothing) -> np.ndarray:
    """Return the columns' covariances with the smoothed targets."""
    roots = smoothing.ridges**-0.5
    ridge = _ridge_on_finalists(finalists, counts, roots)
    fitted = ridge.right - blas.cholesky_solve(ridge.factor(1), ridge.right)
    sums = finalists.Z.T @ (fitted * np.sqrt(finalists.rows.w)[:, None]) if ridge.is_dual else fitted / roots[:, None]
    return finalists.cross + smoothing.share * (sums / ridge.n_rows - finalists.cross)


def _variance(finalists: Finalists) -> float:
    return max(float(finalists.target_gram.trace()), 1e-12)


def _count_targets(finalists: Finalists) -> float:
    """Return the number of independent targets that would hold as much evidence: for classes, one less than those."""
    return max(_variance(finalists) ** 2 / max(np.square(finalists.target_gram).sum(), 1e-24), 1)


def _ridge_on_finalists(finalists: Finalists, counts: Counts, roots: np.ndarray) -> _Ridge:
    n = counts.distinct_rows
    if n == len(finalists.Z) < len(roots):
        return _ridge_on_rows(finalists.Z * roots.astype(np.float32), finalists.rows)
    gram = finalists.gram.lower(roots * n**0.5)
    return _Ridge(gram, finalists.cross * n * roots[:, None], False, n, n * _variance(finalists))


def _ridge_on_rows(W: np.ndarray, rows: Rows, scale: float = 1) -> _Ridge:
    root = np.sqrt(rows.w)
    gram = blas.products(W, of_rows=True, scale=scale) * root * root[:, None]
    Q = (rows.Q - rows.w @ rows.Q / rows.w.sum()) * root[:, None]
    return _Ridge(gram, Q, True, len(W), max(float(np.vdot(Q, Q)), 1e-12))
