"""Which rows are held out."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from dfs.data.targets import Survival, Target, numbered
from dfs.errors import DfsError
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
    if isinstance(target, Survival) and not target.event[rows].any():
        return False
    return len(values) > 1 and bool((values != values[0]).any())


def refuse_missing_groups(groups: np.ndarray) -> None:
    """Refuse rows without a group, which could be of any group that is learned from."""
    if (missing := pd.isna(groups) | (groups.astype(object) == "")).any():
        raise DfsError(
            f"{missing.sum():,} of {len(groups):,} rows have no group, so they could share one with the rows that they "
            "are predicted from. Fill the groups in on every row, as with ffill() if only each first row has one."
        )


def make_folds(
    target: Target,
    groups: np.ndarray | None,
    rows: np.ndarray,
    n_folds: int,
    seed: int,
    order: np.ndarray | None = None,
) -> list[Split]:
    """Cut ``rows`` into at most ``n_folds`` folds with a like spread of targets, and no group on both sides.

    Given an ``order``, each fold is a period, and learns from earlier periods alone.
    """
    if order is not None:
        return [fold for fold in _forward(order, groups, rows, n_folds, seed) if varies(target, fold.train)]
    strata = target.strata()[rows]
    if groups is not None:
        fold_of = _by_group(strata, numbered(groups[rows]), n_folds, seed)
    else:
        quantity = None if target.classes is not None else target.values[rows, 0]
        fold_of = _dealt(strata, quantity, n_folds, np.random.default_rng(seed))
    return [Split(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]


def _forward(order: np.ndarray, groups: np.ndarray | None, rows: np.ndarray, n_folds: int, seed: int) -> list[Split]:
    times = order[rows]
    period_of = np.searchsorted(np.sort(times), times) * (n_folds + 1) // len(rows)  # equal times stay together
    units = np.arange(len(rows)) if groups is None else numbered(groups[rows])
    turn_of = np.random.default_rng(seed).permutation(units.max() + 1)[units] % n_folds
    folds = []
    for turn, period in enumerate(np.unique(period_of)[1:]):
        earlier, held = period_of < period, period_of == period
        if np.isin(units[earlier], units[held]).mean() > 0.5:
            held &= turn_of == turn  # most groups last through both, so they take turns to be held out
        if held.any():
            folds.append(Split(rows[earlier & ~np.isin(units, units[held])], rows[held]))
    return folds


def _dealt(strata: np.ndarray, quantity: np.ndarray | None, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal the rows in order of target. Unlike `StratifiedKFold`, this takes rare classes and quantities too."""
    order = np.lexsort((rng.random(len(strata)), strata if quantity is None else quantity, strata))
    hands = np.tile(np.arange(n_folds), (-(-len(strata) // n_folds), 1))
    if quantity is not None:  # or the first fold would always get the lowest of each hand
        hands = rng.permuted(hands, axis=1)
    return hands.ravel()[np.argsort(order)]


def _by_group(strata: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    n_groups = groups.max() + 1
    if n_groups <= n_folds:
        return groups
    stratify = strata.any() and n_groups <= _MOST_STRATIFIED_GROUPS and np.bincount(strata).max() >= n_folds
    splitter = (StratifiedGroupKFold if stratify else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    fold_of = np.empty(len(groups), np.int64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splitter.split(groups, strata, groups)):
            fold_of[held] = fold
    return fold_of


def subsample(target: Target, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Return at most ``most`` of ``rows``, at random and sorted.

    A tenth of the sample goes to all classes alike, so that rare ones stay learnable. Others keep their shares.
    """
    even_share = 0.0 if target.classes is None else 0.1
    return rows[sample_rows(target.strata()[rows], most, np.random.default_rng(seed), even_share)]
