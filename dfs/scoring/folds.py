"""Which rows are held out."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from dfs.data.targets import Target, numbered
from dfs.numerics.sampling import sample_rows

_MOST_STRATIFIED_GROUPS = 2000  # stratifying is slow beyond this, and chance alone balances so many


class Split(NamedTuple):
    """Sorted rows to learn from, and sorted rows to predict."""

    train: np.ndarray
    held: np.ndarray

    def within(self, kept: np.ndarray) -> "Split":
        """Return the split with only the rows of the mask ``kept``."""
        return Split(self.train[kept[self.train]], self.held[kept[self.held]])


def varies(target: Target, rows: np.ndarray) -> bool:
    """Return whether there is anything to learn from these rows."""
    values = target.values[rows]
    return len(values) > 1 and bool((values != values[0]).any())


def make_folds(target: Target, groups: np.ndarray | None, rows: np.ndarray, n_folds: int, seed: int) -> list[Split]:
    """Cut ``rows`` into at most ``n_folds`` folds with a like spread of targets, keeping every group whole."""
    values = target.values[rows]
    if groups is None:
        fold_of = _dealt(values if values.ndim == 1 else values[:, 0], n_folds, np.random.default_rng(seed))
    else:
        fold_of = _by_group(values, numbered(groups[rows]), n_folds, seed)
    return [Split(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]


def _dealt(values: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal the rows in order of target. Unlike `StratifiedKFold`, this takes rare classes and quantities too."""
    order = np.lexsort((rng.random(len(values)), values))
    hands = np.tile(np.arange(n_folds), (-(-len(values) // n_folds), 1))
    if values.dtype.kind == "f":  # or the first fold would always get the lowest of each hand
        hands = rng.permuted(hands, axis=1)
    return hands.ravel()[np.argsort(order)]


def _by_group(values: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    n_groups = groups.max() + 1
    if n_groups <= n_folds:
        return groups
    stratify = values.ndim == 1 and n_groups <= _MOST_STRATIFIED_GROUPS and np.bincount(values).max() >= n_folds
    splitter = (StratifiedGroupKFold if stratify else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    fold_of = np.empty(len(groups), np.int64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splitter.split(groups, values, groups)):
            fold_of[held] = fold
    return fold_of


def subsample(y: np.ndarray, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Return at most ``most`` of ``rows``, at random and sorted. ``y`` holds class codes or, if 2-D, quantities.

    A tenth of the sample goes to all classes alike, so that rare ones stay learnable. Others keep their shares.
    """
    classes = y[rows] if y.ndim == 1 else np.zeros(len(rows), np.intp)
    return rows[sample_rows(classes, most, np.random.default_rng(seed), even_share=0.1)]
