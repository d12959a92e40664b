"""Multiscale kernel locally penalised discriminant analysis as a transformer."""

import logging
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dfs.data.dataset import Dataset
from dfs.data.source import Source
from dfs.engine.executor import Executor
from dfs.engine.limits import Memory
from dfs.engine.machine import require_local_memory
from dfs.errors import DfsError
from dfs.numerics.sampling import sample_rows
from dfs.parameters import RandomState, Scheduler, check_choice, check_count, check_number, draw_seed
from dfs.projections.base import Projection, in_memory
from dfs.projections.msklpda import run
from dfs.projections.msklpda.kernel import MOST_SCALES, Solver
from dfs.projections.msklpda.plan import client_memory

logger = logging.getLogger(__name__)

_AUTO_WIDTHS = np.geomspace(0.5, 64, 10)
_PAPER_SIGMAS = np.array([0.001, 0.005, 0.01, 0.03, 0.05, 0.1, 0.3, 0.5, 0.75, 1])  # times the number of features


class MSKLPDA(Projection):
    """Multiscale kernel locally penalised discriminant analysis (Xu et al. 2016, eq. 1-7).

    Kernel Fisher analysis on a learnt, non-negative mix of Gaussian kernels, in which neighbours of different classes
    are pushed further apart. ``delta=0`` is MS-KFDA, and a single width is KLPDA. The paper's decision rules are
    scikit-learn's `KNeighborsClassifier` and `RidgeClassifier`.

    Parameters
    ----------
    n_components : int, optional
        Fewer than the landmarks. Defaults to the number of classes minus one, and may exceed it.
    widths : "auto", "paper", float or sequence of up to 14 floats, default="auto"
        Each kernel's ``sigma^2`` in ``exp(-d^2 / sigma^2)``, as a multiple of the mean squared distance between
        rows. "auto" is ten from 1/2 to 64. "paper" sets ``sigma`` to 0.001 to 1 times the number of features.
    delta : float, default=0.01
        The weight of the local penalty. From about 0.05 it can drown a faint difference between the classes.
    n_neighbors : int, default=30
        The paper's ``k_0``: the size of the neighbourhoods in which pairs of different classes are penalised.
    affinity : {"binary", "heat"}, default="binary"
        The weight of such a pair: 1, or ``exp(-d^2 / t)``.
    heat_width : float, default=1.0
        That t, as a multiple of the mean squared distance.
    ridge : float, default=0.1
        The penalty on the mappings' norm in the kernel's space, in which the rows have variance 1. Above 0.
    weight_ridge : float, default=0.3
        How strongly the kernel weights are held to equal ones. With 0 they drift slowly towards narrow kernels.
    standardize : bool, default=True
        Whether to divide each feature by its standard deviation.
    clip : float or None, default=3.0
        Values are held within this many standard deviations of the mean, so that no outlier decides a distance.
        Not in the paper.
    weight_features : bool, default=True
        Whether to multiply each feature by its correlation ratio with the classes. Not in the paper. Turn it off
        where features matter only in combination.
    max_iter : int, default=100
        The most mapping steps. With 1 the kernel weights stay equal.
    tol : float, default=1e-3
        The alternation ends when the objective falls by less than this share.
    n_landmarks : int, default=2500
        Up to this many rows the fit is exact. Beyond it, this many are drawn, class by class. The kernel weights
        and the local penalty come from them, and the mappings over their kernel columns (Nystrom) from all rows.
    copy_landmarks : bool, default=True
        Whether the model keeps its own copy of the landmarks of a store or other lazy input. If not, `transform`
        reads them from the training input, and raises an error if they have changed or gone.
    random_state : int, RandomState, Generator or None, default=0
        Draws the landmarks.
    task : {"auto", "classification"}, default="auto"
        "classification" takes any target as classes.
    scheduler, n_jobs, memory, storage_options, verbose
        As for `RandomCCASelector`.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (n_scales,)
        Each kernel's share of the mix's variance. They sum to 1.
    beta_, sigmas_ : ndarray of shape (n_scales,)
        The paper's beta and sigma: the kernel is the sum of ``beta_ * exp(-d^2 / sigmas_^2)``.
    mappings_ : ndarray of shape (n_landmarks, n_components)
        The paper's A, scaled so that each component's within-class variance and ridge add up to 1.
    eigenvalues_ : ndarray of shape (n_components,)
        Each component's ratio of penalty to intrinsic scatter, in descending order.
    objective_ : ndarray of shape (n_iter_,)
        The regularised ratio of intrinsic to penalty scatter after each mapping step, on the landmarks.
    n_iter_ : int
    landmarks_ : ndarray of shape (n_landmarks,)
        Their positions among the rows that have a target.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        widths: Any = "auto",
        delta: float = 0.01,
        n_neighbors: int = 30,
        affinity: str = "binary",
        heat_width: float = 1.0,
        ridge: float = 0.1,
        weight_ridge: float = 0.3,
        standardize: bool = True,
        clip: float | None = 3.0,
        weight_features: bool = True,
        max_iter: int = 100,
        tol: float = 1e-3,
        n_landmarks: int = 2500,
        copy_landmarks: bool = True,
        random_state: RandomState = 0,
        task: str = "auto",
        scheduler: Scheduler = None,
        n_jobs: int | None = None,
        memory: Memory = None,
        storage_options: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.widths = widths
        self.delta = delta
        self.n_neighbors = n_neighbors
        self.affinity = affinity
        self.heat_width = heat_width
        self.ridge = ridge
        self.weight_ridge = weight_ridge
        self.standardize = standardize
        self.clip = clip
        self.weight_features = weight_features
        self.max_iter = max_iter
        self.tol = tol
        self.n_landmarks = n_landmarks
        self.copy_landmarks = copy_landmarks
        self.random_state = random_state
        self.task = task
        self.scheduler = scheduler
        self.n_jobs = n_jobs
        self.memory = memory
        self.storage_options = storage_options
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection from ``X``, of any kind that the selectors take, and classes ``y`` or a store's own."""
        data = self._open(X, y)
        rows = self._choose_landmarks(data)
        settings = self._settings(data, len(rows))
        memory, remedy = client_memory(len(rows), len(settings.sigmas)), "Lower n_landmarks."
        if settings.copy_landmarks and not in_memory(data.source):
            memory += len(rows) * data.source.shape[1] * data.source.dtype.itemsize
            remedy = "Lower n_landmarks, select features first, or set copy_landmarks=False and keep the training data."
        require_local_memory(memory, f"MSKLPDA with {len(rows):,} landmarks", remedy, self.memory)

        model, solution = run.fit(self._session, data, rows, settings)
        if not solution.converged and self.max_iter > 1:
            message = f"The kernel weights were still changing after {self.max_iter} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._model, self.landmarks_ = model, rows
        self.sigmas_, self.beta_, self.mappings_ = model.sigmas, model.beta, model.A
        self.kernel_weights_, self.eigenvalues_ = solution.weights, solution.eigenvalues
        self.objective_, self.n_iter_ = np.array(solution.objective), len(solution.objective)
        return self

    def _project(self, executor: Executor, source: Source) -> np.ndarray:
        landmarks = self._model.landmarks.opened_with(self.storage_options)
        return run.project(executor, source, replace(self._model, landmarks=landmarks))

    def _choose_landmarks(self, data: Dataset) -> np.ndarray:
        codes, n_classes = data.target.values, data.target.n_columns
        if check_count("n_landmarks", self.n_landmarks) >= len(codes):
            return np.arange(len(codes))
        if self.n_landmarks < n_classes:
            raise DfsError(
                f"n_landmarks is {self.n_landmarks}, but each of the {n_classes:,} classes needs one. Raise it."
            )
        logger.info(f"Drawing {self.n_landmarks:,} of the {len(codes):,} rows as landmarks.")
        rng = np.random.default_rng(draw_seed(self.random_state))
        return sample_rows(codes, self.n_landmarks, rng)

    def _settings(self, data: Dataset, n_landmarks: int) -> run.Settings:
        is_heat = check_choice("affinity", self.affinity, "binary", "heat") == "heat"
        is_paper = isinstance(self.widths, str) and check_choice("widths", self.widths, "auto", "paper") == "paper"
        solver = Solver(
            n_components=self._count_components(data, n_landmarks - 1, f"{n_landmarks:,} rows or landmarks"),
            ridge=check_number("ridge", self.ridge, positive=True),
            weight_ridge=check_number("weight_ridge", self.weight_ridge),
            max_iter=check_count("max_iter", self.max_iter),
            tol=check_number("tol", self.tol),
        )
        return run.Settings(
            solver=solver,
            sigmas=_PAPER_SIGMAS * data.source.shape[1] if is_paper else np.sqrt(self._relative_widths()),
            sigmas_are_relative=not is_paper,
            delta=check_number("delta", self.delta),
            n_neighbors=check_count("n_neighbors", self.n_neighbors),
            heat_width=check_number("heat_width", self.heat_width, positive=True) if is_heat else np.inf,
            standardize=check_choice("standardize", self.standardize, True, False),
            clip=None if self.clip is None else check_number("clip", self.clip, positive=True),
            weight_features=check_choice("weight_features", self.weight_features, True, False),
            copy_landmarks=check_choice("copy_landmarks", self.copy_landmarks, True, False),
        )

    def _relative_widths(self) -> np.ndarray:
        if isinstance(self.widths, str):
            return _AUTO_WIDTHS
        widths = np.array(self.widths, object).ravel()
        if not 1 <= len(widths) <= MOST_SCALES:
            raise DfsError(
                f"widths has {len(widths)} values; give 1 to {MOST_SCALES}, since the weight step may try every subset."
            )
        return np.array([check_number("A value of widths", width, positive=True) for width in widths])
