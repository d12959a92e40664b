"""The fit that all selectors share: open the input, make a job of it, and keep what the method returns."""

import inspect
import logging
import os
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dfs import __version__
from dfs.data.dataset import Dataset
from dfs.data.targets import Target, Task
from dfs.engine.cost import Stage, after_copying, describe, table_bytes, table_pass
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.placement import copying, place, workers_for
from dfs.engine.session import open_executor
from dfs.engine.table import Table, measure
from dfs.errors import DfsError, some_of
from dfs.ingestion.opening import open_dataset
from dfs.parameters import (
    Columns,
    Folder,
    RandomState,
    Together,
    check_count_or_share,
    draw_seed,
    find_columns,
)
from dfs.scoring.rankings import Selection
from dfs.selectors.discovery import run as discovery
from dfs.selectors.discovery.fitted import N_LEADING, Imprint, check_leading, summary_frame
from dfs.selectors.discovery.summary import Details, describe_features
from dfs.selectors.features.run import with_plain_columns, with_plain_target
from dfs.selectors.job import Job, Ranking, Standing, Status, Wishes, full_ranking, set_aside
from dfs.selectors.selection import RankedColumns
from dfs.selectors.transform import FittedColumns, labels_of

if TYPE_CHECKING:
    import pandas as pd

    from dfs.store.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_NOT_SETTINGS = ("n_features_to_select", "scheduler", "n_jobs", "memory", "checkpoint", "storage_options", "verbose")


def _report(target: Target, n_missing: int, status: np.ndarray) -> None:
    logger.info(f"Ranking {(status < Status.EXCLUDED).sum():,} features on {len(target.values):,} rows: {target}.")
    if n_missing:
        logger.info(f"{n_missing:,} missing values count as their column's mean.")
    for kind, last in (("Copies of other columns", Status.COPY), ("Constant or empty columns", Status.CONSTANT)):
        if count := int((status == last).sum()):
            logger.info(f"{kind}, ranked last: {count:,}.")


def _folds_stage(stages: Sequence[Stage], is_copied: bool) -> Stage:
    """Return the cost of ranking again on each fold of "auto"."""
    from dfs.selectors.auto_size import N_FOLDS

    ranking = stages[is_copied:]
    tasks, passes = sum(stage.tasks for stage in ranking), sum(stage.passes for stage in ranking)
    memory = max(stage.memory for stage in ranking)
    return Stage(f"rank {N_FOLDS} folds (at most)", N_FOLDS * tasks, N_FOLDS * passes, memory)


