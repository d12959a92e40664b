"""Tables whose relevant columns are known."""

import numpy as np


def planted(n, p, seed=0, *, classes=0, n_relevant=3, noise=0.3):
    """Return float32 features, a target that is linear in a few of them (cut into classes if asked), and those few."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p), dtype=np.float32)
    relevant = np.sort(rng.choice(p, min(p, n_relevant), replace=False))
    y = X[:, relevant].sum(axis=1) + noise * rng.standard_normal(n)
    return X, y.argsort().argsort() * classes // n if classes else y, relevant
