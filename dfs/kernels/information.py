"""Mutual information and symmetrical uncertainty between binned columns (thesis eq. 2.26 to 2.29).

Each bin is a set of rows, one bit per row, so a cell of a contingency table is the population count of an AND.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dfs.kernels.discretize import x_log_x, x_log_x_table

_CACHED_WORDS = 2**15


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
