"""Random subset feature selection (Rasanen and Pohjalainen 2013): score draws of columns by nearest neighbours."""

from typing import NamedTuple

import numpy as np

_CACHED_VALUES = 2**17  # draws are stacked for as long as they stay in the processor's cache


class Credits(NamedTuple):
    sums: np.ndarray  # of each column
    dummy_variance: float


def deal(n_columns: int, subset_size: int, n_sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of shape (n_sweeps, n_draws, size). Each sweep deals out every column exactly once.

    A draw that is one short ends in ``n_columns``, which stands for no column.
    """
    n_draws = min(n_columns, max(2, round(n_columns / subset_size)))
    cards = np.full((n_sweeps, -(-n_columns // n_draws) * n_draws), n_columns)
    cards[:, :n_columns] = rng.permuted(np.tile(np.arange(n_columns), (n_sweeps, 1)), axis=1)
    return cards.reshape(n_sweeps, -1, n_draws).mT


def nearest(train: np.ndarray, test: np.ndarray, draws: np.ndarray, k: int) -> np.ndarray:
    """Return each draw's nearest training rows to each test row, of shape (k, n_draws, n_test), nearest first."""
    (n_train, p), n_test = train.shape, len(test)
    # Two more columns: one of zeros for short draws, and one through which the product subtracts |a|^2 / 2.
    A, B = np.zeros((p + 2, n_train), train.dtype), np.zeros((p + 2, n_test), test.dtype)
    A[:p], B[:p], B[-1] = train.T, test.T, -0.5
    draws = np.column_stack([draws, np.full(len(draws), p + 1)])
    found = np.empty((min(k, n_train), len(draws), n_test), np.intp)
    step = max(1, _CACHED_VALUES // (n_train * n_test + draws.shape[1] * (n_train + n_test)))
    row_starts = np.arange(step * n_test).reshape(step, n_test) * n_train
    for start in range(0, len(draws), step):
        a, b = (columns.take(draws[start : start + step], axis=0) for columns in (A, B))
        a[:, -1] = np.einsum("dji,dji->di", a, a)
        closeness = b.mT @ a
        for place in found[:, start : start + step]:  # for a few neighbours, far faster than a partition
            closeness.argmax(axis=2, out=place)
            closeness.ravel()[row_starts[: len(a)] + place] = -np.inf
    return found


def average_recall(neighbours: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return the unweighted average recall of each draw, from its `nearest` rows and the classes of both sides.

    A vote weighs one over the size of its class, and a tie goes to the nearest neighbour.
    """
    votes, train_sizes, sizes = train[neighbours], np.bincount(train), np.bincount(test)
    is_right, most = np.zeros(votes.shape[1:], bool), np.zeros(votes.shape[1:])
    for vote in votes:
        support = (votes == vote).sum(axis=0, dtype=np.min_scalar_type(len(votes))) / train_sizes[vote]
        is_right ^= (support > most) & (is_right ^ (vote == test))
        np.maximum(most, support, out=most)
    return is_right @ (1 / sizes[test]) / np.count_nonzero(sizes)


def explained_variance(neighbours: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return, for each draw, one minus the squared error of the neighbours' mean of standardised targets."""
    errors = (np.square(a[neighbours].mean(axis=0) - b).mean(axis=1) for a, b in zip(train.T, test.T, strict=True))
    return 1 - sum(errors) / train.shape[1]


def credit_draws(
    Z: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, draws: np.ndarray, n_neighbors: int
) -> Credits:
    """Return each column's summed credit, and the variance of a dummy's. ``y`` holds classes or, if 2-D, quantities.

    A draw's credit is its score less the mean score of its sweep. A dummy takes the credit of a random draw of each
    sweep without adding to it, so its sum has a mean of 0 and a variance that needs no simulation.
    """
    neighbours = nearest(Z[train], Z[test], draws.reshape(-1, draws.shape[2]), n_neighbors)
    scores = (average_recall if y.ndim == 1 else explained_variance)(neighbours, y[train], y[test])
    scores = scores.reshape(draws.shape[:2])
    credit = scores - scores.mean(axis=1, keepdims=True)
    sums = np.bincount(draws.ravel(), np.repeat(credit, draws.shape[2]))
    return Credits(sums[: Z.shape[1]], np.square(credit).mean(axis=1).sum())
