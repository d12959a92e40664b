"""Tables whose relevant columns are known."""

import numpy as np


def planted(n, p, seed=0, *, classes=0, n_relevant=3, noise=0.3):
    """Return float32 features, a target that is linear in a few of them (cut into classes if asked), and those few."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p), dtype=np.float32)
    relevant = np.sort(rng.choice(p, min(p, n_relevant), replace=False))
    y = X[:, relevant].sum(axis=1) + noise * rng.standard_normal(n)
    return X, y.argsort().argsort() * classes // n if classes else y, relevant


def survival(n, p, seed=0):
    """Return features, censored times as scikit-survival has them, with ties and times of 0, and the relevant few."""
    X, risk, relevant = planted(n, p, seed)
    rng = np.random.default_rng(seed + 1)
    time, end = np.floor(20 * rng.exponential(np.exp(-risk))), np.floor(rng.uniform(0, 150, n))
    y = np.empty(n, [("event", bool), ("time", float)])
    y["event"], y["time"] = time <= end, np.minimum(time, end)
    return X.astype(float), y, relevant
