"""``n_features_to_select="auto"``: the smallest size that predicts held-out rows as well as the best."""

import logging

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.targets import Survival, numbered
from dfs.engine.executor import Executor
from dfs.engine.placement import held_whole_if_small
from dfs.scoring.choice import best_at_each_size, fewest_as_good
from dfs.scoring.curves import MOST_FEATURES, Trial, count_affordable, most_rows, predict_sizes, size_grid
from dfs.scoring.folds import Split, make_folds, refuse_missing_groups, subsample, varies
from dfs.scoring.learners import Cox, LinearOrGaussian
from dfs.scoring.metrics import BY_NAME, Metric
from dfs.scoring.predictions import Predictions, joined_by_place
from dfs.scoring.rankings import Fold, Ranker, rank_each
from dfs.scoring.repeats import repeated_rows
from dfs.scoring.scorer import CROSSED_VARIANCE, Scorer, beats

logger = logging.getLogger(__name__)

N_FOLDS = 5
_STEPS = (1, 1.5, 2, 3, 5, 7)
_MOST_ROWS = 8000  # that the learner trains on; rankings use all training rows
_ENOUGH_HELD_ROWS = 4000
_ENOUGH_HELD_GROUPS = 20
_ENOUGH_HELD_OF_A_CLASS = 100


def choose_size(ranker: Ranker, executor: Executor, data: Dataset, seed: int) -> int:
    """Cross-validate a ranker on placed data, by its groups and time order if any, and return the size to keep.

    Each fold ranks its own training rows. Sizes are scored by UAR or R^2, with the better of a linear and a
    Gaussian kernel model, or by the concordance of a Cox model. Covariates enter every model.
    """
    (n_rows, n_features), target = data.source.shape, data.target
    folds = _folds(executor, data, seed)
    if not folds or not varies(target, np.concatenate([fold.held for fold in folds])):
        size = min(n_features, n_rows, MOST_FEATURES)
        logger.warning(f"Too few rows or groups can be held out to choose a size. Keeping {size:,} features.")
        return size

    splits = [
        Split(subsample(target, fold.train, _MOST_ROWS, seed), subsample(target, fold.held, _ENOUGH_HELD_ROWS, seed))
        for fold in folds
    ]
    learner = Cox() if isinstance(target, Survival) else LinearOrGaussian()
    data, grid = held_whole_if_small(executor, data), size_grid(n_features, _STEPS)
    selections = list(rank_each(ranker, executor, data, [Fold(fold.train, grid[-1]) for fold in folds]))
    sizes = selections[0].usable(grid)
    if data.covariates is not None and not selections[0].n_included:
        sizes.insert(0, 0)
    widest = [max(selection.width(size) for selection in selections) for size in sizes]
    sizes = sizes[: count_affordable(executor, data, learner, most_rows(splits), widest)]
    trials = [
        Trial(split, selection.columns, [selection.width(size) for size in sizes])
        for split, selection in zip(splits, selections, strict=True)
    ]
    by_fold = [
        [[each.without_scores() for each in settings] for settings in by_size]
        for by_size in predict_sizes(executor, data, learner, trials)  # no metric here needs the scores of classes
    ]

    held, metric = [split.held for split in splits], BY_NAME[target.size_metric]
    scorer = Scorer(data, np.concatenate(held), inflation=CROSSED_VARIANCE, folds=held)
    by_size = [joined_by_place(folds_of_size) for folds_of_size in zip(*by_fold, strict=True)]
    settings = best_at_each_size(scorer, metric, sizes, by_size)
    return _verdict(scorer, metric, sizes, [by_setting[i] for i, by_setting in zip(settings, by_size, strict=True)])


def _verdict(scorer: Scorer, metric: Metric, sizes: list[int], by_size: list[Predictions]) -> int:
    """Return the size, and say what it rests on."""
    choice, chance = fewest_as_good(scorer, metric, sizes, by_size), scorer.chance(metric)
    chosen = scorer.versions(metric, by_size[choice])
    size, score = max(1, sizes[choice]), scorer.estimate(metric, chosen)
    # The best of many sizes and settings looks good by luck too, so it has to clear chance by a wider margin.
    margin = score._replace(low=score.low - score.error / 2)
    if not beats(metric.name, margin, chance):
        logger.warning(
            f"No number of features clearly beats chance on held-out rows: {metric.name} is {score.value:.2f} at best, "
            f"and a constant guess gets {chance:z.2f}. The {size:,} that are kept may be noise."
        )
    elif sizes[0] == 0 and scorer.symmetric(chosen - scorer.versions(metric, by_size[0])).low <= 0:
        logger.warning(
            "No number of features clearly beats the covariates alone on held-out rows. "
            f"The {size:,} that are kept may be noise."
        )
    else:
        logger.info(f"Chose {size:,} features: the fewest as good as the best, of up to {sizes[-1]:,}.")
    return size


def _folds(executor: Executor, data: Dataset, seed: int) -> list[Split]:
    if data.groups is not None:
        refuse_missing_groups(data.groups)
    in_time = np.arange(data.source.shape[0]) if data.order is None else np.argsort(data.order, kind="stable")
    rows = np.flatnonzero(~repeated_rows(executor, data, in_time))
    candidates = make_folds(data.target, data.groups, rows, N_FOLDS, seed, data.order)
    folds = []
    for fold in candidates if data.order is None else candidates[::-1]:  # the latest has the most to learn from
        if varies(data.target, fold.train):
            folds.append(fold)
            if _enough(data, folds):
                break  # on a tall table, further rankings would cost much and add little
    return folds


def _enough(data: Dataset, folds: list[Split]) -> bool:
    """Return whether these folds hold out enough rows, groups and rows of each class to tell sizes apart."""
    held, strata = np.concatenate([fold.held for fold in folds]), data.target.strata()
    if len(held) < _ENOUGH_HELD_ROWS or not varies(data.target, held):
        return False
    if data.groups is not None and numbered(data.groups[held]).max() + 1 < _ENOUGH_HELD_GROUPS:
        return False
    return np.bincount(strata[held], minlength=strata.max() + 1)[np.unique(strata)].min() >= _ENOUGH_HELD_OF_A_CLASS
