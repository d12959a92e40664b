"""Random choices of rows that respect classes and groups."""

import numpy as np


def sample_rows(classes: np.ndarray, size: int, rng: np.random.Generator, even_share: float = 0.0) -> np.ndarray:
    """Return up to ``size`` sorted rows. ``even_share`` of them go to all classes alike, and the rest in proportion.

    Every class gets a row before any gets a second.
    """
    if size >= len(classes):
        return np.arange(len(classes))
    shuffled = rng.permutation(len(classes))
    by_class, counts = shuffled[np.argsort(classes[shuffled], kind="stable")], np.bincount(classes)
    place = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    is_even = place < even_share * size / np.count_nonzero(counts)
    turn = np.where(is_even, place - len(classes), place / np.repeat(counts, counts))
    return np.sort(by_class[np.argsort(turn, kind="stable")[:size]])


def halves(classes: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return rows to train on and to test on: half of the groups each or, without several, half of each class.

    Both come shuffled, so that a tie between neighbours cannot favour the class that the table lists first.
    """
    rows = rng.permutation(len(classes))
    if groups is not None and len(present := np.unique(groups)) > 1:
        is_test = np.isin(groups[rows], rng.permutation(present)[::2])
    else:
        is_test = np.zeros(len(rows), bool)
        is_test[np.argsort(classes[rows], kind="stable")[1::2]] = True
    return rows[~is_test], rows[is_test]
