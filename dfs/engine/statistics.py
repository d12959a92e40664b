"""The tasks of `dfs.engine.table.measure`: sum a slab, merge it with those below, and finish its columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dfs.data.coded import decoded, undecoded
from dfs.data.source import Piece
from dfs.engine.executor import add
from dfs.numerics import moments, trends
from dfs.numerics.geometry import SLAB, STRIP
from dfs.numerics.sparse import Block, cheapest_form
from dfs.numerics.tally import can_tally, tally
from dfs.numerics.trends import Contrasts


class RowVectors(NamedTuple):
    """What goes with a slab's rows into its task."""

    weights: np.ndarray | None
    vectors: np.ndarray | None
    contrasts: np.ndarray | None


class Measured(NamedTuple):
    """What a slab adds to its columns' statistics."""

    moments: moments.Moments
    trends: trends.Trends | None


class Statistics(NamedTuple):
    """What is kept of some whole columns, which are the last axis. It is half the size of their sums."""

    mean: np.ndarray
    spread: np.ndarray
    missing: np.ndarray
    signature: np.ndarray
    products: np.ndarray  # with the vectors, before scaling
    evidence: np.ndarray  # the fields of `Evidence`, or no rows
    flawed: np.ndarray  # the first column that holds infinity or overflows, if any
    infinite: np.ndarray  # its first row with infinity, or -1


def measure_slab(raw: Piece, first_row: int, given: RowVectors, reference: Piece | None) -> Measured:
    """Return a slab's sums. Unless it has all rows, ``reference`` has its columns' `reference_rows`."""
    raw, missing = undecoded(raw)
    X, contrasts = cheapest_form(raw.as_stored()), given.contrasts
    factors = moments.row_factors(X.shape[0], first_row, given.weights, given.vectors)

    def read_reference() -> Block:
        return cheapest_form(reference.as_stored()) if reference else decoded(X[reference_rows(X.shape[0])], missing)

    if isinstance(X, np.ndarray) and can_tally(X, missing):  # then one tally serves both
        is_plain = given.weights is None and given.vectors is None  # counts are exact in float32
        vectors = factors if contrasts is None else np.hstack([factors, contrasts])
        tallied, k = tally(X, vectors.astype(np.float32) if is_plain else vectors, missing), factors.shape[1]
        head, rest = decoded(X[: moments.PATTERN_ROWS], missing), tallied.of_vectors(slice(k, None))
        found = moments.moments_with(head, first_row, factors, tallied.of_vectors(slice(k)))
        return Measured(found, None if contrasts is None else trends.tallied_trends(rest, read_reference(), contrasts))
    X = decoded(X, missing)
    found = moments.moments_with(X, first_row, factors)
    del factors
    return Measured(found, None if contrasts is None else trends.block_trends(X, read_reference(), contrasts))


def merge(a: Measured, b: Measured) -> Measured:
    return Measured(moments.merge_moments(a.moments, b.moments), a.trends and add(a.trends, b.trends))


def reference_rows(n_rows: int) -> np.ndarray:
    """Return a table's reference rows. A tall one's lie in one strip, since many tasks may read them."""
    middle = n_rows // (2 * STRIP) * STRIP
    return trends.reference_rows(range(n_rows) if n_rows <= SLAB else range(middle, middle + STRIP))


@np.errstate(invalid="ignore", over="ignore")
def finish(measured: Measured, total_weight: float, contrasts: Contrasts | None) -> Statistics:
    """Return the statistics from the sums over all rows."""
    found, sums = measured
    scores = trends.evidence(sums, contrasts) if sums and contrasts else np.empty((0, len(found.mean)))
    flawed = np.flatnonzero((found.infinite >= 0) | ~np.isfinite(found.squares))[:1]
    return Statistics(
        mean=found.mean,
        spread=np.sqrt(found.squares / total_weight),
        missing=found.missing,
        signature=moments.signatures(found),
        products=found.probed[moments.N_PROBES :],
        evidence=np.asarray(scores),
        flawed=flawed,
        infinite=found.infinite[flawed],
    )


def measure_whole(finished: Callable[[Measured], Statistics], *slab: Any) -> Statistics:
    """Measure and finish a slab that has all rows, which spares the client a wide table's sums."""
    return finished(measure_slab(*slab))
