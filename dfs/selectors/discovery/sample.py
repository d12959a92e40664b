"""The rows of which the client holds whole columns, and what the tests of a job compare in them."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import RowData
from dfs.data.targets import numbered
from dfs.engine.executor import Executor
from dfs.engine.table import Table
from dfs.numerics.clipping import clipped_scores
from dfs.numerics.moments import Scaling
from dfs.numerics.sampling import sample_rows
from dfs.selectors.discovery.comparisons import Comparison, comparisons, units_in_time, units_of
from dfs.selectors.discovery.kernel import Hypotheses, terms_of
from dfs.selectors.features.kernel import LEAST_EVIDENCE
from dfs.selectors.job import FEWEST_MISSING, Job, Standing, Status

logger = logging.getLogger(__name__)

MOST_ROWS = 100_000


class Use(NamedTuple):
    """What whole columns are fetched for, with the peak bytes that each row then takes, working copies included."""

    name: str
    per_column: int
    per_target: int
    per_given: int  # a covariate's column, or an included one
    remedy: str

    def require(self, executor: Executor, data: RowData, n_columns: int, n_included: int = 0, held: int = 0) -> None:
        """Refuse a run that has no room for so many columns, beside ``held`` bytes of others.

        Fewer rows would fit, but the result would then depend on the machine.
        """
        n_rows = min(len(data.target.values), MOST_ROWS)
        n_given = n_included + (0 if data.covariates is None else data.covariates.matrix().shape[1])
        per_row = self.per_column * n_columns + self.per_target * data.target.n_columns + self.per_given * n_given
        what = f"{self.name}, which holds {n_rows:,} rows of the leading features,"
        executor.require_held(held + n_rows * per_row, what, f"Raise `memory`, or {self.remedy}")


FDR = Use("fdr", 44, 64, 160, "rank without fdr")
SUMMARY = Use("The summary", 28, 64, 64, "ask for fewer with n_leading, or for none with --no-summary")
GROUPED_SUMMARY = FDR._replace(name=SUMMARY.name, remedy=SUMMARY.remedy)  # its p-values come from the same tests


class Columns(NamedTuple):
    """Some of the job's columns, standardised, in the sample's rows."""

    values: np.ndarray
    indices: np.ndarray  # sorted


class Sample(NamedTuple):
    """All rows or, of a taller table, `MOST_ROWS` of them."""

    rows: np.ndarray
    table: Table
    weights: np.ndarray

    @classmethod
    def of(cls, job: Job, even_share: float) -> "Sample":
        """Draw the rows. ``even_share`` of them go to all classes alike, which keeps rare ones."""
        table, weights = job.table, job.data.weights
        rows = sample_rows(job.data.target.strata(), MOST_ROWS, np.random.default_rng(job.seed), even_share)
        if len(rows) < table.shape[0]:
            table = table.over(table.source.view(rows))
        return cls(rows, table, np.ones(len(rows)) if weights is None else weights[rows])

    def take(self, places: np.ndarray) -> "Sample":
        return Sample(self.rows[places], self.table.over(self.table.source.view(places)), self.weights[places])

    def fetch(self, job: Job, indices: np.ndarray, use: Use, held: int = 0) -> Columns:
        """Return some columns, if there is room to use them beside ``held`` bytes of others."""
        if not indices.size:
            return Columns(np.empty((len(self.rows), 0)), indices)
        use.require(job.executor, job.data, len(indices), len(job.included), held)
        indices = np.sort(indices)
        return Columns(self.table.fetch(job.executor, indices), indices)


def without_repeats(job: Job, sample: Sample, leaders: Columns) -> tuple[Sample, Columns]:
    """Leave out rows that copy others, as after oversampling. Only a likeness in the leaders starts that search."""
    own = leaders.values[:, : np.searchsorted(leaders.indices, job.n_features)]
    outlines = (own @ np.random.default_rng(0).standard_normal((own.shape[1], 4))).round(2)
    if len(np.unique(outlines, axis=0)) == len(outlines):
        return sample, leaders
    from dfs.scoring.repeats import repeated_rows

    source = sample.table.source.view(columns=range(job.n_features))
    data = replace(job.data.take(sample.rows), source=source)
    is_repeat = repeated_rows(job.executor, data, np.arange(len(sample.rows)))
    if not is_repeat.any():
        return sample, leaders
    logger.info(f"Copies of other rows, which add no evidence for fdr: {is_repeat.sum():,}.")
    kept = np.flatnonzero(~is_repeat)
    return sample.take(kept), leaders._replace(values=leaders.values[kept])


def two_level_columns(job: Job, standing: Standing) -> np.ndarray:
    """Return the ranked categories that have two levels and are in no group. Their codes serve as numbers."""
    columns = np.array(sorted(j for j, levels in job.data.schema.levels.items() if len(levels) == 2), np.intp)
    if standing.head is not None:
        columns = columns[np.bincount(standing.head)[standing.head[columns]] == 1]
    return columns[standing.status[columns] == Status.RANKED]


def hypotheses_of(job: Job, rate: float) -> Hypotheses:
    """Return the features that are tested, and how each of the job's columns counts."""
    feature_of = job.features(np.arange(job.table.shape[1]))
    n_columns = np.bincount(feature_of[job.columns], minlength=job.n_features)
    # An indicator of gaps is made only where it looks telling, so it is a chance even where there is none.
    n_chances = np.maximum(n_columns, 1 + (job.table.missing[: job.n_features] >= FEWEST_MISSING))
    saw_target = np.zeros(len(feature_of), bool) if job.evidence is None else job.evidence >= LEAST_EVIDENCE
    return Hypotheses(rate, int(np.count_nonzero(n_columns)), feature_of, n_chances[feature_of], saw_target)


def comparisons_in(job: Job, sample: Sample) -> list[Comparison]:
    """Return the comparisons that the rows' groups or order allow, adjusted for what is given and for its bends."""
    target, groups, order = job.data.target, job.data.groups, job.data.order
    targets = target.matrix()[sample.rows]
    if target.classes is not None and target.n_columns == 2:
        targets = targets[:, :1]
    given = job.given()[sample.rows]
    if given.size:
        given = np.hstack([given, *terms_of(Scaling.of(given).apply(given))])
    if groups is None and order is not None:
        units = units_in_time(sample.weights, order[sample.rows])
    else:
        units = units_of(sample.weights, None if groups is None else numbered(groups[sample.rows]))
    return comparisons(clipped_scores(targets, sample.weights).astype(np.float64), given, units)
