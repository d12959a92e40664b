"""MS-KLPDA on the engine: distances from the workers, the eigenproblems on the client."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from dfs.data.dataset import Dataset
from dfs.data.source import Source
from dfs.data.targets import Target
from dfs.engine.executor import Executor, Handle, Task, add, fold
from dfs.engine.machine import threads_for
from dfs.engine.table import Table, cross_products, measure
from dfs.errors import DfsError
from dfs.numerics.distances import signs
from dfs.numerics.geometry import pick
from dfs.numerics.moments import Scaling
from dfs.numerics.relevance import target_basis
from dfs.projections.msklpda.kernel import Solution, Solver, alternate
from dfs.projections.msklpda.landmarks import Landmarks, distances_to, distances_within
from dfs.projections.msklpda.mappings import Graphs, RowSums, center, mappings_from_sums, mixed_kernel, row_sums
from dfs.projections.msklpda.plan import task_memory


@dataclass(frozen=True, eq=False)
class Settings:
    """Checked parameters of `dfs.MSKLPDA`."""

    solver: Solver
    sigmas: np.ndarray
    sigmas_are_relative: bool  # to the root mean squared distance
    delta: float
    n_neighbors: int
    heat_width: float  # infinite for binary weights
    standardize: bool
    clip: float | None
    weight_features: bool
    copy_landmarks: bool


@dataclass(frozen=True, eq=False)
class Model:
    """All that projecting a new row takes."""

    scaling: Scaling
    landmarks: Landmarks
    sigmas: np.ndarray
    beta: np.ndarray
    A: np.ndarray
    offset: np.ndarray


def fit(
    session: Callable[[], AbstractContextManager[Executor]], data: Dataset, rows: np.ndarray, settings: Settings
) -> tuple[Model, Solution]:
    """Fit with ``rows`` as the landmarks. The kernel weights are learnt on them, and the mappings on all rows."""
    codes, solver = data.target.values, settings.solver
    is_exact = len(rows) == len(codes)
    with session() as executor:
        memory = task_memory(*data.source.shape, len(rows), with_sums=not is_exact)
        executor.require(memory, f"MSKLPDA with {len(rows):,} landmarks", "lower n_landmarks")
        table = measure(executor, data.source, names=data.schema.names)
        scaling = _scaling(executor, table, data, settings)
        landmarks, placed = Landmarks.keep(executor, data.source, table.source, rows, settings.copy_landmarks)
        D = distances_within(executor, placed, scaling)
        typical = _typical_distance(D)
        sigmas = settings.sigmas * (np.sqrt(typical) if settings.sigmas_are_relative else 1)
        graphs = Graphs(D, codes[rows], settings.n_neighbors, settings.delta, settings.heat_width * typical)
        if not is_exact:
            solution = alternate(D, sigmas, graphs, solver)
            kernel = (sigmas, solution.beta, solution.column_means)
            sums = _sum_rows(executor, table.source, placed, scaling, data.target, kernel)

    with threads_for(D):  # a local session would hold BLAS to one
        if is_exact:
            solution = alternate(D, sigmas, graphs, solver)
            mean_row = solution.column_means
        else:
            A, eigenvalues = mappings_from_sums(sums, solution.K, graphs, solver.ridge, solver.n_components)
            solution = solution._replace(A=A, eigenvalues=eigenvalues)
            mean_row = solution.column_means + sums.class_sums.sum(axis=0) / len(codes)
    A = solution.A * signs(solution.K @ solution.A) * np.sqrt(len(codes))
    return Model(scaling, landmarks, sigmas, solution.beta, A, mean_row @ A), solution


def _typical_distance(D: np.ndarray) -> float:
    if not D.any():
        raise DfsError(f"The {len(D):,} landmarks are all the same row. Raise n_landmarks, or drop repeated rows.")
    return float(D.mean())


def _scaling(executor: Executor, table: Table, data: Dataset, settings: Settings) -> Scaling:
    n_rows, n_columns = table.shape
    scale = table.scaling(settings.standardize).scale
    if settings.weight_features:
        basis = target_basis(data.target.matrix())
        explained = np.square(cross_products(executor, table, np.arange(n_columns), basis)).sum(axis=1)
        # Adding what chance explains keeps the columns that matter only jointly from vanishing.
        relevance = explained + basis.shape[1] * n_rows / (n_rows - 1)
        scale = scale / np.sqrt(relevance / relevance[table.spread > 0].mean())
    return Scaling(table.mean, scale, None if settings.clip is None else settings.clip * table.spread / scale)


def _block_sums(
    D: np.ndarray, codes: np.ndarray, n_classes: int, sigmas: np.ndarray, beta: np.ndarray, column_means: np.ndarray
) -> RowSums:
    return row_sums(center(mixed_kernel(D, sigmas, beta), column_means), codes, n_classes)


def _sum_rows(
    executor: Executor, source: Source, landmarks: Source, scaling: Scaling, target: Target, kernel: Task
) -> RowSums:
    def total(batch: list[tuple[range, Handle]]) -> RowSums:
        tasks = [(D, pick(target.values, rows), target.n_columns, *kernel) for rows, D in batch]
        return executor.get(executor.accumulate("kernel sums", _block_sums, [tasks])[0])

    return fold(map(total, distances_to(executor, source, landmarks, scaling)), add)


def _embed(D: np.ndarray, sigmas: np.ndarray, beta: np.ndarray, A: np.ndarray) -> np.ndarray:
    return mixed_kernel(D, sigmas, beta) @ A


def project(executor: Executor, source: Source, model: Model) -> np.ndarray:
    """Return the projection of a placed source's rows."""
    n_landmarks = len(model.A)
    executor.require(
        task_memory(*source.shape, n_landmarks, with_sums=False), f"Projecting on {n_landmarks:,} landmarks"
    )
    parts: list[np.ndarray] = []
    for batch in distances_to(executor, source, model.landmarks.place(executor), model.scaling):
        parts += executor.map("projection", _embed, [(D, model.sigmas, model.beta, model.A) for _, D in batch])
    return np.vstack(parts) - model.offset
