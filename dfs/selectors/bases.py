"""What a linear method fits against: the targets, with what is given regressed out of them."""

from typing import NamedTuple

import numpy as np

from dfs.data.dataset import RowData
from dfs.data.source import Piece
from dfs.errors import DfsError
from dfs.numerics.geometry import Index, pick
from dfs.numerics.relevance import target_basis
from dfs.selectors.job import Job


class Bases(NamedTuple):
    """Weights, and orthonormal bases whose rows are already scaled by ``root``."""

    root: np.ndarray | None  # the square roots of the sample weights
    given: np.ndarray  # spans the included columns and the covariates
    targets: np.ndarray  # spans what those leave of the targets

    @classmethod
    def of(cls, data: RowData, given: np.ndarray) -> "Bases":
        """Condition the targets on the ``given`` columns, which may leave nothing of them."""
        weights = data.weights
        given = target_basis(given, weights)
        targets = target_basis(data.target.matrix(), weights, given)
        return cls(None if weights is None else np.sqrt(weights), given, targets)

    def take(self, rows: Index) -> "Bases":
        return Bases(
            None if self.root is None else pick(self.root, rows), pick(self.given, rows), pick(self.targets, rows)
        )

    def load(self, piece: Piece) -> np.ndarray:
        """Load a standardised piece of these rows, weighted."""
        Z = piece.load()
        if self.root is not None:
            Z *= self.root[:, None]
        return Z


def fitted_rows(job: Job) -> Bases:
    """Return the job's targets, conditioned on its included columns and covariates."""
    return bases_of(job.data, job.given())


def bases_of(data: RowData, given: np.ndarray) -> Bases:
    """Return the targets, conditioned on the ``given`` columns, or refuse if those determine them."""
    bases = Bases.of(data, given)
    if not bases.targets.shape[1]:
        raise DfsError(
            "The columns in include or covariates already determine the target, which leaves nothing to rank the "
            "others by. Give fewer of them."
        )
    return bases
