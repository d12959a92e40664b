"""Effects that differ between a category's levels, which that category's own summary cannot show.

A crossing cuts the rows into cells, by a feature's levels or bins and by a leading category's levels. It predicts what
a linear fit on all columns leaves of the targets, so it adds to what its feature says alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dfs.numerics.geometry import best_first
from dfs.numerics.moments import Scaling
from dfs.selectors.features.kernel import Cut, Response, Summary, beta_evidence, summarise_levels

N_BINS = 12  # of a number
_MOST_CELLS, _ROWS_PER_CELL = 2**13, 5  # of one crossing; fewer rows could show only a huge effect
_MOST_CROSSINGS = 8
_ROWS_FOR_BINS, _LEAST_ROWS = 2**9, 2**13


class Crossing(NamedTuple):
    """A feature's column and a leader's, and how each is cut."""

    columns: np.ndarray
    cuts: tuple[Cut, Cut]


class _Trial(NamedTuple):
    explained: float  # of the targets' sum of squares
    n_directions: int


def count_rows(n_rows: int) -> int:
    """Return on how many of a table's rows crossings are fitted. An effect that could lead needs no more."""
    return min(n_rows, max(_LEAST_ROWS, n_rows // 4))


def most_cells(n_rows: int) -> int:
    return min(_MOST_CELLS, n_rows // _ROWS_PER_CELL)


def unexplained(X: np.ndarray, scaling: Scaling, response: Response) -> Response:
    """Return the response with what a linear fit on all these columns leaves of its targets."""
    Z, given = scaling.apply(X), response.given
    Z *= response.root[:, None]
    overlap = given.T @ Z
    weights = np.linalg.solve(Z.T @ Z - overlap.T @ overlap + np.eye(Z.shape[1]), Z.T @ response.targets)
    left = response.targets - Z @ weights + given @ (overlap @ weights)
    return replace(response, given=response.given[:, :1], targets=left)


def best_crossings(
    X: np.ndarray, columns: np.ndarray, n_levels: Mapping[int, int], leaders: list[int], response: Response
) -> list[Crossing]:
    """Return the few crossings with the most evidence, at most one for each feature. X holds those ``columns``."""
    values = dict(zip(columns.tolist(), np.ascontiguousarray(X.T), strict=True))
    cuts = {j: Cut(n_levels[j] + 1) if j in n_levels else _binned(values[j]) for j in values}
    codes = {j: cuts[j].codes(values[j]) for j in values}
    pairs, tests = [], list[_Trial]()
    for place, leader in enumerate(leaders, 1):
        most_codes = most_cells(len(X)) // cuts[leader].n_codes
        # An effect of two leaders goes to the weaker, since it needs both.
        others = [j for j in values if j not in leaders[:place] and cuts[j].n_codes <= most_codes]
        pairs += [(j, leader) for j in others]
        tests += _trials([codes[j] for j in others], codes[leader], response)
    if not pairs:
        return []

    n_targets, (explained, n_directions) = response.targets.shape[1], np.transpose(tests)
    shares, n_left = np.clip(explained / n_targets, 1e-300, 1 - 1e-15), np.maximum(len(X) - n_directions, 1)
    best: dict[int, int] = {}
    for i in best_first(beta_evidence(shares, n_targets * n_directions / 2, n_targets * n_left / 2)):
        best.setdefault(*pairs[i])
    kept = list(best.items())[:_MOST_CROSSINGS]
    return [Crossing(np.array([j, leader]), (cuts[j], cuts[leader])) for j, leader in kept]


def _trials(others: list[np.ndarray], leader: np.ndarray, response: Response) -> Iterator[_Trial]:
    """Yield what each of the other columns' codes explain within the levels of the leader's."""
    within, counts = _within(response, leader), np.bincount(leader)
    weighted = within.targets.T * within.root
    for codes in others:
        cells = codes * len(counts) + leader
        sizes = np.bincount(cells, within.weights)
        squares = sum(np.square(np.bincount(cells, target)) for target in weighted)
        n_directions = np.count_nonzero(sizes) - np.count_nonzero(counts)
        yield _Trial(float(np.sum(squares / np.maximum(sizes, 1e-300))), max(int(n_directions), 1))


def summarise_crossing(X: np.ndarray, cuts: tuple[Cut, Cut], least: float, response: Response) -> list[Summary]:
    """Return what the first column says within the levels of the second, if its evidence is at ``least`` that."""
    summaries = summarise_levels(X, cuts, _within(response, cuts[1].codes(X[:, 1])))
    return [summary for summary in summaries if summary.evidence > least]


def _binned(column: np.ndarray) -> Cut:
    known = column[~np.isnan(column)]
    ordered = np.sort(known[:: 1 + len(known) // _ROWS_FOR_BINS])
    edges = np.unique(ordered[np.arange(1, N_BINS) * len(ordered) // N_BINS]) if known.size else known
    return Cut(len(edges) + 2, edges)


def _within(response: Response, codes: np.ndarray) -> Response:
    """Return the response without the means of a leader's levels, scaled as a basis is."""
    left = response.without_means(codes)
    return replace(response, targets=left * np.sqrt(left.shape[1] / max(np.vdot(left, left), 1e-300)))
