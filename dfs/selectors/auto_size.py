"""``n_features_to_select="auto"``: the smallest size within one standard error of the best."""

import logging

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.targets import numbered
from dfs.engine.executor import Executor
from dfs.engine.placement import held_whole_if_small
from dfs.scoring.curves import (
    MOST_FEATURES,
    Trial,
    affordable,
    most_rows,
    predict_sizes,
    size_grid,
    tune,
    within_one_error,
)
from dfs.scoring.folds import Split, make_folds, subsample, varies
from dfs.scoring.learners import LinearOrGaussian
from dfs.scoring.metrics import Scorer
from dfs.scoring.rankings import Ranker, rank_each
from dfs.scoring.repeats import repeated_rows

logger = logging.getLogger(__name__)

_N_FOLDS = 5
_STEPS = (1, 1.5, 2, 3, 5, 7)
_MOST_ROWS = 8000  # that the learner trains on; rankings use all training rows
_ENOUGH_HELD_ROWS = 4000
_ENOUGH_HELD_GROUPS = 20
_ENOUGH_HELD_OF_A_CLASS = 100


def choose_size(ranker: Ranker, executor: Executor, data: Dataset, seed: int) -> int:
    """Cross-validate a ranker on placed data, by group if it has groups, and return the size to keep.

    Each fold ranks its own training rows. Sizes are scored by UAR or R^2, with the better of a linear and a
    Gaussian kernel model.
    """
    (n_rows, n_features), target = data.source.shape, data.target
    rows = np.flatnonzero(~repeated_rows(executor, data, np.arange(n_rows)))
    folds = []
    for fold in make_folds(target, data.groups, rows, _N_FOLDS, seed):
        if varies(target, fold.train):
            folds.append(fold)
            if _enough(data, folds):
                break  # on a tall table, further rankings would cost much and add little
    if not folds or not varies(target, np.concatenate([fold.held for fold in folds])):
        size = min(n_features, n_rows, MOST_FEATURES)
        logger.warning(f"Too few rows or groups can be held out to choose a size. Keeping {size:,} features.")
        return size

    splits = [
        fold._replace(
            train=subsample(target.values, fold.train, _MOST_ROWS, seed),
            held=subsample(target.values, fold.held, _ENOUGH_HELD_ROWS, seed),
        )
        for fold in folds
    ]
    learner = LinearOrGaussian()
    sizes = affordable(executor, learner, most_rows(splits), size_grid(n_features, _STEPS))
    data = held_whole_if_small(executor, data)
    selections = rank_each(ranker, executor, data, [fold.train for fold in folds], sizes[-1])
    trials = [Trial(split, selection.columns, sizes) for split, selection in zip(splits, selections, strict=True)]
    predictions = np.concatenate(list(predict_sizes(executor, data, learner, trials)), axis=2)
    scorer = Scorer(target, np.concatenate([split.held for split in splits]), data.groups, data.weights)
    metric = target.size_metric
    size = sizes[within_one_error(metric, tune(scorer, metric, predictions)[1])]
    logger.info(f"Chose {size:,} features: the fewest within one standard error of the best, of up to {sizes[-1]:,}.")
    return size


def _enough(data: Dataset, folds: list[Split]) -> bool:
    """Return whether these folds hold out enough rows, groups and rows of each class to tell sizes apart."""
    held, target = np.concatenate([fold.held for fold in folds]), data.target
    if len(held) < _ENOUGH_HELD_ROWS:
        return False
    if data.groups is not None and numbered(data.groups[held]).max() + 1 < _ENOUGH_HELD_GROUPS:
        return False
    if target.classes is None:
        return varies(target, held)
    return np.bincount(target.values[held], minlength=target.n_columns).min() >= _ENOUGH_HELD_OF_A_CLASS
