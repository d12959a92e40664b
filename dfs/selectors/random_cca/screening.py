"""Choose the finalists: by the first round's evidence, by kernel CCA on random tiles, and by products of pairs."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from dfs.data.grid import is_sparse
from dfs.engine.blocks import copy_blocks, copy_columns
from dfs.engine.executor import Executor, add
from dfs.engine.table import Table
from dfs.numerics.clipping import Clipping
from dfs.numerics.geometry import SLAB, STRIP, as_slice, batches, best_first, spans
from dfs.numerics.trends import Evidence
from dfs.selectors.random_cca import kernel
from dfs.selectors.random_cca import plan as planning
from dfs.selectors.random_cca.kernel import Kernel, Rows, Sample
from dfs.selectors.random_cca.rounds import Cell, Known, cell_of

_KERNELS = (Kernel(sharpness=0.5, ridge=0.1, share=1),)
_MINOR_SHARE = 1 / 16  # of the places, for each kind of evidence that only a few columns can have
_PAIR_LIMIT = 2.0  # standard deviations; bounded factors keep two rare columns from scoring by one shared row


class Screened(NamedTuple):
    """The outcome of screening. Columns are counted among those that entered it."""

    table: Table  # of the finalists
    finalists: np.ndarray
    carried: np.ndarray  # their saliencies
    rule: Clipping | None  # as the kernel round found it
    dropped: np.ndarray  # best first
    unscreened: Sample | None  # columns that were picked without regard to the targets


class Cut(NamedTuple):
    """What the first round makes of the columns."""

    survivors: np.ndarray  # sorted
    dropped: np.ndarray  # best first
    places: np.ndarray  # of the survivors
    is_unscreened: np.ndarray  # of the survivors


class Judged(NamedTuple):
    """What the kernel round says of a slab's columns."""

    saliency: np.ndarray
    rule: Clipping
    unscreened: Sample


class Paired(NamedTuple):
    """For each column of two sets, its largest score in a pair with one of the other set."""

    first: np.ndarray
    second: np.ndarray


