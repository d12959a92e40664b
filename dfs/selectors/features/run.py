"""Turn a job's features into the plain columns that methods rank, and its target into classes or quantities.

The new columns follow the table's own, which keep their places. `Job.feature_of` leads back from each to its feature.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Piece, Source
from dfs.data.targets import Quantities, Survival, numbered
from dfs.engine.blocks import gather, tall_piece
from dfs.engine.table import Table, cross_products, measure
from dfs.numerics.cox import RiskSets, fit_cox
from dfs.numerics.geometry import SLAB, STRIP, pick, positions_by_label, spans
from dfs.numerics.moments import Scaling
from dfs.numerics.relevance import target_basis
from dfs.numerics.sampling import sample_rows
from dfs.selectors.bases import fitted_rows
from dfs.selectors.features import crossings, kernel
from dfs.selectors.features.kernel import Cut, Response, Summary
from dfs.selectors.features.sources import Beside, Gaps
from dfs.selectors.job import FEWEST_MISSING, Job

_CHANCE_OF_ANY = 0.05  # that noise adds a column for gaps, or for a crossing
_N_LEADERS = 2  # the categories that other features are crossed with
_MOST_CROSSED = 512  # columns of a table
_COVARIATE_RIDGE = 0.1  # keeps the fit finite for a batch without events
_VALUES_PER_TASK = 2**20  # unless one feature has more
_MOST_FITTED_VALUES = 2**23  # of one feature; a taller one is fitted on a sample of rows


class _Feature(NamedTuple):
    """Some of the table's columns, and how to sum them up."""

    columns: np.ndarray
    summarise: Callable[..., list[Summary]]


class _Outline(NamedTuple):
    """Of each column of some summaries: its feature's place in the batch, and that feature's evidence."""

    places: np.ndarray
    evidence: np.ndarray


def with_plain_target(data: Dataset) -> Dataset:
    """Return the data with survival as a quantity: the events that a Cox model of the covariates leaves unexplained."""
    if not isinstance(data.target, Survival):
        return data
    sets, risk = RiskSets.of(data.target.time, data.target.event, data.weights), np.zeros(data.source.shape[0])
    if data.covariates is not None:
        basis = target_basis(data.covariates.matrix()) * np.sqrt(len(risk))
        risk = basis @ fit_cox(basis, sets, _COVARIATE_RIDGE)
    return replace(data, target=Quantities.of(sets.residuals(risk)))


def with_plain_columns(job: Job, together: Sequence[np.ndarray], sees_missing: bool) -> Job:
    """Return the job with summaries for its categories and for each set of ``together``, and its telling gaps."""
    levels, used = job.data.schema.levels, np.concatenate([job.columns, job.included])
    categories = np.intersect1d(list(levels), used).astype(np.int64) if levels else used[:0]
    if sees_missing:
        job = _with_gaps(job, np.setdiff1d(used[job.table.missing[used] >= FEWEST_MISSING], categories))
    if categories.size:
        summarise = [partial(kernel.summarise_levels, cuts=(Cut(len(levels[j]) + 1),)) for j in categories.tolist()]
        job = _summarised(job, list(map(_Feature, categories[:, None], summarise)), "categories")
    if sets := _columns_of(job, together):
        job = _summarised(job, [_Feature(columns, kernel.summarise_columns) for columns in sets], "groups")
    return job if job.feature_of is None else replace(job, columns=job.columns[job.table.spread[job.columns] > 0])


