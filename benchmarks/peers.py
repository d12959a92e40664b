"""Other selectors, each as a function from (X, y) to one subset per size. Needs `pip install abess fastcan`."""

import numpy as np
from sklearn import ensemble, feature_selection, linear_model, preprocessing, svm

SIZES = (10, 25, 50, 100, 200, 400)


def prefixes(order):
    return {k: order[:k] for k in SIZES}


def _is_regression(y):
    return y.dtype.kind == "f"


def _columns_of(y):
    return (
        y[:, None]
        if _is_regression(y)
        else preprocessing.OneHotEncoder(drop="first").fit_transform(y[:, None]).toarray()
    )


def _topped_up(picks, k, X, y):
    """These methods pick fewer features than there are rows; the F test supplies the rest."""
    if len(picks) >= k:
        return picks[:k]
    test = feature_selection.f_regression if _is_regression(y) else feature_selection.f_classif
    by_f = np.argsort(-np.nan_to_num(test(X.astype(float), y)[0]))
    return np.array(list(dict.fromkeys([*picks, *by_f]))[:k])


def extra_trees(X, y):
    kind = ensemble.ExtraTreesRegressor if _is_regression(y) else ensemble.ExtraTreesClassifier
    return prefixes(np.argsort(-kind(200, max_features="sqrt", random_state=0).fit(X, y).feature_importances_))


def svm_rfe(X, y):
    """Drop half of the features per fit, and a quarter once 400 are left."""
    model = linear_model.Ridge(100.0) if _is_regression(y) else svm.LinearSVC(C=0.01, max_iter=300, random_state=0)
    Z, order = preprocessing.scale(X.astype(float)), np.arange(X.shape[1])
    left = len(order)
    while left > 5:
        weights = model.fit(Z[:, order[:left]], y).coef_.reshape(-1, left)
        order[:left] = order[np.argsort(-np.linalg.norm(weights, axis=0))]
        left -= left // (2 if left > 400 else 4)
    return prefixes(order)


def fastcan(X, y):
    from fastcan import FastCan

    Z = preprocessing.scale(X.astype(float))
    most = int(min(SIZES[-1], np.linalg.matrix_rank(Z, rtol=1e-3) - 1))
    picks = FastCan(most, tol=1e-6, verbose=0).fit(Z, _columns_of(y)).indices_
    return prefixes(_topped_up(picks, SIZES[-1], X, y))


def abess(X, y):
    from abess import LinearRegression, MultiTaskRegression

    usable = np.flatnonzero(np.ptp(X, axis=0))
    Z, T = preprocessing.scale(X[:, usable].astype(float)), _columns_of(y)
    kind, T = (LinearRegression, T[:, 0]) if T.shape[1] == 1 else (MultiTaskRegression, T)
    fits = {k: kind(support_size=min(k, len(usable), len(Z) - 2), thread=0).fit(Z, T) for k in SIZES}
    return {k: _topped_up(usable[np.unique(np.nonzero(fit.coef_)[0])], k, X, y) for k, fit in fits.items()}