def screen(
    executor: Executor,
    plan: planning.Screening,
    table: Table,
    evidence: Evidence,
    known: Known,
    rng: np.random.Generator,
) -> Screened:
    """Return the finalists among the table's columns, given the first round's evidence."""
    survivors, dropped, places, is_unscreened = _first_cut(evidence, plan.n_survivors)
    evidence, n_columns = evidence.take(survivors), table.shape[1]
    table = _survivors(executor, plan, table, survivors)
    sample, sampled = _sample(executor, table, known, rng)

    saliency, rule, unscreened = _kernel_round(executor, sample, sampled, is_unscreened, rng)
    # The first round saw every row, so it counts for more where the kernels saw only some.
    rankings = [(saliency, 1), (-places, table.shape[0] / sample.shape[0] / 4)]
    nonlinear = _if_sure(evidence.curved, n_columns)
    if plan.n_paired:
        paired = np.sort(best_first(-places)[: plan.n_paired])
        strength = np.full(len(survivors), -np.inf)
        strength[paired] = _pair_round(executor, sample.select(paired), sampled, rng)
        rankings.append((strength, _MINOR_SHARE))
        nonlinear = np.maximum(nonlinear, _if_sure(strength, len(paired) ** 2 // 2))
    # Among thousands of columns a kernel barely sees an effect that is mainly nonlinear, so it is vouched for.
    linear = np.maximum(evidence.linear, evidence.adjusted)
    share = np.where(nonlinear > np.maximum(linear, 0), np.minimum(nonlinear / max(linear.max(), 1), 1) ** 2, 0)
    saliency = np.where(share > 0, np.maximum(saliency, share * saliency.max()), saliency)
    order = best_first(-_places(rankings, len(survivors)))
    kept = np.sort(order[: planning.FINALISTS])
    return Screened(
        table.select(kept),
        survivors[kept],
        saliency[kept],
        Clipping(*(vector[kept] for vector in rule)),
        np.concatenate([survivors[order[planning.FINALISTS :]], dropped]),
        unscreened,
    )


def _first_cut(evidence: Evidence, n_survivors: int) -> Cut:
    linear, adjusted, curved, scatter = evidence
    places = _places([(linear, 1), (adjusted, 1), (curved, _MINOR_SHARE), (scatter, _MINOR_SHARE)], n_survivors)
    unscreened = planning.unscreened_columns(len(places), n_survivors)
    spare = np.arange(n_survivors)  # they fill the places if no column has any evidence
    placed = np.unique(np.concatenate([np.flatnonzero(places < np.inf), unscreened, spare]))
    is_unscreened = np.isin(placed, unscreened)
    kept = np.sort(best_first(np.where(is_unscreened, 0, -places[placed]))[:n_survivors])
    survivors, scores = placed[kept], np.maximum(linear, adjusted)
    scores[survivors] = np.inf
    return Cut(survivors, best_first(scores)[n_survivors:], places[survivors], is_unscreened[kept])


def _places(rankings: Sequence[tuple[np.ndarray, float]], n_places: int) -> np.ndarray:
    """Merge rankings, given as scores and shares. A column's place is the least of its ranks over their shares.

    Beyond ``n_places``, it may be infinite.
    """
    count = len(rankings[0][0])
    places = np.full(count, np.inf)
    for scores, share in rankings:
        # A lower rank than this would lose to the column's place in a ranking with a full share.
        n_useful = math.ceil(n_places * min(share, 1))
        least = np.partition(scores, -n_useful)[-n_useful] if n_useful < count else -np.inf
        judged = np.flatnonzero((scores >= least) & (scores > -np.inf))
        order = judged[best_first(scores[judged])]
        places[order] = np.minimum(places[order], np.arange(1, len(order) + 1) / share)
    return places


def _if_sure(scores: np.ndarray, n_tests: int) -> np.ndarray:
    """Return the normal scores that are well beyond the largest of so many by chance, and 0 for the others."""
    return np.where(scores > 1 + np.sqrt(2 * np.log(n_tests)), scores, 0)


def _survivors(executor: Executor, plan: planning.Screening, table: Table, columns: np.ndarray) -> Table:
    if not plan.n_copying:
        return table.select(columns)
    return table.select(columns).over(copy_columns(executor, table.source, columns, plan.n_shares))


def _sample(executor: Executor, table: Table, known: Known, rng: np.random.Generator) -> tuple[Table, Known]:
    """Return a slab's height of rows."""
    if table.shape[0] <= SLAB:
        return table, known
    rows = planning.mixed_rows(rng, table.shape[0])
    strips = [rows] if is_sparse(table.source) else batches(rows, STRIP)
    return table.over(copy_blocks(executor, table.source, strips, spans(table.shape[1]))), known.take(rows)


def _kernel_round(
    executor: Executor, table: Table, known: Known, is_unscreened: np.ndarray, rng: np.random.Generator
) -> Judged:
    parts = planning.column_slabs(rng, table.shape[1])
    seed = int(rng.integers(2**63))
    tasks = [(cell_of(table.select(part), known), is_unscreened[part], (seed, i)) for i, part in enumerate(parts)]
    results = list(executor.map(f"screen {table.shape[1]} columns", _judge_slab, tasks))
    back = np.argsort(np.concatenate(parts))
    saliency = np.concatenate([found.saliency for found in results])[back]
    unscreened = Sample(np.hstack([found.unscreened.Z for found in results]), results[0].unscreened.rows)
    return Judged(saliency, Clipping(*np.hstack([found.rule for found in results])[:, back]), unscreened)


def _judge_slab(cell: Cell, is_unscreened: np.ndarray, seed: tuple[int, ...]) -> Judged:
    """Cut a slab into random tiles, and pool their saliencies."""
    rng, (Z, rule) = np.random.default_rng(seed), cell.clipped()
    Q, F, w = cell.known.rows
    Z = kernel.partial_out(cell.known.without_covariates(Z), F, w)
    rows = Rows(kernel.partial_out(Q.copy(), F, w), F, w)
    bands = planning.deal(rng, len(Z), planning.TILE_ROWS)
    tilings = [planning.deal(rng, Z.shape[1], planning.TILE_COLUMNS) for _ in bands]
    saliencies = (
        kernel.band_saliency(Z[band], rows.take(band), _KERNELS, tiles)
        for band, tiles in zip(bands, tilings, strict=True)
    )
    total = reduce(add, saliencies)
    # An irrelevant column's level depends on its slab, and over many rows would outweigh faint effects.
    saliency = total._replace(rest=total.rest - np.median(total.rest)).pooled(len(bands))
    some = planning.unscreened_rows(len(Z))
    return Judged(saliency, rule, Sample(Z[some].compress(is_unscreened, axis=1), rows.take(some)))


def _pair_round(executor: Executor, table: Table, known: Known, rng: np.random.Generator) -> np.ndarray:
    """Return each column's largest correlation of the target with its product with another, as a normal score."""
    Q, _, w = known.rows
    target, shuffled = w * (Q @ rng.standard_normal(Q.shape[1])), rng.permutation(len(Q))
    # The rows with the most extreme targets hold most of the evidence.
    by_target, count = shuffled[np.argsort(target[shuffled], kind="stable")], planning.count_pair_rows(len(Q)) // 2
    rows = np.sort(np.concatenate([by_target[:count], by_target[-count:]]))
    target = target[rows] - target[rows].mean()
    target = (target / max(np.linalg.norm(target), 1e-30)).astype(np.float32)

    parts = planning.pair_parts(table.shape[1])
    cells = [(cell_of(table.select(np.asarray(part)), known, rows),) for part in parts]
    held = list(executor.hold("read extreme rows", _factors, cells))
    pairs = list(combinations_with_replacement(range(len(parts)), 2))
    results = executor.map("pair columns", _pair_scores, [(held[i], held[j], target, i == j) for i, j in pairs])
    strength = np.zeros(table.shape[1])
    for pair, found in zip(pairs, results, strict=True):
        for i, scores in zip(pair, found, strict=True):
            np.maximum(part := strength[as_slice(parts[i])], scores, out=part)
    # Products of correlated columns vary more than normal scores do, which the typical column shows.
    return strength / max(1, np.median(strength) / np.sqrt(2 * np.log(len(strength))))


def _factors(cell: Cell) -> np.ndarray:
    return np.clip(cell.clipped()[0], -_PAIR_LIMIT, _PAIR_LIMIT)


def _pair_scores(A: np.ndarray, B: np.ndarray, target: np.ndarray, is_same: bool) -> Paired:
    found, weighted = Paired(np.zeros(A.shape[1]), np.zeros(B.shape[1])), A * target[:, None]
    for i, j in product(range(0, A.shape[1], STRIP), range(0, B.shape[1], STRIP)):
        if not is_same or i <= j:
            a, b = slice(i, i + STRIP), slice(j, j + STRIP)
            scores = np.abs(weighted[:, a].T @ B[:, b])
            np.maximum(found.first[a], scores.max(axis=1), out=found.first[a])
            np.maximum(found.second[b], scores.max(axis=0), out=found.second[b])
    return found