def _columns_of(job: Job, together: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the job's columns that belong to each set of features, if it has several."""
    if not together:
        return []
    label = np.full(job.table.shape[1], -1)
    label[np.concatenate(together)] = np.repeat(np.arange(len(together)), list(map(len, together)))
    members = positions_by_label(label[job.features(job.columns)], len(together))
    return [job.columns[places] for places in members if len(places) > 1]


def _with_gaps(job: Job, columns: np.ndarray) -> Job:
    """Add an indicator of where a column is missing, wherever that says something of the target."""
    if not columns.size:
        return job
    n_rows, (root, _, targets) = job.table.shape[0], fitted_rows(replace(job, included=job.included[:0]))
    rate = job.table.missing[columns] / n_rows
    spread = np.sqrt(rate * (1 - rate))
    listed = Gaps(job.table.source.view(columns=columns), lists_few=True)
    gaps = Table(listed, rate, spread, 0 * columns, np.where(spread, spread, 1))
    weighted = targets if root is None else targets * root[:, None] / np.sqrt(np.square(root).mean())
    explained = np.square(cross_products(job.executor, gaps, np.arange(len(columns)), weighted)).sum(axis=1) / n_rows
    n_targets = targets.shape[1]
    found = kernel.beta_evidence(np.minimum(explained, 1 - 1e-15), n_targets / 2, max(1, n_rows - n_targets - 1) / 2)
    least = max(kernel.LEAST_EVIDENCE, np.log(len(columns) / _CHANCE_OF_ANY))
    # A column that is constant where it is known has nothing else to offer.
    telling = np.flatnonzero((spread > 0) & ((found > least) | (job.table.spread[columns] == 0)))
    if not telling.size:
        return job
    indicators = Gaps(job.table.source.view(columns=columns[telling]))
    return _extended(job, indicators, columns[telling], np.full(len(telling), np.nan))


def _summarised(job: Job, features: list[_Feature], name: str) -> Job:
    """Replace the features' columns by their summaries."""
    members = np.concatenate([feature.columns for feature in features])
    sample, folds = _sample_and_folds(job, max(len(feature.columns) for feature in features), job.table.shape[0])
    response = _response(replace(job, included=np.setdiff1d(job.included, members)), sample, folds)
    job = _with_summaries(job, features, response, sample, folds, name)
    return replace(job, columns=np.setdiff1d(job.columns, members), included=np.setdiff1d(job.included, members))


def with_crossings(job: Job) -> Job:
    """Return the job with a further column for the features whose effect differs between a category's levels."""
    leaders = _leading_categories(job)
    if not leaders:
        return job
    fitted, crossed = job.with_included, np.union1d(job.features(job.columns), leaders)
    sample, folds = _sample_and_folds(job, len(fitted), crossings.count_rows(job.table.shape[0]))
    n_levels = {j: len(levels) for j, levels in job.data.schema.levels.items()}
    choose = partial(crossings.best_crossings, columns=crossed, n_levels=n_levels, leaders=leaders)
    pieces = [tall_piece(job.executor, job.table.source, sample, columns) for columns in (fitted, crossed)]
    scaling = Scaling(job.table.mean, job.table.scale, kernel.CLIP).take(fitted)
    task = (*pieces, scaling, _response(job, sample, folds), choose)
    response, best = job.executor.get(next(job.executor.hold("try crossings", _try_crossings, [task])))
    summarise = partial(crossings.summarise_crossing, least=np.log(len(crossed) * len(leaders) / _CHANCE_OF_ANY))
    features = [_Feature(crossing.columns, partial(summarise, cuts=crossing.cuts)) for crossing in best]
    return _with_summaries(job, features, response, sample, folds, "crossings") if features else job


def _leading_categories(job: Job) -> list[int]:
    """Return the strongest categories, where the table has rows enough to cross them."""
    if job.evidence is None or len(job.columns) > _MOST_CROSSED:
        return []
    levels, columns = job.data.schema.levels, job.with_included
    telling = columns[job.evidence[columns] > kernel.LEAST_EVIDENCE]
    by_evidence = dict.fromkeys(job.features(telling[np.argsort(-job.evidence[telling], kind="stable")]).tolist())
    strongest = [j for j in by_evidence if j in levels][:_N_LEADERS]
    most_cells = crossings.most_cells(crossings.count_rows(job.table.shape[0]))
    return [j for j in strongest if len(levels[j]) * crossings.N_BINS <= most_cells]


def _try_crossings(
    fitted: Piece, crossed: Piece, scaling: Scaling, response: Response, choose: Callable[..., list[crossings.Crossing]]
) -> tuple[Response, list[crossings.Crossing]]:
    left = crossings.unexplained(fitted.load(), scaling, response)
    return left, choose(crossed.load(), response=left)


def _with_summaries(
    job: Job, features: list[_Feature], response: Response, sample: np.ndarray, folds: np.ndarray, name: str
) -> Job:
    """Fit summaries on a sample of the rows, and append their values for all rows."""
    executor, source, n_rows = job.executor, job.table.source, job.table.shape[0]
    widest = max(len(feature.columns) for feature in features)
    n_levels = max(len(job.data.schema.levels.get(int(feature.columns[0]), ())) for feature in features)
    memory = 8 * len(sample) * (5 * widest + 4 * response.targets.shape[1] + response.given.shape[1])
    memory += 24 * kernel.N_FOLDS * n_levels * min(kernel.MOST_COLUMNS, response.targets.shape[1])
    executor.require(memory, f"A feature of {max(widest, n_levels):,} columns or levels", "make that feature smaller")

    batches, shared = _batched(features, len(sample)), executor.put(response)
    columns = [np.concatenate([feature.columns for feature in batch]) for batch in batches]
    tasks = [(tall_piece(executor, source, sample, c), b, shared) for b, c in zip(batches, columns, strict=True)]
    fitted = list(executor.hold(f"sum up {name}", _fit, tasks))
    outlines = list(executor.map(f"count {name}", _outline, [(handle,) for handle in fitted]))
    starts = np.cumsum([0, *(len(outline.places) for outline in outlines)])

    if not starts[-1]:
        return job

    def piece(rows: range, some: range) -> Piece:
        i = int(np.searchsorted(starts, some.start, side="right")) - 1  # past any batch without columns
        return Piece(_apply, (source.piece(rows, columns[i]), batches[i], fitted[i], pick(folds, rows)))

    row_starts = np.array([rows.start for rows in spans(n_rows, 8 * SLAB)])
    summaries = gather(executor, piece, (n_rows, int(starts[-1])), np.float32, (row_starts, np.unique(starts)[:-1]))
    origins = [batch[place].columns[0] for batch, each in zip(batches, outlines, strict=True) for place in each.places]
    return _extended(job, summaries, np.array(origins), np.concatenate([outline.evidence for outline in outlines]))


def _sample_and_folds(job: Job, width: int, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows on which features this wide are fitted, and every row's fold.

    Groups of rows stay whole: a level that names a subject must not pass for a predictor.
    """
    rng, groups = np.random.default_rng(job.seed), job.data.groups
    units = np.arange(job.table.shape[0]) if groups is None or not (codes := numbered(groups)).any() else codes
    folds = rng.permutation(units.max() + 1)[units] % kernel.N_FOLDS
    n_rows = min(most_rows, max(SLAB, _MOST_FITTED_VALUES // width))
    return sample_rows(job.data.target.strata(), n_rows, rng), folds


def _response(job: Job, rows: np.ndarray, folds: np.ndarray) -> Response:
    weights = np.ones(len(rows)) if job.data.weights is None else job.data.weights[rows]
    given, root = target_basis(job.given()[rows], weights), np.sqrt(weights)
    targets = target_basis(job.data.target.matrix()[rows], weights, given)
    return Response(root, np.column_stack([root / np.linalg.norm(root), given]), targets, folds[rows])


def _batched(features: list[_Feature], n_rows: int) -> list[list[_Feature]]:
    ends = np.cumsum([len(feature.columns) for feature in features])
    numbers = (ends - 1) // min(STRIP, max(1, _VALUES_PER_TASK // n_rows))
    return [[features[i] for i in run] for run in np.split(range(len(ends)), 1 + np.flatnonzero(np.diff(numbers)))]


def _split(piece: Piece, batch: list[_Feature]) -> list[np.ndarray]:
    return np.hsplit(np.asfortranarray(piece.load()), np.cumsum([len(feature.columns) for feature in batch])[:-1])


def _fit(piece: Piece, batch: list[_Feature], response: Response) -> list[list[Summary]]:
    return [feature.summarise(X, response=response) for feature, X in zip(batch, _split(piece, batch), strict=True)]


def _outline(fitted: list[list[Summary]]) -> _Outline:
    widths = [sum(summary.values.shape[2] for summary in summaries) for summaries in fitted]
    evidence = [summaries[0].evidence if summaries else np.nan for summaries in fitted]
    return _Outline(np.repeat(np.arange(len(fitted)), widths), np.repeat(evidence, widths))


def _apply(piece: Piece, batch: list[_Feature], fitted: list[list[Summary]], folds: np.ndarray) -> np.ndarray:
    parts = zip(_split(piece, batch), fitted, strict=True)
    return np.hstack([summary.apply(X, folds) for X, summaries in parts for summary in summaries], dtype=np.float32)


def _extended(job: Job, source: Source, origins: np.ndarray, evidence: np.ndarray) -> Job:
    """Append columns, each ranked or included as the column of ``origins`` that it came from."""
    table, added = job.table, measure(job.executor, source, job.data.weights)
    names = ("mean", "spread", "missing", "scale", "signature")
    statistics = {name: np.hstack([getattr(table, name), getattr(added, name)]) for name in names}
    table = Table(Beside(table.source, added.source), **statistics, products=None, evidence=None)
    new, is_included = np.arange(job.table.shape[1], table.shape[1]), np.isin(origins, job.included)
    earlier = np.full(job.table.shape[1], np.nan) if job.evidence is None else job.evidence
    return replace(
        job,
        data=replace(job.data, source=table.source),
        table=table,
        columns=np.concatenate([job.columns, new[~is_included]]),
        included=np.concatenate([job.included, new[is_included]]),
        feature_of=job.features(np.concatenate([np.arange(job.table.shape[1]), origins])),
        evidence=np.concatenate([earlier, evidence]),
    )
