"""Column statistics that add up over blocks of rows, and what follows from them: scaling and affine copies."""

from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import Index, best_first, cached_tiles, pick, thin_product
from dfs.numerics.sparse import Block, Shifted, Sparse, columns_of, with_values
from dfs.numerics.tally import Tally

N_PROBES = 3
COPY_TOLERANCE = 5e-6  # in standard deviations: above the rounding of a copy that was computed in float32
_CACHED_ELEMENTS = 2**17
PATTERN_ROWS = 33
_PRIME = 1009  # by which patterns are told apart at the first sorting


class Moments(NamedTuple):
    """Statistics of some rows of some columns. Missing values are left out of every sum.

    A probe is a fixed random number per row. Two standardised columns are equal, with certainty in practice, if
    their products with all probes are. Any vectors that the caller gives follow the probes.
    """

    missing: np.ndarray  # (p,) count of missing values
    weight: np.ndarray  # (p,) sum of the rows' weights
    mean: np.ndarray  # (p,)
    squares: np.ndarray  # (p,) weighted sum of squares about the mean; exactly 0 for a constant column
    probes: np.ndarray  # (N_PROBES + k, p) sum of the probes; one column serves all if nothing is missing
    probed: np.ndarray  # (N_PROBES + k, p) sum of probe * (value - mean)
    pattern: np.ndarray  # (p,) hash of the first rows' ups and downs, which no outlier can dominate
    infinite: np.ndarray  # (p,) first row with an infinite value, or -1


