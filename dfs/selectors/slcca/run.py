"""SLCCA: sum the columns' saliency over the blocks of every partition (Özkaptan 2014, fig. 3.3)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, islice
from typing import Any, NamedTuple

import numpy as np

from dfs.data.source import Piece, take
from dfs.engine.executor import Executor
from dfs.engine.session import inline_executor
from dfs.engine.table import Table
from dfs.numerics import blas
from dfs.numerics.geometry import batches, pick, spans
from dfs.selectors.bases import Bases
from dfs.selectors.slcca import kernel
from dfs.selectors.slcca.dual import Result, solve_dual_sections
from dfs.selectors.slcca.plan import PANEL, Plan, Section, blocks_per_task, runs_of

BlockSolver = Callable[[np.ndarray, np.ndarray], kernel.Solution]  # (Z, Q)


class Solved(NamedTuple):
    """What some blocks gave."""

    saliency: np.ndarray
    correlations: np.ndarray  # one row for each block


class Totals(NamedTuple):
    """What all blocks gave."""

    saliency: np.ndarray
    n_draws: np.ndarray  # the blocks that each column was in
    correlations: np.ndarray


class GramTile(NamedTuple):
    """A tile of ``Z'Z``. One on the diagonal also has its rows of ``Z'[given, targets]``."""

    products: np.ndarray
    cross: np.ndarray


@dataclass(frozen=True)
class Run:
    """One SLCCA run on ``table``, which holds the usable columns alone."""

    executor: Executor
    table: Table
    rows: Bases
    plan: Plan
    model: kernel.Model
    solver: BlockSolver  # for the formulations that hold a block, or its triangular factor

    def saliency(self) -> Totals:
        """Solve every block."""
        self.executor.follow(self.plan)
        total, draws, correlations = np.zeros(self.table.shape[1]), np.zeros(self.table.shape[1], np.int64), []
        planned, solve = self.plan.sections(), self._apart if self.plan.whole_sections else self._together
        while sections := list(islice(planned, self.plan.at_once)):
            for section, (saliency, found) in zip(sections, solve(sections), strict=True):
                total[section.columns] += saliency
                draws[section.columns] += (section.labels < section.n_blocks).sum(axis=0)
                correlations.append(found)
        return Totals(total, draws, np.vstack(correlations))

    def _together(self, sections: list[Section]) -> Iterable[Solved]:
        """Return each section's saliency and correlations, spreading every step over tasks."""
        solve = {"gram": self._gram, "triangle": self._triangle, "direct": self._direct, "dual": self._dual}
        totals = [np.zeros(len(section.columns)) for section in sections]
        correlations: list[list[np.ndarray]] = [[] for _ in sections]
        for i, places, saliency, found in solve[self.plan.formulation](sections):
            np.add.at(totals[i], places, saliency)
            correlations[i].append(found)
        return map(Solved, totals, map(np.vstack, correlations))

    def _apart(self, sections: list[Section]) -> Iterable[Solved]:
        """Return the same from one task for each section."""
        shared = self.executor.put(self.rows), self.plan, self.model, self.solver
        tasks = [(s.labels, s.n_labels, self.table.select(s.columns), *shared) for s in sections]
        return self.executor.map("solve sections", _solve_section, tasks)

    def _dual(self, sections: list[Section]) -> Iterator[Result]:
        return solve_dual_sections(self.executor, self.table, self.rows, self.plan, self.model, sections)

    def _gram(self, sections: list[Section]) -> Iterator[Result]:
        runs = runs_of(spans(self.table.shape[0]), 1, self.table.source.streams)
        panels = [spans(len(section.columns), PANEL) for section in sections]
        bases = [self.executor.put([self.rows.take(rows) for rows in run]) for run in runs]  # every tile needs them
        groups = []
        for section, its_panels in zip(sections, panels, strict=True):
            tables = [self.table.select(pick(section.columns, panel)) for panel in its_panels]
            pieces = [[[t.piece(rows, range(t.shape[1])) for rows in run] for run in runs] for t in tables]
            for low, high in combinations_with_replacement(pieces, 2):
                groups.append(list(zip(bases, *([high] if low is high else [high, low]), strict=True)))
        tiles = iter(self.executor.accumulate("Gram matrices", _gram_tile, groups))
        n_given = self.rows.given.shape[1]
        inputs = [(list(islice(tiles, len(p) * (len(p) + 1) // 2)), p, n_given, self.model) for p in panels]
        return self._solve(sections, _solve_from_gram, lambda i, blocks: (blocks, *inputs[i]))

    def _triangle(self, sections: list[Section]) -> Iterator[Result]:
        groups = [
            [(self.rows.take(rows), self.table.piece(rows, section.columns)) for rows in spans(self.table.shape[0])]
            for section in sections
        ]
        factors = self.executor.accumulate("triangular factors", _factor, groups, kernel.triangle)
        counts = self.rows.given.shape[1], self.rows.targets.shape[1]
        return self._solve(sections, _solve_from_factor, lambda i, blocks: (blocks, factors[i], *counts, self.solver))

    def _direct(self, sections: list[Section]) -> Iterator[Result]:
        everyone, rows = range(self.table.shape[0]), self.executor.put(self.rows)
        if self.plan.holds_section:
            tasks = [(self.table.piece(everyone, section.columns),) for section in sections]
            held = list(self.executor.hold("read sections", Piece.load, tasks))

        def piece(i: int, block: np.ndarray) -> Piece:
            if self.plan.holds_section:
                return Piece(_copy_of, (held[i], everyone, block))
            return self.table.piece(everyone, sections[i].columns[block])

        return self._solve(
            sections, _solve_from_data, lambda i, blocks: ([piece(i, b) for b in blocks], rows, self.solver)
        )

    def _solve(
        self, sections: list[Section], function: Callable[..., Any], task: Callable[[int, Any], tuple[Any, ...]]
    ) -> Iterator[Result]:
        size = blocks_per_task(min(self.table.shape[0], self.plan.block_width))
        shares = [(i, blocks) for i, section in enumerate(sections) for blocks in batches(list(section.blocks()), size)]
        results = self.executor.map("solve blocks", partial(_summarise, function), [task(*share) for share in shares])
        for (i, blocks), (saliency, correlations) in zip(shares, results, strict=True):
            yield Result(i, np.concatenate(blocks), saliency, correlations)


def _solve_section(labels: np.ndarray, n_blocks: int, table: Table, rows: Bases, plan: Plan, *fit: Any) -> Solved:
    section = Section(np.arange(table.shape[1]), labels, n_blocks, n_blocks)
    with inline_executor(plan.memory) as executor:
        (result,) = Run(executor, table, rows, plan, *fit)._together([section])
    return result


def _summarise(solve: Callable[..., Iterator[kernel.Solution]], *arguments: Any) -> Solved:
    saliencies, correlations = zip(
        *((kernel.saliency(s.weights, s.ties), s.correlations) for s in solve(*arguments)), strict=True
    )
    return Solved(np.concatenate(saliencies), np.array(correlations))


def _gram_tile(bases: list[Bases], *sides: list[Piece]) -> GramTile:
    """Return a tile on the diagonal, of one side's pieces, or below it, of two sides'."""
    tile: Any = None
    cross: Any = 0
    for rows, *pieces in zip(bases, *sides, strict=True):
        Z = rows.load(pieces[0])
        if len(pieces) == 1:
            tile = blas.products(Z, of_rows=False) if tile is None else blas.add_products(tile, Z, of_rows=False)
            cross = cross + Z.T @ np.hstack([rows.given, rows.targets])
        elif tile is None:
            tile = Z.T @ rows.load(pieces[1])
        else:
            tile += Z.T @ rows.load(pieces[1])
        del Z  # before the next slab is read
    return GramTile(tile, np.asarray(cross))


def _solve_from_gram(
    blocks: Sequence[np.ndarray], tiles: list[GramTile], panels: list[range], n_given: int, model: kernel.Model
) -> Iterator[kernel.Solution]:
    cross = np.vstack([tile.cross for tile in tiles if tile.cross.ndim])
    for block in blocks:
        parts = [slice(*np.searchsorted(block, (panel.start, panel.stop))) for panel in panels]
        offsets = [block[part] - panel.start for part, panel in zip(parts, panels, strict=True)]
        gram = np.zeros((len(block), len(block)))
        for (low, high), tile in zip(combinations_with_replacement(range(len(panels)), 2), tiles, strict=True):
            gram[parts[high], parts[low]] = tile.products.take(offsets[high], axis=0).take(offsets[low], axis=1)
        blas.add_products(gram, cross[block, :n_given].copy(), of_rows=True, scale=-1)
        yield kernel.solve_gram(gram, cross[block, n_given:], model)


def _factor(rows: Bases, piece: Piece) -> np.ndarray:
    return kernel.triangle(np.hstack([rows.given, rows.load(piece), rows.targets]))


def _solve_from_factor(
    blocks: Sequence[np.ndarray], R: np.ndarray, n_given: int, n_targets: int, solver: BlockSolver
) -> Iterator[kernel.Solution]:
    # Without its first rows and columns, the factor is that of what the given columns leave unexplained.
    return (solver(R[n_given:, n_given + block], R[n_given:, -n_targets:]) for block in blocks)


def _copy_of(Z: np.ndarray, rows: range, columns: np.ndarray) -> np.ndarray:
    return np.require(take(Z, rows, columns), requirements=["C", "O"])


def _solve_from_data(pieces: Sequence[Piece], rows: Bases, solver: BlockSolver) -> Iterator[kernel.Solution]:
    for piece in pieces:
        Z = rows.load(piece)
        if rows.given.shape[1]:
            Z -= rows.given @ (rows.given.T @ Z)
        yield solver(Z, rows.targets)


def solve_lfda(Z: np.ndarray, Q: np.ndarray, model: kernel.Model, codes: np.ndarray, **options: Any) -> kernel.Solution:
    """Solve a block by LFDA, whose directions count by the roots of their eigenvalues (section 3.1)."""
    from dfs.numerics.lfda import lfda

    W, eigenvalues = lfda(Z, codes, Q.shape[1], ridge=model.ridge_for(float(np.vdot(Z, Z))), **options)
    strengths = np.pad(np.sqrt(eigenvalues), (0, Q.shape[1] - len(eigenvalues)))
    return kernel.Solution(W * np.sqrt(eigenvalues * (model.n_samples - 1)), np.eye(len(eigenvalues)), strengths)
