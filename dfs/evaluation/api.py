"""`dfs.evaluate`: compare selections on rows that they never saw."""

import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dfs.data.targets import TASKS
from dfs.engine.limits import Memory
from dfs.engine.session import open_executor
from dfs.errors import without_credentials
from dfs.evaluation.adapters import make_metric
from dfs.evaluation.all_features import usable_columns
from dfs.evaluation.comparison import Comparison
from dfs.evaluation.joining import make_study
from dfs.evaluation.learners import Grid, make_learner
from dfs.evaluation.protocols import make_protocol
from dfs.evaluation.results import Evaluation
from dfs.evaluation.run import Run
from dfs.evaluation.screening import screened
from dfs.evaluation.settings import as_arguments, call_of, checked_sizes, make_selectors, public_text, versions
from dfs.evaluation.study import DEV, TEST, TRAIN
from dfs.evaluation.tables import open_tables
from dfs.parameters import Columns, Scheduler, check_choice, check_count
from dfs.scoring.curves import size_grid
from dfs.selectors.registry import DEFAULT_METHOD

logger = logging.getLogger(__name__)


def evaluate(
    X: Any,
    y: Any = None,
    *,
    methods: Any = DEFAULT_METHOD,
    groups: Any = None,
    order: Any = None,
    covariates: Any = None,
    sample_weight: Any = None,
    keep: Columns = None,
    key: str | None = None,
    sizes: Iterable[int] | int | None = None,
    learner: Any = None,
    learner_grid: Grid | None = None,
    metric: Any = None,
    positive: Any = None,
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
    n_jobs: int | None = None,
    memory: Memory = None,
    random_state: int | None = 0,
    storage_options: Mapping[str, Any] | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Find how many features to keep, and how well they predict rows that had no part in any choice.

    Scaling, imputation, ranking and tuning see training rows only, and copies of a row count once. Whatever describes
    the rows, such as ``y`` and ``groups``, takes one value per row, or the name of a column of ``X``.

    Parameters
    ----------
    X : array, frame, sparse matrix, Dask collection, zarr array, store or file, of shape (n_samples, n_features)
    y : array-like or str, optional
        What to predict: classes, quantities, or survival as in scikit-survival. Defaults to the store's or file's
        target. Rows without a value are left out.
    methods : str, selector, list of these, or dict of these by name, default="random-cca"
        Selectors of dfs or of scikit-learn. The first is the one whose features are recommended.
    groups : array-like, str or False, optional
        Speakers, subjects or batches, which no fold splits. Defaults to a store's, or to a column by which rows plainly
        share a subject. False splits by rows all the same.
    order : array-like or str, optional
        Numbers or dates. No fold, inner ones included, learns from rows later than those it predicts.
    covariates : array-like, frame or names, optional
        They enter every model and every ranking, are never counted, and are a baseline by themselves.
    sample_weight : array-like or str, optional
        For rankings, learners and scores.
    keep : names or indices, optional
        Columns to rank although they look like identifiers.
    key : str, optional
        The layer of an AnnData, or "raw"; or a file's array or sheet. Later tables are read from the same one.
    sizes : iterable of int, optional
        The numbers of features to try. By default 1, 2, 5, 10, ... up to 1,000.
    learner : {"svm", "cox", "elm", "elm-linear", "trees", "msklpda-knn", "msklpda-ridge"} or estimator, optional
        By default "svm", or "cox" for survival. An estimator that takes missing values and categories gets them as
        they are, and any other gets standardised numbers.
    learner_grid : dict of lists, optional
        The learner's settings to tune, as for `GridSearchCV`.
    metric : str or scorer, optional
        What sizes and settings are chosen by: "uar", "accuracy", "auc", "average_precision" or "log_loss"; "rmse",
        "mae" or "r2"; "c_index"; or a scikit-learn scorer or its name. By default the first for the task, or R^2 for
        several targets.
    positive : label, optional
        Of two classes, the one to detect, for average precision and scorers given by name. By default the later in
        sorted order, as in scikit-learn.
    cv : int or splitter, default=5
    test, dev : table, tuple (X, y), or dict with "X" and any of "y", "groups", "covariates" and so on, optional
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
        Whether to add the F test, all features, and the covariates or included features alone.
    max_rows : int, optional
        Learners use a random sample of any larger table: by default 25,000 rows, 5,000 for "elm" and 2,000 for
        MS-KLPDA. Rankings always use every training row.
    task : {"auto", "classification", "regression", "survival"}, default="auto"
    scheduler, n_jobs, memory
        As for the selectors.
    random_state : int or None, default=0
        Seeds the folds, and every selector and learner that has no seed of its own. None draws a seed.
    storage_options : dict, optional
        Passed to fsspec for URLs, those of selectors' checkpoints too.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    Evaluation
    """
    seed = int(np.random.default_rng().integers(2**31)) if random_state is None else random_state
    seed = check_count("random_state", seed, least=0) % 2**32
    selectors = make_selectors(methods, baselines, seed, storage_options)
    given_task = None if check_choice("task", task or "auto", *TASKS) == "auto" else task
    tables = {TRAIN: X} | {role: table for role, table in ((DEV, dev), (TEST, test)) if table is not None}
    wanted = {"y": y, "groups": groups, "order": order, "covariates": covariates, "sample_weight": sample_weight}
    wanted |= {"rank_by": rank_by, "recordings": recordings, "split": split}

    opened = open_tables(
        tables, wanted, refit, key, task=given_task, keep=keep, storage_options=storage_options, scheduler=scheduler
    )
    study = make_study(opened, refit, positive)
    measure = make_metric(metric, study.data.target)
    model = make_learner(learner, learner_grid, study.data, seed)
    most_rows = model.max_rows if max_rows is None else check_count("max_rows", max_rows, least=10)
    n_features = len(usable_columns(study.data))
    grid = size_grid(n_features) if sizes is None else checked_sizes(sizes, n_features)

    with open_executor(scheduler, n_jobs=n_jobs, memory=memory) as executor:
        study = screened(executor, study, shared_groups)
        protocol = make_protocol(study, cv, refit, most_rows, seed)
        logger.info(f"Evaluating {study.data.target.task} on {len(study.roles):,} rows by {protocol.description}.")
        comparison = Comparison(executor, study, protocol, model, measure, verbose)
        run = Run(comparison, list(study.notes))
        fitting = run.affordable(grid, may_drop=sizes is None)
        outcomes = run.methods(selectors, fitting)
        first = next(iter(outcomes.values()))
        if baselines:
            outcomes |= run.baselines(first, fitting[-1])
        recommended = run.model(first, rows_are_limited=max_rows is not None)

    paths = {role: table for role, table in tables.items() if isinstance(table, str | os.PathLike)}
    settings = {
        "inputs": {role: without_credentials(os.fspath(path)) for role, path in paths.items()},
        **{role: v if isinstance(v, str) else "given as values" for role, v in wanted.items() if v is not None},
        **({"groups": "none"} if groups is False else {}),
        **({"key": key} if key else {}),
        **study.column_names,
        "protocol": protocol.description,
        "holds_for": protocol.holds_for,
        "cv": cv if isinstance(cv, int) else public_text(cv),
        "methods": {name: call_of(selector) for name, selector in selectors.items()},
        "sizes": fitting,
        "learner": without_credentials(model.name),
        "learner_grid": [as_arguments(setting) for setting in model.settings if setting],
        "metric": measure.name,
        "max_rows": most_rows,
        "seed": seed,
        "versions": versions(),
    }
    return Evaluation.of(comparison, outcomes, model=recommended, settings=settings, notes=run.notes)
