"""Xu et al.'s eq. 1-7, one pair of rows at a time."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist


def omegas(rows, landmarks, sigmas):
    """Eq. 2 and 3: for each row, a matrix of landmarks by scales."""
    return np.exp(-cdist(rows, landmarks, "sqeuclidean")[:, :, None] / np.square(sigmas))


def graphs(X, codes, delta, n_neighbors, heat=np.inf):
    """Eq. 5."""
    n, D = len(X), cdist(X, X, "sqeuclidean")
    S = np.eye(codes.max() + 1)[codes].T
    neighbors = np.zeros((n, n))
    for i in range(n):
        for j in np.argsort(D[i])[1 : n_neighbors + 1]:
            neighbors[i, j] = neighbors[j, i] = np.exp(-D[i, j] / heat)
    return S.T @ np.linalg.inv(S @ S.T) @ S, 1 / n + delta * (1 - S.T @ S) * neighbors


def q_of_beta(omega, beta, W):
    """Eq. 6."""
    pairs = product(range(len(W)), repeat=2)
    return sum((omega[i] - omega[j]) @ np.outer(beta, beta) @ (omega[i] - omega[j]).T * W[i, j] for i, j in pairs)


def q_of_a(omega, A, W):
    """Eq. 7."""
    pairs = product(range(len(W)), repeat=2)
    return sum((omega[i] - omega[j]).T @ A @ A.T @ (omega[i] - omega[j]) * W[i, j] for i, j in pairs)
