"""Random subset feature selection (Rasanen and Pohjalainen 2013): score draws of columns by nearest neighbours."""

import numpy as np


def sample_rows(classes: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to ``size`` random rows, sorted, from each class in turn so that rare ones are not lost."""
    shuffled = rng.permutation(len(classes))
    by_class, counts = shuffled[np.argsort(classes[shuffled], kind="stable")], np.bincount(classes)
    turn = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(by_class[np.argsort(turn + rng.random(len(turn)))[:size]])


def held_out(classes: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of a random half of the groups or, without several groups, of half of each class."""
    if groups is not None and len(present := np.unique(groups)) > 1:
        return np.isin(groups, rng.permutation(present)[::2])
    mask = np.zeros(len(classes), bool)
    mask[np.lexsort((rng.random(len(classes)), classes))[1::2]] = True
    return mask


def nearest(train: np.ndarray, test: np.ndarray, k: int) -> np.ndarray:
    """Return the ``k`` training rows nearest to each test row, nearest first. Both arrays are columns by rows."""
    closeness = test.T @ train
    closeness -= np.einsum("ij,ij->j", train, train) / 2
    rows = np.arange(len(closeness))
    found = np.empty((len(rows), min(k, train.shape[1])), np.intp)
    for place in found.T:  # for a few neighbours, far faster than a partition
        place[:] = closeness.argmax(axis=1)
        closeness[rows, place] = -np.inf
    return found


def average_recall(neighbours: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return the unweighted average recall of each draw, for ``neighbours`` of shape (n_draws, n_test, k).

    A vote weighs one over the size of its class, and a tie goes to the nearest neighbour.
    """
    votes = train[neighbours]
    support = (votes[..., None] == votes[..., None, :]).sum(axis=-1) / np.bincount(train)[votes]
    predicted = np.take_along_axis(votes, support.argmax(axis=-1)[..., None], axis=-1)[..., 0]
    sizes = np.bincount(test)
    return (predicted == test) @ (1 / sizes[test]) / np.count_nonzero(sizes)


def explained_variance(neighbours: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return, for each draw, one minus the squared error of the neighbours' mean of standardised targets."""
    return np.array([1 - np.square(train[draw].mean(axis=1) - test).mean() for draw in neighbours])


def credit_draws(
    Z: np.ndarray, y: np.ndarray, is_test: np.ndarray, draw_of: np.ndarray, n_neighbors: int
) -> np.ndarray:
    """Return each feature's summed credit: the scores of its draws, less the running mean of all scores.

    ``draw_of[s, j]`` is the draw of sweep s that feature j joins. Features beyond the columns of ``Z`` are dummies,
    which take the credit of their draws but add nothing to them. ``y`` holds class codes or, if 2-D, quantities.
    """
    train, test = (np.ascontiguousarray(Z[rows].T) for rows in (~is_test, is_test))
    n_draws = int(draw_of.max()) + 1
    draws = (sweep[: Z.shape[1]] == draw for sweep in draw_of for draw in range(n_draws))
    neighbours = np.array([nearest(train[drawn], test[drawn], n_neighbors) for drawn in draws])
    scores = (average_recall if y.ndim == 1 else explained_variance)(neighbours, y[~is_test], y[is_test])
    credit = scores - np.cumsum(scores) / np.arange(1, len(scores) + 1)
    return np.take_along_axis(credit.reshape(-1, n_draws), draw_of, axis=1).sum(axis=0)


def deal(n_columns: int, n_dummies: int, subset_size: int, n_sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Return a ``draw_of`` for `credit_draws`: each sweep deals out every column, and every dummy, exactly once."""
    n_draws = max(2, round(n_columns / subset_size)) if n_columns > 1 else 1
    columns = rng.permuted(np.tile(np.arange(n_columns) % n_draws, (n_sweeps, 1)), axis=1)
    return np.hstack([columns, rng.integers(n_draws, size=(n_sweeps, n_dummies))])
