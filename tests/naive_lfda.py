"""The thesis's eq. 2.12-2.18, one pair of rows at a time."""

import numpy as np
from scipy.linalg import eigh


def naive_scatters(Z, codes, affinity="local_scaling", n_neighbors=7):
    n, p = Z.shape
    distance = np.array([[np.linalg.norm(a - b) for b in Z] for a in Z])
    radius = np.zeros(n)
    for i in range(n):
        others = sorted(distance[i, j] for j in range(n) if j != i and codes[j] == codes[i])
        radius[i] = others[:n_neighbors][-1] if others else 0

    between, within = np.zeros((p, p)), np.zeros((p, p))
    for i in range(n):
        for j in range(n):
            half_outer = np.outer(Z[i] - Z[j], Z[i] - Z[j]) / 2
            if codes[i] != codes[j]:
                between += half_outer / n
                continue
            if affinity == "knn":
                a = float(distance[i, j] <= max(radius[i], radius[j]))
            else:
                a = np.exp(-(distance[i, j] ** 2) / (radius[i] * radius[j])) if radius[i] * radius[j] else 0.0
            n_class = np.sum(codes == codes[i])
            within += a / n_class * half_outer
            between += a * (1 / n - 1 / n_class) * half_outer
    return between, within


def naive_lfda(Z, codes, n_components, *, affinity="local_scaling", n_neighbors=7, ridge):
    """Return W, up to the sign of each column, and the eigenvalues."""
    between, within = naive_scatters(Z, codes, affinity, n_neighbors)
    values, vectors = eigh(between, within + ridge * np.eye(Z.shape[1]))
    return vectors[:, ::-1][:, :n_components], values[::-1][:n_components]
