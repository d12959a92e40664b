"""Figure 3.3 of the thesis, transcribed as plainly as possible. Nothing here is shared with the package."""

import numpy as np
import scipy.linalg


def _pivoted_basis(X):
    Q, R, pivots = scipy.linalg.qr(X - X.mean(axis=0), mode="economic", pivoting=True)
    rank = int((np.abs(np.diag(R)) > np.spacing(abs(R[0, 0])) * max(X.shape)).sum())
    return Q[:, :rank], R[:rank, :rank], pivots[:rank]


def canoncorr(X, T):
    """MATLAB's recipe. Returns the weights of unit-variance variates, and the correlations."""
    (QX, R, kept), (QT, _, _) = _pivoted_basis(X), _pivoted_basis(T)
    left, rho, _ = np.linalg.svd(QX.T @ QT, full_matrices=False)
    W = np.zeros((X.shape[1], len(rho)))
    W[kept] = np.linalg.solve(R, left) * np.sqrt(len(X) - 1)
    return W, rho


def ridge_cca(X, T, ridge):
    """Eq. 2.3 with a ridge on X'X, as a generalised eigenproblem over the columns."""
    X, T = X - X.mean(axis=0), T - T.mean(axis=0)
    ridge = X.var(axis=0, ddof=1).sum() if ridge == "auto" else ridge
    explained = X.T @ T @ np.linalg.pinv(T.T @ T, rtol=1e-10) @ T.T @ X
    squared, W = scipy.linalg.eigh(explained, X.T @ X + ridge * np.eye(X.shape[1]))
    m = min(X.shape[1], np.linalg.matrix_rank(T))
    return W[:, ::-1][:, :m] * np.sqrt(len(X) - 1), np.sqrt(np.abs(squared[::-1][:m]))


def fda(X, T, ridge):
    """Eq. 2.8 to 2.11. Returns the directions and the roots of their eigenvalues."""
    means = T @ (T.T @ X / T.sum(axis=0)[:, None])
    within, between = (X - means).T @ (X - means), (means - X.mean(axis=0)).T @ (means - X.mean(axis=0))
    values, W = scipy.linalg.eigh(between, within + ridge * np.eye(X.shape[1]))
    m = T.shape[1] - 1
    return W[:, ::-1][:, :m] * np.sqrt(len(X) - 1), np.sqrt(values[::-1][:m])


def pca_cca(X, T, components, ridge):
    """Eq. 4.3."""
    from sklearn.decomposition import PCA

    pca = PCA(components, svd_solver="full").fit(X)
    W, rho = ridge_cca(pca.transform(X), T, ridge)
    return pca.components_.T @ np.diag(pca.explained_variance_) @ W, rho


def slcca(X, T, blocks, project=canoncorr):
    """Sum eq. 3.2 over the blocks. Where all correlations are 1, any rotation is a solution, so lengths count."""
    total = np.zeros(X.shape[1])
    for block in blocks:
        W, rho = project(X[:, block], T)
        total[block] += np.linalg.norm(W, axis=1) if np.allclose(rho, 1, rtol=0, atol=1e-10) else np.abs(W) @ rho
    return total
