"""Random choices of rows that respect classes and groups."""

import numpy as np


def sample_rows(classes: np.ndarray, size: int, rng: np.random.Generator, *, evenly: bool = False) -> np.ndarray:
    """Return up to ``size`` sorted rows: one of each class, then the classes in proportion, or else ``evenly``."""
    if size >= len(classes):
        return np.arange(len(classes))
    shuffled = rng.permutation(len(classes))
    by_class, counts = shuffled[np.argsort(classes[shuffled], kind="stable")], np.bincount(classes)
    place = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    turn = place + rng.random(len(place)) if evenly else place / np.repeat(counts, counts)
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
