"""Column statistics that add up over blocks of rows, and what follows from them: scaling and affine copies."""

from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import Index, pick

N_PROBES = 3
COPY_TOLERANCE = 5e-6  # in standard deviations: above the rounding of a copy that was computed in float32
_CACHED_ELEMENTS = 2**17


class Moments(NamedTuple):
    """Statistics of some rows of some columns. Missing values are left out of every sum.

    A probe is a fixed random number per row. Two standardised columns are equal, with certainty in practice, if
    their products with all probes are.
    """

    missing: np.ndarray  # (p,) count of missing values
    weight: np.ndarray  # (p,) sum of the rows' weights
    mean: np.ndarray  # (p,)
    squares: np.ndarray  # (p,) weighted sum of squares about the mean; exactly 0 for a constant column
    probes: np.ndarray  # (N_PROBES, p) sum of the probes
    probed: np.ndarray  # (N_PROBES, p) sum of probe * (value - mean)
    pattern: np.ndarray  # (p,) hash of the first rows' ups and downs, which no outlier can dominate
    infinite: np.ndarray  # (p,) first row with an infinite value, or -1


def row_runs(X: np.ndarray) -> list[slice]:
    """Cut the rows into runs that stay in the processor's cache."""
    step = max(16, _CACHED_ELEMENTS // max(1, X.shape[1]))
    return [slice(start, start + step) for start in range(0, len(X), step)]


@np.errstate(invalid="ignore", over="ignore")
def block_moments(X: np.ndarray, first_row: int, weights: np.ndarray | None) -> Moments:
    """Return the statistics of the block ``X``, whose first row is row ``first_row`` of its table."""
    n, p = X.shape
    rng = np.random.default_rng(first_row)
    w = np.ones(n) if weights is None else weights
    factors = np.vstack([w, np.sqrt(w) * rng.standard_normal((N_PROBES, n))])

    # Measuring from a value of the column itself keeps a large offset from cancelling a small spread.
    origin = X[0].astype(np.float64)
    if (gaps := np.flatnonzero(~np.isfinite(origin))).size:
        first = X[np.isfinite(X[:, gaps]).argmax(axis=0), gaps]
        origin[gaps] = np.where(np.isfinite(first), first, 0)

    sums, squares = np.zeros((len(factors), p)), np.zeros(p)
    totals, missing, infinite = np.zeros_like(sums), np.zeros(p, np.int64), np.full(p, -1)
    for run in row_runs(X):
        D = np.array(X[run], np.float64, order="C")
        D -= origin
        part, present = factors[:, run] @ D, factors[:, run].sum(axis=1, keepdims=True)
        if not np.isfinite(part[0]).all():
            endless, known = np.isinf(D), np.isfinite(D)
            found = endless.any(axis=0) & (infinite < 0)
            infinite[found] = first_row + run.start + endless[:, found].argmax(axis=0)
            missing += len(D) - known.sum(axis=0)
            D[~known] = 0
            part, present = factors[:, run] @ D, factors[:, run] @ known
        sums += part
        totals += present
        squares += np.einsum("ij,ij->j", D, D) if weights is None else w[run] @ np.square(D, out=D)

    shift = sums[0] / np.where(totals[0] > 0, totals[0], 1)
    head = X[: 33 if first_row == 0 else 1]
    steps = (head[1:] > head[:-1]).astype(np.float64) - (head[1:] < head[:-1])
    return Moments(
        missing=missing,
        weight=totals[0],
        mean=origin + shift,
        squares=np.maximum(squares - shift * sums[0], 0),
        probes=totals[1:],
        probed=sums[1:] - shift * totals[1:],
        pattern=3.0 ** np.arange(len(steps)) @ steps,
        infinite=infinite,
    )


@np.errstate(invalid="ignore", over="ignore")
def merge_moments(a: Moments, b: Moments) -> Moments:
    """Return the statistics of the rows of ``a`` followed by those of ``b`` (Chan, Golub and LeVeque's update)."""
    weight = a.weight + b.weight
    share = b.weight / np.where(weight > 0, weight, 1)
    gap = b.mean - a.mean
    return Moments(
        missing=a.missing + b.missing,
        weight=weight,
        mean=a.mean + share * gap,
        squares=a.squares + b.squares + a.weight * share * gap * gap,
        probes=a.probes + b.probes,
        probed=a.probed + b.probed + gap * ((1 - share) * b.probes - share * a.probes),
        pattern=a.pattern + b.pattern,
        infinite=np.where(a.infinite >= 0, a.infinite, b.infinite),
    )


def signatures(moments: Moments) -> np.ndarray:
    """Return, with shape (1 + N_PROBES, p), numbers that a column shares with its affine copies alone."""
    probed = moments.probed / np.sqrt(np.where(moments.squares > 0, moments.squares, 1))
    return np.vstack([moments.pattern, probed]) * np.where(probed[0] < 0, -1, 1)


def find_copies(signature: np.ndarray) -> np.ndarray:
    """Return, for each column of ``signature``, the first column of which it is an affine copy, or -1."""
    copy_of = np.full(signature.shape[1], -1)
    members, group = np.arange(len(copy_of)), np.zeros(len(copy_of), np.int64)
    # Sorting and splitting at gaps takes p log p, where comparing pairs would take p^2.
    for values in (*signature, *signature[1:]):
        order = np.argsort(values[members])
        order = order[np.argsort(group[order], kind="stable")]
        members, group = members[order], group[order]
        apart = (np.diff(group) != 0) | (np.diff(values[members]) > COPY_TOLERANCE)
        group = np.concatenate([[0], np.cumsum(apart)])[: len(members)]
        shared = np.bincount(group)[group] > 1
        members, group = members[shared], group[shared]
        if not members.size:
            return copy_of
    first = np.full(group[-1] + 1, len(copy_of))
    np.minimum.at(first, group, members)
    close = (np.abs(signature[:, members] - signature[:, first[group]]) <= COPY_TOLERANCE).all(axis=0)
    copies = close & (members != first[group])
    copy_of[members[copies]] = first[group[copies]]
    return copy_of


class Scaling(NamedTuple):
    """Per column: ``(x - mean) / scale``, held within ``bound`` either way. Missing values become 0."""

    mean: np.ndarray
    scale: np.ndarray  # an infinite one turns its column to 0
    bound: np.ndarray | float | None = None
    has_missing: bool = True  # False saves looking for them

    @classmethod
    def of(cls, X: np.ndarray) -> "Scaling":
        """Return what standardises these rows, and turns the columns that are constant in them to 0."""
        found = block_moments(X, 0, None)
        spread = np.sqrt(found.squares / len(X))
        return cls(found.mean, np.where(spread > 0, spread, np.inf))

    def take(self, columns: Index) -> "Scaling":
        bound = pick(self.bound, columns) if isinstance(self.bound, np.ndarray) else self.bound
        return Scaling(pick(self.mean, columns), pick(self.scale, columns), bound, self.has_missing)

    def apply(self, X: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return a new array in C order, computed in float64."""
        Z: np.ndarray = np.empty(X.shape, dtype)
        factor = 1 / self.scale
        for run in row_runs(X):
            D = np.array(X[run], np.float64, order="C")
            D -= self.mean
            D *= factor
            if self.has_missing:
                D[np.isnan(D)] = 0
            Z[run] = D
            if self.bound is not None:
                np.clip(Z[run], -self.bound, self.bound, out=Z[run])
        return Z
