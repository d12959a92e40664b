"""Local Fisher discriminant analysis as a transformer."""

from typing import Any, Self

import numpy as np

from dfs.data.source import Source
from dfs.engine.blocks import fetch
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.machine import require_local_memory, threads_for
from dfs.engine.table import measure, project, scaled_piece
from dfs.numerics.geometry import spans
from dfs.numerics.lfda import AFFINITIES, lfda, lfda_memory
from dfs.numerics.moments import Scaling
from dfs.parameters import Scheduler, check_choice, check_count, check_number
from dfs.projections.base import Projection


class LFDA(Projection):
    """Local Fisher discriminant analysis: a linear projection that parts classes but not the clusters within one.

    It solves ``S_b w = lambda (S_w + ridge I) w``, where the scatters weigh each pair of rows of one class by their
    affinity (Sugiyama 2007; Ozkaptan 2014, eq. 2.12-2.18). `fit` holds the table in this machine's memory, and
    refuses one that is too large before reading it. Its time grows with the square of the largest class.

    Parameters
    ----------
    n_components : int, optional
        At most the number of rows or of features. Defaults to the number of classes minus one.
    affinity : {"local_scaling", "knn"}, default="local_scaling"
        ``exp(-d_ij^2 / (s_i s_j))``, with ``s_i`` the distance from row i to its k-th neighbour; or 1 where either
        row is among the other's k neighbours. Neighbours are sought within a class.
    n_neighbors : int, default=7
        That k.
    ridge : float or "auto", default="auto"
        On the scale of ``X'X`` after scaling. "auto" is ``0.3 * trace(S_w) / n_samples``: a share of the mean
        non-zero eigenvalue on wide data, and next to nothing on tall data.
    embedding : {"plain", "weighted"}, default="plain"
        "weighted" multiplies each component by the square root of its eigenvalue, so that weak ones count less.
    standardize : bool, default=True
        Whether to divide each feature by its standard deviation.
    task : {"auto", "classification"}, default="auto"
        "classification" takes any target as classes.
    scheduler, n_jobs, memory, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        In the features' own units: the projection is ``(X - mean_) @ components_.T``.
    mean_ : ndarray of shape (n_features,)
    eigenvalues_ : ndarray of shape (n_components,)
        In descending order.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        affinity: str = "local_scaling",
        n_neighbors: int = 7,
        ridge: float | str = "auto",
        embedding: str = "plain",
        standardize: bool = True,
        task: str = "auto",
        scheduler: Scheduler = None,
        n_jobs: int | None = None,
        memory: Memory = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.ridge = ridge
        self.embedding = embedding
        self.standardize = standardize
        self.task = task
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.memory = memory
        self.storage_options = storage_options
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection from ``X``, of any kind that the selectors take, and classes ``y`` or a store's own."""
        check_choice("affinity", self.affinity, *AFFINITIES)
        check_choice("embedding", self.embedding, "plain", "weighted")
        check_choice("standardize", self.standardize, True, False)
        check_count("n_neighbors", self.n_neighbors)
        is_auto = isinstance(self.ridge, str) and bool(check_choice("ridge", self.ridge, "auto"))
        ridge = 0.0 if is_auto else check_number("ridge", self.ridge)
        data = self._open(X, y)
        (n_rows, n_columns), codes = data.source.shape, data.target.values
        size = f"{n_rows:,} rows of {n_columns:,} feature(s)"
        n_components = self._count_components(data, min(n_rows, n_columns), size)
        require_local_memory(
            lfda_memory(n_rows, n_columns, int(np.bincount(codes).max())),
            f"LFDA on {size}",
            "Select features first, or use MSKLPDA, which reads the table in blocks.",
            self.memory,
        )

        with self._session() as executor:
            table = measure(executor, data.source, names=data.schema.names)
            scaling = table.scaling(self.standardize)
            pieces = [[scaled_piece(table.source, scaling, r, c) for c in spans(n_columns)] for r in spans(n_rows)]
            Z = fetch(executor, pieces, np.empty(table.shape))
        with threads_for(Z):
            W, eigenvalues = lfda(
                Z,
                codes,
                n_components,
                affinity=self.affinity,
                n_neighbors=self.n_neighbors,
                ridge=ridge,
                auto_ridge=is_auto,
            )
        if self.embedding == "weighted":
            W *= np.sqrt(eigenvalues)
        self.components_, self.mean_, self.eigenvalues_ = W.T / scaling.scale, scaling.mean, eigenvalues
        return self

    def _project(self, executor: Executor, source: Source) -> np.ndarray:
        return project(executor, source, Scaling(self.mean_, np.ones_like(self.mean_)), self.components_.T)
