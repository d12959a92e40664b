"""Turn columns into bins. Only the order of a column's values matters, so no unit or offset can change them.

Arrays here hold one column of the table per row, since sorting wants each column contiguous.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

# Given where each sorted column steps up to a new value, the rows in sorted order and the number of known values,
# return the steps that start a bin.
CutRule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

MISSING = -1
_TIE = 1e-9  # nats per row: far above what a running sum loses to rounding


def discretize(columns: np.ndarray, rule: CutRule) -> np.ndarray:
    """Return the bin of each value, counting from 0, or `MISSING` for NaN."""
    order = np.argsort(columns, axis=1)
    flat_order = order + np.arange(0, order.size, order.shape[1])[:, None]
    ordered = columns.ravel()[flat_order]
    steps = np.zeros(columns.shape, bool)
    np.greater(ordered[:, 1:], ordered[:, :-1], out=steps[:, 1:])
    gaps = np.isnan(columns)
    codes = np.empty(columns.shape, np.int32)
    codes.ravel()[flat_order] = np.cumsum(rule(steps, order, (~gaps).sum(axis=1)), axis=1, dtype=np.int32)
    codes[gaps] = MISSING
    return codes


def equal_frequency_cuts(n_bins: int, most_kept: int, steps: np.ndarray, *_: np.ndarray) -> np.ndarray:
    """Cut complete columns into ``n_bins`` by mid-rank, except those with at most ``most_kept`` distinct values."""
    cuts, n = steps.copy(), steps.shape[1]
    merged = steps.sum(axis=1) >= most_kept
    opens = steps[merged]
    opens[:, 0] = True
    starts = np.flatnonzero(opens)
    bins = (2 * (starts % n) + np.diff(starts, append=opens.size)) * n_bins // (2 * n)
    opens.ravel()[starts] = np.diff(bins, prepend=n_bins) > 0
    cuts[merged] = opens
    return cuts


def x_log_x(counts: np.ndarray) -> np.ndarray:
    """Return ``counts * log(counts)``, with 0 for 0."""
    return counts * np.log(np.where(counts > 0, counts, 1))


@lru_cache(maxsize=1)
def x_log_x_table(n: int) -> np.ndarray:
    """Return `x_log_x` of 0 to ``n``. Callers share it, so never write to it."""
    return x_log_x(np.arange(n + 1))


def mdl_cuts(classes: np.ndarray, steps: np.ndarray, order: np.ndarray, n_known: np.ndarray) -> np.ndarray:
    """Cut as Fayyad and Irani (1993) do: at the largest gain in information, for as long as it pays for the cut.

    A segment is a run of one sorted column. Each turn of the loop splits the open segments of all columns at once.
    """
    n, n_classes = steps.shape[1], int(classes.max()) + 1
    labels = classes.astype(np.min_scalar_type(n_classes))[order]
    seen = _earlier_of_same_class(labels, np.bincount(classes)).ravel()
    table = x_log_x_table(n)
    cuts = np.zeros(steps.size, bool)
    starts, sizes = np.flatnonzero(n_known) * n, n_known[n_known > 0]
    before = np.zeros((len(starts), n_classes), np.int64)  # class counts of the column below each segment
    while len(starts):
        firsts = np.cumsum(sizes) - sizes
        below = np.arange(sizes.sum()) - np.repeat(firsts, sizes)
        at = np.repeat(starts, sizes) + below
        label, is_step = labels.ravel()[at], steps.ravel()[at]
        is_step[firsts] = False
        cell = np.repeat(np.arange(0, before.size, n_classes), sizes) + label
        totals = np.bincount(cell, minlength=before.size).reshape(before.shape)

        rank = seen[at] - before.ravel()[cell]
        gains = _gains(rank, totals.ravel()[cell], below, np.repeat(sizes, sizes), table) * is_step
        enough = np.maximum(np.maximum.reduceat(gains, firsts) - _TIE * n, _TIE * n)
        segment, left = _best_splits(np.flatnonzero(gains > np.repeat(enough, sizes)), firsts, label, totals, table)
        right = totals[segment] - left
        pays = _pays(left, right, np.add.reduceat(is_step, firsts, dtype=np.int64)[segment], table)

        segment, left, right = segment[pays], left[pays], right[pays]
        middles = starts[segment] + left.sum(axis=1)
        cuts[middles] = True
        starts, sizes = np.concatenate([starts[segment], middles]), np.vstack([left, right]).sum(axis=1)
        before = np.vstack([before[segment], before[segment] + left])
    return cuts.reshape(steps.shape)


def _earlier_of_same_class(labels: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    seen = np.empty(labels.shape, np.int64)
    within = np.arange(labels.shape[1]) - np.repeat(np.cumsum(class_sizes) - class_sizes, class_sizes)
    np.put_along_axis(seen, np.argsort(labels, axis=1, kind="stable"), within[None], axis=1)
    return seen


def _gains(rank: np.ndarray, total: np.ndarray, below: np.ndarray, size: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the nats gained by a cut just below each row, the ``rank``-th of ``total`` of its class in its segment.

    Moving a row across the cut changes one class's two counts, so the cost does not grow with the classes. A
    segment's changes add up to zero, so one running sum serves all segments.
    """
    rise = np.diff(table)
    change = rise[rank] - rise[total - 1 - rank] - rise[below] + rise[size - 1 - below]
    return np.cumsum(change) - change


def _best_splits(
    candidates: np.ndarray, firsts: np.ndarray, label: np.ndarray, totals: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the segments that have a candidate cut, and the class counts below the best one of each."""
    n_classes = totals.shape[1]
    interval = np.repeat(np.arange(len(candidates) + 1), np.diff(candidates, prepend=0, append=len(label)))
    counts = np.bincount(interval * n_classes + label, minlength=(len(candidates) + 1) * n_classes)
    segment = np.searchsorted(firsts, candidates) - 1
    right = totals.cumsum(axis=0)[segment] - counts.reshape(-1, n_classes)[:-1].cumsum(axis=0)
    left = totals[segment] - right
    # Equally good cuts are common. Adding the terms in WEKA's order lets rounding favour the one that it favours.
    terms = np.hstack([table[left], -table[left.sum(axis=1), None], table[right], -table[right.sum(axis=1), None]])
    entropy = -terms.cumsum(axis=1)[:, -1] / (totals.sum(axis=1)[segment] * np.log(2))
    order = np.lexsort((entropy, segment))
    best = order[np.diff(segment[order], prepend=-1) > 0]
    return segment[best], left[best]


def _pays(left: np.ndarray, right: np.ndarray, n_cuts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Apply the minimum description length test. As in WEKA, naming the cut costs log(candidates), not log(n - 1)."""
    counts = np.stack([left + right, left, right])
    sizes, kinds = counts.sum(axis=2), (counts > 0).sum(axis=2)
    nats = table[sizes] - table[counts].sum(axis=2)
    coding = kinds * nats / sizes
    log_labelings = kinds[0] * np.log(3) + np.log1p(-2 * (1 / 3) ** kinds[0])  # log(3^k - 2), which cannot overflow
    return nats[0] - nats[1] - nats[2] > np.log(n_cuts) + log_labelings - coding[0] + coding[1] + coding[2]
