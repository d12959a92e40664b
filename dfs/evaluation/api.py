"""`dfs.evaluate`: compare selections on rows that they never saw."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from dfs.data.targets import TASKS, Target
from dfs.engine.session import open_executor
from dfs.errors import without_credentials
from dfs.evaluation.all_features import obstacle
from dfs.evaluation.comparison import ALL_FEATURES, Comparison
from dfs.evaluation.learners import Grid, make_learner
from dfs.evaluation.protocols import make_protocol
from dfs.evaluation.results import Evaluation
from dfs.evaluation.screening import screened
from dfs.evaluation.settings import as_arguments, call_of, checked_sizes, make_selectors, public_text, versions
from dfs.evaluation.study import DEV, TEST, TRAIN, open_study
from dfs.parameters import Scheduler, check_choice, check_count
from dfs.scoring.curves import affordable, size_grid
from dfs.scoring.names import METRICS
from dfs.selectors.registry import DEFAULT_METHOD

logger = logging.getLogger(__name__)


def evaluate(
    X: Any,
    y: Any = None,
    *,
    methods: Any = DEFAULT_METHOD,
    groups: Any = None,
    sizes: Iterable[int] | int | None = None,
    learner: Any = "svm",
    learner_grid: Grid | None = None,
    metric: str | None = None,
    cv: Any = 5,
    test: Any = None,
    dev: Any = None,
    split: Any = None,
    refit: bool = False,
    shared_groups: bool = False,
    rank_by: Any = None,
    recordings: Any = None,
    baselines: bool = True,
    max_rows: int | None = None,
    task: str = "auto",
    scheduler: Scheduler = None,
    random_state: int | None = 0,
    storage_options: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Find how many features to keep, and how well they predict rows that had no part in any choice.

    Scaling, imputation, ranking and tuning see training rows only, and copies of a row count once. ``y``, ``groups``,
    ``split``, ``rank_by`` and ``recordings`` each take one value per row, or the name of a column of ``X``.

    Parameters
    ----------
    X : array, frame, sparse matrix, Dask collection, zarr array, store or file, of shape (n_samples, n_features)
    y : array-like or str, optional
        What to predict. Defaults to the store's or file's target. Rows without a value are left out.
    methods : str, selector, list of these, or dict of these by name, default="random-cca"
        The first is the one whose size is recommended.
    groups : array-like or str, optional
        Speakers, subjects or batches, which no fold splits. Defaults to a store's.
    sizes : iterable of int, optional
        The numbers of features to try. By default 1, 2, 5, 10, ... up to 1,000.
    learner : {"svm", "elm", "elm-linear", "trees", "msklpda-knn", "msklpda-ridge"} or estimator, default="svm"
        It is given standardised features without missing values.
    learner_grid : dict of lists, optional
        The learner's settings to tune, as for `GridSearchCV`.
    metric : {"uar", "accuracy", "rmse", "mae", "r2"}, optional
        What sizes and settings are chosen by. By default UAR, RMSE, or R^2 for several targets.
    cv : int or splitter, default=5
    test, dev : table, tuple (X, y), or dict with "X" and any of "y", "groups", "rank_by", "recordings", optional
        With ``test``, scores come from it. Size and setting are chosen on ``dev``, or else by folds of ``X``.
    split : array-like or str, optional
        "train", "dev" or "test" for each row of ``X``, in place of ``test`` and ``dev``.
    refit : bool, default=False
        Whether to rank and learn again on train plus dev before the test.
    shared_groups : bool, default=False
        Whether a group may have rows in more than one of train, dev and test. Scores then hold for known groups only.
    rank_by : array-like or str, optional
        A target for the selectors, if it differs from ``y``.
    recordings : array-like or str, optional
        Predictions are pooled for each recording, by majority or mean, before they are scored.
    baselines : bool, default=True
        Whether to add the F test and all features.
    max_rows : int, optional
        Learners use a random sample of any larger table: by default 25,000 rows, 5,000 for "elm" and 2,000 for
        MS-KLPDA. Rankings always use every training row.
    task : {"auto", "classification", "regression"}, default="auto"
    scheduler : str or Client, optional
        As for the selectors.
    random_state : int or None, default=0
        Seeds the folds, and every selector and learner that has no seed of its own. None draws a seed.
    storage_options : dict, optional
        Passed to fsspec for URLs.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    Evaluation
    """
    seed = int(np.random.default_rng().integers(2**31)) if random_state is None else random_state
    seed = check_count("random_state", seed, least=0) % 2**32
    selectors = make_selectors(methods, baselines, seed)
    given_task = None if check_choice("task", task or "auto", *TASKS) == "auto" else task
    tables = {TRAIN: X} | {role: table for role, table in ((DEV, dev), (TEST, test)) if table is not None}
    wanted = {"y": y, "groups": groups, "rank_by": rank_by, "recordings": recordings, "split": split}

    with ExitStack() as cleanup:
        study = open_study(tables, wanted, given_task, refit, storage_options)
        target, n_features = study.data.target, study.data.source.shape[1]
        metric = _checked_metric(metric, target)
        model = make_learner(learner, learner_grid, target, seed)
        max_rows = model.max_rows if max_rows is None else check_count("max_rows", max_rows, least=10)
        grid = size_grid(n_features) if sizes is None else checked_sizes(sizes, n_features)

        executor = cleanup.enter_context(open_executor(scheduler))
        study = screened(executor, study, shared_groups)
        protocol = make_protocol(study, cv, refit, max_rows, seed)
        logger.info(f"Evaluating {target.task} on {len(study.roles):,} rows by {protocol.description}.")

        comparison = Comparison(executor, study, protocol, model, metric, verbose)
        n_rows, notes = comparison.n_learned_rows, list(study.notes)
        if sizes is not None:  # sizes that were asked for are refused rather than dropped
            affordable(executor, model, n_rows, grid[-1:])
        if (fitting := affordable(executor, model, n_rows, grid)) != grid:
            notes.append(f"Sizes above {fitting[-1]:,} were not tried: they need more memory than a task has.")
        outcomes = {name: comparison.of_selector(name, selector, fitting) for name, selector in selectors.items()}
        if baselines and (reason := obstacle(executor, model, n_rows, n_features)):
            notes.append(f"The baseline of all features is left out: {reason}. A smaller max_rows may allow it.")
        elif baselines:
            outcomes[ALL_FEATURES] = comparison.of_all_features()

    if not protocol.sampled.all():
        notes.append(
            f"Learners were trained and scored on a random {protocol.sampled.sum():,} of the {len(study.roles):,} "
            "rows (max_rows). Rankings used every training row."
        )
    paths = {role: table for role, table in tables.items() if isinstance(table, str | os.PathLike)}
    settings = {
        "inputs": {role: without_credentials(os.fspath(path)) for role, path in paths.items()},
        **{role: v if isinstance(v, str) else "given as values" for role, v in wanted.items() if v is not None},
        "protocol": protocol.description,
        "cv": cv if isinstance(cv, int) else public_text(cv),
        "methods": {name: call_of(selector) for name, selector in selectors.items()},
        "sizes": fitting,
        "learner": without_credentials(model.name),
        "learner_grid": [as_arguments(setting) for setting in model.settings if setting],
        "metric": metric,
        "max_rows": max_rows,
        "seed": seed,
        "versions": versions(),
    }
    return Evaluation.of(comparison, outcomes, settings, notes)


def _checked_metric(metric: str | None, target: Target) -> str:
    if metric is not None:
        return check_choice(f"metric, for {target.task},", metric, *METRICS[target.task])
    # R^2 has no unit, so a target of large values cannot outweigh the others.
    return "r2" if target.classes is None and target.n_columns > 1 else METRICS[target.task][0]
