"""Distances between rows, and the signs of directions found from them."""

import numpy as np

TIE = 1e-9  # distances that differ by less than this share are equal, so that rounding cannot choose a neighbour


def squared_distances(products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray) -> np.ndarray:
    """Overwrite the inner ``products`` of two sets of rows with their squared distances, given the squared norms."""
    products *= -2
    products += row_norms[:, None]
    products += column_norms
    return np.maximum(products, 0, out=products)


def squared_norms(Z: np.ndarray) -> np.ndarray:
    """Return the squared length of each row."""
    return np.einsum("ij,ij->i", Z, Z)


def reach(D: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Return each row's entry for its k-th neighbour, or its farthest. ``D`` includes its distance to itself."""
    k = min(n_neighbors, D.shape[1] - 1)
    return np.partition(D, k, axis=1)[:, k].copy()


def are_neighbors(D: np.ndarray, row_reach: np.ndarray, column_reach: np.ndarray) -> np.ndarray:
    """Return whether either of each pair lies within the other's `reach`. Ties all count."""
    return ((1 + TIE) * row_reach[:, None] >= D) | ((1 + TIE) * column_reach >= D)


def signs(W: np.ndarray) -> np.ndarray:
    """Return the sign of each column's largest entry, or of the first among equals."""
    size = np.abs(W)
    leading = (size >= (1 - 1e-6) * size.max(axis=0)).argmax(axis=0)
    return np.where(W[leading, np.arange(W.shape[1])] < 0, -1.0, 1.0)