class Selector(RankedColumns):
    """A selector that ranks every column. A subclass sets its parameters and implements `_rank`."""

    include: Columns
    exclude: Columns
    keep: Columns
    keep_together: Together
    task: str
    n_jobs: int | None
    memory: Memory
    checkpoint: Folder
    verbose: bool
    random_state: RandomState = 0  # of a method that draws nothing
    n_missing_: int
    task_: Task
    _q_given_others: np.ndarray | None
    _details: dict[int, Details]  # by the number of leading features
    _imprint: Imprint | None = None
    _data: Dataset | None = None  # refers to the user's table, so no pickle holds it
    _finds_size = False  # whether the method finds a subset of its own
    _is_linear = False  # whether the method can adjust for covariates, and rank by survival

    @property
    def _is_published(self) -> bool:
        """Whether the method must run just as published: it then ranks copies, and is blind to missingness."""
        return False

    @abstractmethod
    def _rank(self, job: Job) -> Ranking:
        """Score the job's columns."""

    def _measure(self, executor: Executor, data: Dataset, wishes: Wishes) -> Table:
        """Read the table for its column statistics. A method may take more from that read."""
        return measure(executor, data.source, data.weights, data.schema.names)

    def _stages(self, executor: Executor, data: Dataset) -> Sequence[Stage]:
        """Check the parameters, and return the stages after the statistics, assuming that all columns are usable."""
        return ()

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        covariates: Any = None,
        order: Any = None,
        key: str | None = None,
    ) -> Self:
        """Rank the features.

        Parameters
        ----------
        X : array, frame, sparse matrix, Dask collection, zarr array or store, of shape (n_samples, n_features)
            A store may be given by its path or URL.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
            Classes, quantities, or survival as records of a boolean and a time. Defaults to a store's target.
        groups : array-like of shape (n_samples,), optional
            Speakers, subjects or batches, which are kept whole wherever rows are held out. Defaults to a store's.
        covariates : array or frame with one row for each sample, or names of per-row columns, optional
            Adjusted for, and never ranked. The CCA selectors and the F test take them.
        order : array-like of shape (n_samples,), or the name of a per-row column, optional
            The rows' times. No fold of "auto" then learns from later rows, and ``fdr`` allows for drift.
        key : str, optional
            The layer of an AnnData, or "raw"; or a file's array or sheet. `transform` reads the same one.
        """
        return self._fit(X, y, groups=groups, covariates=covariates, order=order, key=key)

    def _open(self, X: Any, y: Any, **row_data: Any) -> Dataset:
        options, scheduler = self.storage_options, self.scheduler
        return open_dataset(
            X, y, keep=self.keep, task=self.task, storage_options=options, scheduler=scheduler, **row_data
        )

    def _session(self, progress: bool = False) -> AbstractContextManager[Executor]:
        return open_executor(self.scheduler, progress, self.n_jobs, self.memory)

    def dry_run(self, X: Any, y: Any = None, *, covariates: Any = None, key: str | None = None) -> str:
        """Return the tasks, passes, bytes read and peak memory that `fit` would need, without reading the features."""
        data = self._open(X, y, covariates=covariates, key=key)
        with self._session() as executor:
            stages = self._checked_stages(executor, data)
            if self._wants_auto and not self._finds_size:
                stages.append(_folds_stage(stages, is_copied=copying(executor, data.source) is not None))
        return describe(stages, table_bytes(data.source))

    def _wishes(self, data: Dataset) -> Wishes:
        n_columns, schema = data.source.shape[1], data.schema
        included = find_columns("include", self.include, n_columns, schema.names)
        excluded = find_columns("exclude", self.exclude, n_columns, schema.names)
        if (both := np.intersect1d(included, excluded)).size:
            raise DfsError(f"Columns {some_of(both)} are in both include and exclude. Keep each in one.")
        if unranked := [j for j in included.tolist() if j in schema.passed_over]:
            name, reason = (
                unranked[0] if schema.names is None else schema.names[unranked[0]],
                schema.passed_over[unranked[0]],
            )
            raise DfsError(f"include lists {name!r}, which is passed over ({reason}). List it in keep too.")
        if self.keep_together is None:
            return Wishes(included, excluded, ())
        from dfs.selectors.features.together import column_sets

        return Wishes(
            included, excluded, column_sets(self.keep_together, n_columns, schema.names, self.storage_options)
        )

    def _count_vectors(self, data: Dataset) -> int:
        """Return how many values go with each row: its targets, its included columns and its covariates."""
        n_included = len(find_columns("include", self.include, data.source.shape[1], data.schema.names))
        n_covariates = 0 if data.covariates is None else data.covariates.matrix().shape[1]
        return data.target.n_columns + n_included + n_covariates

    def _checked_stages(self, executor: Executor, data: Dataset) -> list[Stage]:
        if self.n_features_to_select is not None and not self._wants_auto:
            check_count_or_share("n_features_to_select", self.n_features_to_select)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise DfsError(f"checkpoint is {self.checkpoint!r}; it must be a folder's path or URL.")
        if not self._is_linear and (data.covariates is not None or data.target.task == "survival"):
            wanted = "rank by survival" if data.covariates is None else "adjust for covariates"
            raise DfsError(
                f"{type(self).__name__} cannot {wanted}. Use RandomCCASelector, SLCCASelector or FTestSelector."
            )
        source = data.source
        testing = discovery.stages(self.fdr, source, workers_for(executor, source))
        statistics = table_pass("column statistics", source, workers_for(executor, source))
        copy = copying(executor, source)
        stages = after_copying(copy, [statistics, *self._stages(executor, data), *testing])
        largest = max(stages, key=lambda stage: stage.memory)
        executor.require(largest.memory, f"The stage {largest.name!r}", "give X smaller chunks" * (largest is copy))
        return stages

    def _fit(self, X: Any, y: Any, n_leading: int | None = None, **row_data: Any) -> Self:
        if self.fdr is not None and self.n_features_to_select is not None:
            raise DfsError("fdr decides how many features are selected, so n_features_to_select (-k) cannot. Give one.")
        data = self._open(X, y, **row_data)
        with self._session(self.verbose) as executor:
            self.fit_on(executor, data, n_leading)
        self._data = data
        labels = labels_of(X) if data.schema.names is None else data.schema.names
        self._columns = self._columns._replace(labels=labels)
        for note in data.notes:
            logger.info(note)
        if data.weights is not None and not self._is_linear:
            logger.warning(f"{type(self).__name__} defines no sample weights, so it ranks without the table's.")
        _report(data.target, self.n_missing_, self._status)
        total = self._n_candidates
        if isinstance(self.n_features_to_select, int) and self.n_features_to_select > total:
            message = f"n_features_to_select={self.n_features_to_select} exceeds the {total} features; all are kept."
            warnings.warn(message, stacklevel=3)
        if self._q_given_others is not None and not (self._q_given_others <= self.fdr).any():
            warnings.warn(discovery.nothing_found(self.fdr, data.groups), stacklevel=3)
        return self

    def fit_on(self, executor: Executor, data: Dataset, n_leading: int | None = None) -> Self:
        """Fit to data that is already open, as part of a larger run. With ``n_leading``, prepare `summary` too."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)  # an earlier fit's
        self._data, self._details, self._q_given_others = None, {}, None
        wishes = self._wishes(data)
        self._checked_stages(executor, data)
        discovery.require_room(executor, data, self.fdr, n_leading)
        data = replace(data, source=place(executor, data.source))
        job, standing, self._imprint = self._prepare(executor, data, wishes, self._seed())
        with executor.saving_to(self._open_checkpoint(job)):
            ranking = self._rank(job) if job.columns.size else Ranking(np.empty(0))
            if self.fdr is None:
                full = full_ranking(standing, job, ranking)
            else:
                full, self._q_given_others = discovery.discoveries_first(standing, job, ranking, self.fdr)
        if self._wants_auto and full.own_size is None:
            from dfs.selectors.auto_size import choose_size

            full = full._replace(own_size=choose_size(self, executor, data, self._seed()))
        self._record_features(job.n_features, data.schema.names)
        self._columns = FittedColumns(
            type(self).__name__, job.n_features, data.schema, data.schema.names, data.matrix, data.key, data.row_columns
        )
        self._full, self._status, self.copy_of_ = full, standing.status, standing.copy_of
        self.ranking_, self.scores_, self.own_size_ = full.ranks, full.scores, full.own_size
        self.task_ = data.target.task
        self.n_missing_ = int(job.table.missing[np.flatnonzero(standing.status < Status.EXCLUDED)].sum())
        if n_leading is not None:
            self._describe(job, standing, n_leading)
        return self

    def _prepare(self, executor: Executor, data: Dataset, wishes: Wishes, seed: int) -> tuple[Job, Standing, Imprint]:
        """Measure a placed table, set aside what needs no ranking, and turn the rest into plain columns."""
        plain = with_plain_target(data if self._is_linear else replace(data, weights=None))
        table = self._measure(executor, plain, wishes)
        standing = set_aside(table, data.schema, wishes, as_published=self._is_published)
        job = Job(executor, plain, table, standing.having(Status.RANKED), standing.having(Status.INCLUDED), seed)
        job = with_plain_columns(job, wishes.together, sees_missing=not self._is_published)
        return job, standing, Imprint.of(wishes, seed, table)

    def summary(self, n_leading: int = N_LEADING) -> "pd.DataFrame":
        """Return a row for each feature, best first, with what it does. docs/discoveries.md explains the columns.

        The first call reads the table of the fit again, and refuses if that has changed.

        Parameters
        ----------
        n_leading : int, default=100
            How many features get ``adds`` and ``stand_ins``. All that ``fdr`` selects do too.
        """
        check_is_fitted(self, "ranking_")
        if check_leading(n_leading) not in self._details:
            if self._data is None:
                raise DfsError(
                    "A saved or copied selector does not carry its table, which summary() must read. Call summary() "
                    "before saving, and it is saved too; or fit again."
                )
            with self._session(self.verbose) as executor:
                return self.summary_on(executor, self._data, n_leading)
        n_columns = len(self.ranking_)
        names = getattr(self, "feature_names_in_", None)
        by_column = {
            "rank": self.ranking_,
            "column": np.arange(n_columns),
            "feature": np.array([f"x{j}" for j in range(n_columns)], object) if names is None else names,
            "score": self.scores_,
            "status": self.status_,
            "selected": self.get_support(),
        }
        return summary_frame(self._details[n_leading], by_column, self._q_given_others, self.copy_of_)

    def fit_summary(self, X: Any, y: Any = None, n_leading: int = N_LEADING, **row_data: Any) -> "pd.DataFrame":
        """Fit, with the arguments of `fit`, and return the `summary`. That reads the table once less than both do."""
        inspect.signature(self.fit).bind(X, y, **row_data)
        return self._fit(X, y, check_leading(n_leading), **row_data).summary(n_leading)

    def summary_on(self, executor: Executor, data: Dataset, n_leading: int = N_LEADING) -> "pd.DataFrame":
        """Return the `summary` as part of a larger run, given the data of `fit_on`."""
        assert self._imprint
        data = replace(data, source=place(executor, data.source))
        job, standing, imprint = self._prepare(executor, data, self._imprint.wishes, self._imprint.seed)
        self._imprint.require_same(imprint)
        self._describe(job, standing, n_leading)
        return self.summary(n_leading)

    def _describe(self, job: Job, standing: Standing, n_leading: int) -> None:
        full, n_discovered = self._full, 0 if self._q_given_others is None else self.own_size_ or 0
        n_ranked = full.count_features(int((standing.status <= Status.RANKED).sum()))
        n_columns = full.count_columns(min(max(n_leading, n_discovered), n_ranked))
        self._details[n_leading] = describe_features(job, standing, np.argsort(full.ranks)[:n_columns], self.task_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_data", "_imprint")}

    @property
    def needs_client(self) -> bool:
        """Whether a fit must run in the user's process: only that saves checkpoints."""
        return self.checkpoint is not None

    def rank_fold(self, executor: Executor, data: Dataset, depth: int, n_described: int = 0) -> Selection:
        """Fit a copy as part of a larger run, and return at least its ``depth`` best columns."""
        # A greedy search goes only as deep as it is asked to.
        fitted = clone(self).set_params(n_features_to_select=depth).fit_on(executor, data, n_described or None)
        summary = fitted.summary(n_described).head(n_described).copy() if n_described else None
        full, depth = fitted._full, fitted._size
        own_size = None if full.own_size is None else fitted.set_params(n_features_to_select=None)._size
        depth = max(depth, own_size or 0)
        best = np.flatnonzero(full.ranks <= full.count_columns(depth))
        n_included = full.count_features(int((fitted._status == Status.INCLUDED).sum()))
        ends = None if full.ends is None else full.ends[:depth]
        return Selection(best[np.argsort(full.ranks[best])], own_size, n_included, ends, summary)

    def _seed(self) -> int:
        if self.random_state is None and self.checkpoint is not None:
            return 0  # a fresh seed could never resume
        return draw_seed(self.random_state)

    def _settings(self) -> dict[str, Any]:
        """Return the parameters that can change the ranking."""
        return {name: value for name, value in self.get_params(deep=False).items() if name not in _NOT_SETTINGS}

    def _open_checkpoint(self, job: Job) -> "Checkpoint | None":
        if self.checkpoint is None:
            return None
        import joblib

        from dfs.store.checkpoint import Checkpoint

        settings, data = self._settings() | {"random_state": job.seed}, job.data
        covariates = None if data.covariates is None else data.covariates.values
        rows = (data.target.task, data.target.values, data.weights, data.groups, data.order, covariates)
        run = (__version__, type(self).__name__, settings, job.columns, job.table.digest(), rows)
        return Checkpoint(self.checkpoint, joblib.hash(run, "sha1"), self.storage_options)


class WeightedSelector(Selector):
    """A selector whose method is a linear fit at heart, and so takes weights, covariates and survival."""

    _is_linear = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        covariates: Any = None,
        order: Any = None,
        key: str | None = None,
    ) -> Self:
        """Rank the features.

        Parameters
        ----------
        X, y, groups, covariates, order, key
            As for any selector: features in any container or a store, targets, and what else is known of the rows.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as two rows, and a row of weight 0 is left out.
        """
        return self._fit(X, y, groups=groups, sample_weight=sample_weight, covariates=covariates, order=order, key=key)
