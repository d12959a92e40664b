"""Whether a target holds classes or a quantity. Whole numbers can be either, so the features are asked."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from dfs.data.targets import MAX_IMPLIED_CLASSES, Task
from dfs.errors import DfsError

ALWAYS_CLASSES = 10  # So few whole numbers rank about as well as classes, even if they are a score.
_N_SHUFFLES = 3
_MOST_PER_COLUMN = 20  # So that no one column, such as a row number, decides.
_CLEAR = 3  # Evidence is in natural logarithms of a p value, after allowing for the number of columns.
_ENOUGH = 200


class Evidence(NamedTuple):
    """How strongly features rise or fall with the target's values, and how strongly they differ in other ways."""

    trend: float = 0
    other: float = 0


def needs_evidence(values: np.ndarray) -> bool:
    """Tell whether values are whole numbers that are neither few enough to be classes, nor too many."""
    is_whole = values.dtype.kind in "iuf" and (values == np.round(values)).all()
    return bool(is_whole and ALWAYS_CLASSES < len(np.unique(values)) <= len(values) / 2)


def evidence_of(values: np.ndarray, blocks: Iterable[np.ndarray], n_columns: int) -> Evidence:
    """Split each column's variation between the values into a trend and the rest, and weigh both against shuffles."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - counts / 2
    ranks -= ranks @ counts / len(codes)
    contrast = ranks / np.sqrt(ranks**2 @ counts)
    rng = np.random.default_rng(0)
    orders = [codes, *(rng.permutation(codes) for _ in range(_N_SHUFFLES))]
    ones, pointers = np.ones(len(codes)), np.arange(len(codes) + 1)
    members = [sparse.csc_array((ones, each, pointers)) for each in orders]
    scores, found = np.zeros((len(orders), 2)), Evidence()
    for block in blocks:
        Z = _standardised(block)
        for score, member in zip(scores, members, strict=True):
            sums = member @ Z
            trend = (contrast @ sums) ** 2
            other = np.maximum((sums**2 / counts[:, None]).sum(axis=0) - trend, 0)
            p_values = np.maximum([special.chdtrc(1, trend), special.chdtrc(len(counts) - 2, other)], 1e-300)
            score += np.clip(-np.log(p_values * n_columns), 0, _MOST_PER_COLUMN).sum(axis=1)
        found = Evidence(*np.maximum(scores[0] - 2 * scores[1:].max(axis=0), 0))
        if max(found) > _ENOUGH:
            break
    return found


def _standardised(block: np.ndarray) -> np.ndarray:
    present = np.isfinite(block)
    Z = np.where(present, block, 0).astype(np.float64, copy=False)
    Z -= Z.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    Z *= present
    Z /= np.maximum(np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)), 1e-300)
    return np.ascontiguousarray(Z)  # or each product would copy it


def whole_number_task(values: np.ndarray, evidence: Evidence) -> Task:
    """Decide by the evidence of the features, or failing that by how the values are spread."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= ALWAYS_CLASSES:
        return "classification"
    if len(distinct) > len(values) / 2 or evidence.trend > max(evidence.other, _CLEAR):
        return "regression"
    are_codes = distinct[0] in (0, 1) and distinct[-1] < 1.1 * len(distinct) + 1
    is_balanced = counts.max() - counts.min() <= 1
    if is_balanced or (are_codes and evidence.other > _CLEAR):
        return "classification"
    # The counts of a measurement change smoothly from one value to the next, and thin out at an end.
    is_smooth = np.corrcoef(counts[1:], counts[:-1])[0, 1] > 0.6 if np.ptp(counts[1:]) * np.ptp(counts[:-1]) else False
    if evidence.other <= _CLEAR and (is_smooth or (not are_codes and len(distinct) > MAX_IMPLIED_CLASSES)):
        return "regression"
    if len(distinct) <= MAX_IMPLIED_CLASSES:
        return "classification"
    raise DfsError(
        f"The target has {len(distinct):,} distinct whole numbers in {len(values):,} rows, and the features do not "
        "show whether they are classes or a score. Set task (--task) to 'classification' or 'regression'."
    )