def row_runs(X: np.ndarray) -> list[slice]:
    """Cut the rows into runs that stay in the processor's cache."""
    step = max(16, _CACHED_ELEMENTS // max(1, X.shape[1]))
    return [slice(start, start + step) for start in range(0, len(X), step)]


class _Sums(NamedTuple):
    """Sums of ``value - origin``. An origin from the column itself keeps a large offset from cancelling its spread."""

    origin: np.ndarray
    products: np.ndarray  # with each factor
    squares: np.ndarray


class _Gaps(NamedTuple):
    """The cells that hold no finite value."""

    number: np.ndarray
    factors: np.ndarray  # summed over them
    infinite: np.ndarray  # the first row with an infinite value, or -1

    @classmethod
    def none(cls, n_factors: int, n_columns: int) -> "_Gaps":
        return cls(np.zeros(n_columns, np.int64), np.zeros((n_factors, n_columns)), np.full(n_columns, -1))


def block_moments(X: Block, first_row: int, weights: np.ndarray | None, vectors: np.ndarray | None = None) -> Moments:
    """Return the statistics of the block ``X``, whose first row is row ``first_row`` of its table."""
    return moments_with(X, first_row, row_factors(X.shape[0], first_row, weights, vectors))


@np.errstate(invalid="ignore", over="ignore")
def moments_with(X: Block, first_row: int, factors: np.ndarray, tallied: Tally | None = None) -> Moments:
    """Return `block_moments` from its `row_factors`, or from a tally with those and the first `PATTERN_ROWS`."""
    if tallied:
        sums, gaps = _tallied_sums(tallied)
    else:
        sums, gaps = _dense_sums(X, factors) if isinstance(X, np.ndarray) else _sparse_sums(X, factors)
    totals = (np.ones(len(factors)) @ factors)[:, None]
    if gaps.number.any():
        totals = np.where(gaps.number < len(factors), totals - gaps.factors, 0)
    weight = np.broadcast_to(totals[0], X.shape[1])
    shift = sums.products[0] / np.where(weight > 0, weight, 1)
    return Moments(
        missing=gaps.number,
        weight=weight,
        mean=sums.origin + shift,
        squares=np.maximum(sums.squares - shift * sums.products[0], 0),
        probes=totals[1:],
        probed=sums.products[1:] - shift * totals[1:],
        pattern=_pattern(X[:PATTERN_ROWS]) if first_row == 0 else np.zeros(X.shape[1]),
        infinite=np.where(gaps.infinite >= 0, first_row + gaps.infinite, -1),
    )


def row_factors(n_rows: int, first_row: int, weights: np.ndarray | None, vectors: np.ndarray | None) -> np.ndarray:
    """Return the rows' weights, probes and vectors, side by side."""
    factors = np.random.default_rng(first_row).uniform(-(3**0.5), 3**0.5, (n_rows, 1 + N_PROBES))
    if weights is not None:
        factors *= np.sqrt(weights)[:, None]
    factors[:, 0] = 1 if weights is None else weights
    return factors if vectors is None else np.hstack([factors, vectors])


def _tallied_sums(tallied: Tally) -> tuple[_Sums, _Gaps]:
    D = tallied.others - tallied.usual
    gaps = _Gaps(tallied.n_missing, tallied.missing, np.full(D.shape[1], -1))
    return _Sums(tallied.usual, tallied.total(D), tallied.total(D**2)[0]), gaps


def _dense_sums(X: np.ndarray, factors: np.ndarray) -> tuple[_Sums, _Gaps]:
    origin = X[0].astype(np.float64)
    if (unknown := np.flatnonzero(~np.isfinite(origin))).size:
        first = X[np.isfinite(X[:, unknown]).argmax(axis=0), unknown]
        origin[unknown] = np.where(np.isfinite(first), first, 0)
    F, p = np.ascontiguousarray(factors.T), X.shape[1]
    products, squares, gaps = np.zeros((len(F), p)), np.zeros(p), _Gaps.none(len(F), p)
    for rows, at in cached_tiles(X.shape):
        D = np.array(X[rows, at], np.float64, order="C")
        D -= origin[at]
        part = thin_product(F[:, rows], D)
        if not np.isfinite(part[0]).all():
            endless, unknown = np.isinf(D), ~np.isfinite(D)
            found = endless.any(axis=0) & (gaps.infinite[at] < 0)
            gaps.infinite[at][found] = rows.start + endless[:, found].argmax(axis=0)
            gaps.number[at] += unknown.sum(axis=0)
            gaps.factors[:, at] += F[:, rows] @ unknown
            D[unknown] = 0
            part = thin_product(F[:, rows], D)
        products[:, at] += part
        squares[at] += F[0, rows] @ np.square(D, out=D)
    return _Sums(origin, products, squares), gaps


def _sparse_sums(X: Sparse, factors: np.ndarray) -> tuple[_Sums, _Gaps]:
    (n, p), D = X.shape, X.data.astype(np.float64)
    origin, gaps, known = np.zeros(p), _Gaps.none(factors.shape[1], p), np.isfinite(D)
    counts = np.diff(X.indptr) if X.format == "csc" else np.bincount(X.indices, minlength=p)
    if (counts == n).any():  # the other columns hold a zero, which serves as their origin
        columns = columns_of(X)
        origin[columns[known]] = D[known]
        origin[counts < n] = 0
        D -= origin[columns]
    if not known.all():
        rows, columns = (index[~known] for index in X.tocoo(copy=False).coords)
        endless = np.flatnonzero(np.isinf(D[~known]))[::-1]  # backwards, so that a column's first is written last
        gaps.infinite[columns[endless]] = rows[endless]
        gaps.number[:] = np.bincount(columns, minlength=p)
        gaps.factors[:] = (with_values(X, ~known).T @ factors).T
        D[~known] = 0
    products = np.ascontiguousarray((with_values(X, D).T @ factors).T)
    return _Sums(origin, products, with_values(X, np.square(D, out=D)).T @ factors[:, 0]), gaps


def _pattern(head: Block) -> np.ndarray:
    if not isinstance(head, np.ndarray):
        pattern, filled = np.zeros(head.shape[1]), np.unique(columns_of(head))
        pattern[filled] = _pattern(head[:, filled].toarray())
        return pattern
    steps = (head[1:] > head[:-1]).view(np.int8) - (head[1:] < head[:-1])
    return 3.0 ** np.arange(len(steps)) @ steps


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
    probed = moments.probed[:N_PROBES] / np.sqrt(np.where(moments.squares > 0, moments.squares, 1))
    return np.vstack([moments.pattern, probed]) * np.where(probed[0] < 0, -1, 1)


def find_copies(signature: np.ndarray) -> np.ndarray:
    """Return, for each column of ``signature``, the first column of which it is an affine copy, or -1."""
    copy_of = np.full(signature.shape[1], -1)
    members, group = np.arange(len(copy_of)), np.zeros(len(copy_of))
    pattern, *probed = signature
    scattered = probed[0] + pattern.astype(np.int64) % _PRIME
    # Sorting and splitting at gaps takes p log p, where comparing pairs would take p^2. Near values that chance has
    # put in one group are parted by the next probe.
    for values in (scattered, *probed[1:], scattered, *probed):
        if not members.size:
            break
        keys = values[members]
        keys += group * (np.ptp(keys) + 1)
        order = best_first(-keys)
        is_first = np.append(True, np.diff(keys[order]) > COPY_TOLERANCE)
        is_shared = ~(is_first & np.append(is_first[1:], True))
        members, is_first = members[order[is_shared]], is_first[is_shared]
        group = np.cumsum(is_first) - 1
        first = np.minimum.reduceat(members, np.flatnonzero(is_first))[group]
        close = np.logical_and.reduce([np.abs(row[members] - row[first]) <= COPY_TOLERANCE for row in signature])
        copies = close & (members != first)
        copy_of[members[copies]] = first[copies]
        members, group = members[~close], group[~close]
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

    def apply_to_sparse(self, X: Sparse) -> Shifted:
        """Return the same scores without filling in the zeros."""

        def scores(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
            own = self.take(columns)
            values = (values - own.mean) / own.scale
            values[np.isnan(values)] = 0
            return values if own.bound is None else np.clip(values, -own.bound, own.bound)

        return Shifted.of(X, scores)
