"""SLCCA on blocks that are wider than they are tall, through the products of their rows."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from dfs.data.source import Piece
from dfs.engine.executor import Executor
from dfs.engine.table import Table
from dfs.numerics.geometry import batches, pick, spans
from dfs.selectors.bases import Bases
from dfs.selectors.slcca import kernel
from dfs.selectors.slcca.plan import Plan, Section, runs_of


class Result(NamedTuple):
    """What some blocks of a section gave."""

    section: int
    places: np.ndarray  # of their columns in it
    saliency: np.ndarray
    correlations: np.ndarray


def solve_dual_sections(
    executor: Executor, table: Table, rows: Bases, plan: Plan, model: kernel.Model, sections: list[Section]
) -> Iterator[Result]:
    """Solve a few iterations for each pass over the columns, then map all their solutions back in one more."""
    shared_rows, everyone = executor.put(rows), range(table.shape[0])
    slabs = [
        {
            span: table.piece(everyone, pick(section.columns, span))
            for span in spans(len(section.columns), plan.dual_width)
        }
        for section in sections
    ]
    for start in range(0, max(len(section.labels) for section in sections), plan.iterations_per_map):
        turns = [
            (i, pieces, labels)
            for i, pieces in enumerate(slabs)
            if len(labels := sections[i].labels[start : start + plan.iterations_per_map])
        ]
        passes = [(sections[i], pieces, some) for i, pieces, labels in turns for some in batches(labels, plan.depth)]
        groups = [
            [
                ([(pieces[span], some[:, span.start : span.stop]) for span in run], shared_rows, section.n_labels)
                for run in runs_of(list(pieces), plan.n_passes, table.source.streams)
            ]
            for section, pieces, some in passes
        ]
        sums = executor.accumulate("kernel matrices", _kernels, groups)
        tasks = [
            (total, partition, section.n_labels, section.n_blocks, shared_rows, model)
            for total, (section, _, some) in zip(sums, passes, strict=True)
            for partition in range(len(some))
        ]
        solutions = executor.map("solve blocks", _solve, tasks)
        solved = [
            [np.array(part) for part in zip(*islice(solutions, len(labels)), strict=True)] for *_, labels in turns
        ]
        del sums, tasks, solutions

        maps = []
        for (_, pieces, labels), (duals, ties, _) in zip(turns, solved, strict=True):
            shared = executor.put((np.ascontiguousarray(np.moveaxis(duals, 2, 0)), ties))
            maps += [(piece, labels[:, span.start : span.stop], shared) for span, piece in pieces.items()]
        saliencies = executor.map("map back", _map_back, maps)
        for (i, pieces, _), (*_, correlations) in zip(turns, solved, strict=True):
            saliency = np.concatenate(list(islice(saliencies, len(pieces))))
            yield Result(i, np.arange(len(saliency)), saliency, np.vstack(list(correlations)))


def _kernels(slabs: list[tuple[Piece, np.ndarray]], rows: Bases, n_labels: int) -> np.ndarray:
    n = len(rows.targets)
    sums = np.zeros((1 + len(slabs[0][1]) * (n_labels - 1), n * (n + 1) // 2))
    for piece, labels in slabs:
        kernel.add_partition_kernels(sums, rows.load(piece), labels, n_labels)
    return sums


def _solve(
    sums: np.ndarray, partition: int, n_labels: int, n_blocks: int, rows: Bases, model: kernel.Model
) -> kernel.Solution:
    """Return the dual weights, ties and correlations of one partition's blocks."""
    kernels = (
        kernel.project_out(kernel.partition_kernel(sums, partition, b, n_labels), rows.given) for b in range(n_blocks)
    )
    duals, ties, correlations = map(
        np.array, zip(*(kernel.solve_dual(K, rows.targets, model) for K in kernels), strict=True)
    )
    duals -= rows.given @ (rows.given.T @ duals)
    return kernel.Solution(duals if rows.root is None else duals * rows.root[:, None], ties, correlations)


def _map_back(piece: Piece, labels: np.ndarray, solved: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    duals, ties = solved  # (rows, iterations, blocks, c) and (iterations, blocks, c, c)
    weights = (duals.reshape(len(duals), -1).T @ piece.load()).reshape(*duals.shape[1:], -1)
    saliency = kernel.saliency(weights.swapaxes(2, 3), ties)
    return (saliency * (labels[:, None] == np.arange(duals.shape[2])[:, None])).sum(axis=(0, 1))
