"""The F test of each column against the target."""

import numpy as np

from dfs.engine.executor import Executor
from dfs.engine.job import Job
from dfs.engine.source import Piece
from dfs.engine.table import Table
from dfs.kernels.relevance import f_statistics, target_basis
from dfs.planning.geometry import pick, spans


def _cross(piece: Piece, vectors: np.ndarray) -> np.ndarray:
    return piece.load().T @ vectors


def cross_products(executor: Executor, table: Table, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return ``Z[:, columns]' vectors`` in one pass, for a few ``vectors`` of shape (n_samples, m)."""
    groups = [
        [(table.piece(rows, pick(columns, span)), pick(vectors, rows)) for rows in spans(table.shape[0])]
        for span in spans(len(columns))
    ]
    return np.vstack(list(executor.reduce("cross products", _cross, groups)))


def f_scores(job: Job) -> np.ndarray:
    """Return the F statistic of each of the job's columns."""
    basis = target_basis(job.data.target.matrix())
    return f_statistics(cross_products(job.executor, job.table, job.columns, basis), len(basis))
