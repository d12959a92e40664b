"""Bins of columns, and the information between them (thesis eq. 2.26 to 2.29).

Only the order of a column's values decides its bins. Arrays here hold one column of the table per row, since sorting
wants each column contiguous. A packed bin is one bit per row, so a cell of a contingency table is the population count
of an AND.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

# Given where each sorted column steps up to a new value, the rows in sorted order and the number of known values,
# return the steps that start a bin.
CutRule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

MISSING = -1
_TIE = 1e-9  # nats per row: far above what a running sum loses to rounding
_CACHED_WORDS = 2**15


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


class Bins(NamedTuple):
    """Some binned columns. A missing value is in no bin."""

    bits: np.ndarray  # (all bins, words) column after column
    n_bins: np.ndarray  # (p,) 0 for a column that has a single bin, and so no information

    def column(self, j: int) -> "Bins":
        """Return a copy of one column."""
        start = self.n_bins[:j].sum()
        return Bins(self.bits[start : start + self.n_bins[j]].copy(), self.n_bins[j : j + 1])


def pack(codes: np.ndarray) -> Bins:
    """Return the bins of ``codes``, which has shape (p, n_samples) and is negative where a value is missing."""
    n_bins = codes.max(axis=1) + 1
    n_bins[n_bins == 1] = 0
    starts, n = np.cumsum(n_bins) - n_bins, codes.shape[1]
    bits = np.zeros((n_bins.sum(), -(-n // 64) * 8), np.uint8)
    for code in range(n_bins.max()):
        has = n_bins > code
        bits[starts[has] + code, : -(-n // 8)] = np.packbits((codes == code)[has], axis=1)
    return Bins(bits.view(np.uint64), n_bins)


def join(parts: Sequence[Bins]) -> Bins:
    """Return the columns of all parts, laid out so that NumPy's inner loops run along the longer axis."""
    bits = np.vstack([part.bits for part in parts])
    is_wide = bits.shape[0] > bits.shape[1] and bits.shape[1] < 64
    return Bins(np.asfortranarray(bits) if is_wide else bits, np.concatenate([part.n_bins for part in parts]))


def _joint_counts(anchor: np.ndarray, bits: np.ndarray) -> np.ndarray:
    counts = np.empty((len(anchor), len(bits)), np.intp)
    step = max(1, _CACHED_WORDS // bits.shape[1])
    total = np.min_scalar_type(64 * bits.shape[1])
    for start in range(0, len(bits), step):
        run = bits[start : start + step]
        for i, rows in enumerate(anchor):
            counts[i, start : start + step] = np.bitwise_count(run & rows).sum(axis=1, dtype=total)
    return counts


def _sizes(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(axis=1, dtype=np.intp)


def _nats_with_gaps(
    counts: np.ndarray, anchor_sizes: np.ndarray, sizes: np.ndarray, n_bins: np.ndarray, n: int
) -> tuple[np.ndarray, ...]:
    """Return ``n`` times the joint entropy and both marginal ones, with missing values shared out as WEKA does.

    A row that lacks one value goes to that column's bins in proportion to their sizes, and one that lacks both to
    the cells in proportion to theirs, or to a cell of its own if all are empty.
    """
    starts, owner = np.cumsum(n_bins) - n_bins, np.repeat(np.arange(len(n_bins)), n_bins)
    by_anchor_bin, known = np.add.reduceat(counts, starts, axis=1), np.add.reduceat(sizes, starts)
    both = by_anchor_bin.sum(axis=0)
    neither = n - anchor_sizes.sum() - known + both
    cells = counts * (1 + neither / np.maximum(both, 1))[owner]
    cells += np.outer(anchor_sizes / anchor_sizes.sum(), sizes - counts.sum(axis=0))
    cells += (anchor_sizes[:, None] - by_anchor_bin)[:, owner] * (sizes / known[owner])
    whole = n * np.log(n) - x_log_x(neither * (both == 0))
    return (
        whole - np.add.reduceat(x_log_x(cells).sum(axis=0), starts),
        whole - x_log_x(np.add.reduceat(cells, starts, axis=1)).sum(axis=0),
        whole - np.add.reduceat(x_log_x(cells.sum(axis=0)), starts),
    )


def information(anchors: Sequence[Bins], columns: Bins, n: int, normalized: bool) -> np.ndarray:
    """Return the mutual information in bits of each single-column anchor with each column, over ``n`` rows.

    ``normalized`` gives the symmetrical uncertainty, ``2 I(a, b) / (H(a) + H(b))``, instead.
    """
    result = np.zeros((len(anchors), len(columns.n_bins)))
    informative = columns.n_bins > 0
    if not informative.any():
        return result
    n_bins, sizes, table = columns.n_bins[informative], _sizes(columns.bits), x_log_x_table(n)
    starts = np.cumsum(n_bins) - n_bins
    nats = table[n] - np.add.reduceat(table[sizes], starts)
    for row, anchor in zip(result, anchors, strict=True):
        if not len(anchor.bits):
            continue
        counts, anchor_sizes = _joint_counts(anchor.bits, columns.bits), _sizes(anchor.bits)
        if counts.sum() == n * len(n_bins):
            joint = table[n] - np.add.reduceat(table[counts].sum(axis=0), starts)
            first, second = table[n] - table[anchor_sizes].sum(), nats
        else:
            joint, first, second = _nats_with_gaps(counts, anchor_sizes, sizes, n_bins, n)
        row[informative] = (first + second - joint) / ((first + second) / 2 if normalized else n * np.log(2))
    return np.maximum(result.round(12), 0)  # equal tables tie, in whatever order their cells were added
