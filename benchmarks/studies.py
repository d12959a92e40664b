"""Selection from mixed tables, survival studies and groups of columns, each beside its usual peers.

    python -m benchmarks.studies tables|survival|groups DATA_FOLDER

The groups need `pip install abess`.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import metrics, model_selection
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

import dfs
from benchmarks.harness import best_time, header, row

# The target, and patterns of the columns that name the rows or leak it.
TABLES = {
    "ames": ("price", "Order|PID"),
    "bank": ("outcome", "duration"),
    "hotel_rates": ("avg_price_per_room", "arrival_date"),
    "loans": ("interest_rate", "grade|sub_grade|installment|balance|loan_status|paid_.*"),
}
TABLE_SIZES, SURVIVAL_SIZES, GROUP_SIZES = (3, 6, 12), (5, 10, 20, 50), (1, 2, 3, 5, 8)


def booster(y):
    return (LGBMRegressor if y.dtype.kind == "f" else LGBMClassifier)(importance_type="gain", verbose=-1)


def by_gain(X, y):
    return np.argsort(-booster(y).fit(X, y).feature_importances_)


def by_dfs(X, y, **parameters):
    return np.argsort(dfs.RandomCCASelector(random_state=0, **parameters).fit(X, y).ranking_)


def mixed_table(folder, name):
    target, unwanted = TABLES[name]
    frame = pd.read_parquet(folder / f"tables/{name}.parquet")
    y = frame.pop(target)
    X = frame.loc[:, ~frame.columns.str.fullmatch(unwanted)]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, y.to_numpy(float) if y.dtype.kind in "if" else pd.factorize(y)[0]


def boosted_score(X, y, train, test):
    model = booster(y).fit(X.iloc[train], y[train])
    if y.dtype.kind == "f":
        return metrics.r2_score(y[test], model.predict(X.iloc[test]))
    return metrics.roc_auc_score(y[test], model.predict_proba(X.iloc[test])[:, 1])


def tables(folder):
    header("Table", "dfs", "LightGBM's gain", "Standard error of a fold mean", "dfs, s", "LightGBM, s")
    for name in TABLES:
        X, y = mixed_table(folder, name)
        scores = []
        for train, test in model_selection.KFold(5, shuffle=True, random_state=0).split(X):
            orders = [ranker(X.iloc[train], y[train]) for ranker in (by_dfs, by_gain)]
            scores.append([[boosted_score(X.iloc[:, o[:k]], y, train, test) for k in TABLE_SIZES] for o in orders])
        scores = np.mean(scores, axis=2)
        seconds = [best_time(lambda ranker=ranker, X=X, y=y: ranker(X, y)) for ranker in (by_dfs, by_gain)]
        row(name, *(f"{s:.4f}" for s in scores.mean(axis=0)), f"{scores[:, 1].std(ddof=1) / 5**0.5:.4f}", *seconds)


def by_coxnet(Z, y):
    """Return the columns in the order in which they enter the elastic net's path."""
    path = CoxnetSurvivalAnalysis(l1_ratio=0.5, alpha_min_ratio=0.05, n_alphas=60).fit(Z, y).coef_
    return np.lexsort((-np.abs(path[:, -1]), np.where(path.any(axis=1), (path != 0).argmax(axis=1), path.shape[1])))


def by_cox_score(Z, y):
    at_risk = y["time"] >= y["time"][y["event"], None]
    shares = at_risk / at_risk.sum(axis=1, keepdims=True)
    means = shares @ Z
    return np.argsort(-((Z[y["event"]] - means).sum(axis=0) ** 2) / (shares @ Z**2 - means**2).sum(axis=0))


def survival(folder):
    header("Study", "dfs", "Coxnet", "Univariate Cox score", "Variance")
    means = []
    for path in sorted(folder.glob("survival/*.npz")):
        data, scores = np.load(path), []
        X, y = data["X"].astype(float), Surv.from_arrays(data["event"], data["time"])
        for train, test in model_selection.RepeatedStratifiedKFold(n_repeats=4, random_state=0).split(X, y["event"]):
            Z = StandardScaler().fit(X[train]).transform(X)
            orders = [ranker(Z[train], y[train]) for ranker in (by_dfs, by_coxnet, by_cox_score)]
            orders.append(np.argsort(-X[train].var(axis=0)))
            scores.append([[concordance(Z[:, o[:k]], y, train, test) for k in SURVIVAL_SIZES] for o in orders])
        means.append(np.mean(scores, axis=(0, 2)))
        row(path.stem, *means[-1])
    row("mean", *np.mean(means, axis=0))


def concordance(Z, y, train, test):
    return CoxPHSurvivalAnalysis(alpha=10).fit(Z[train], y[train]).score(Z[test], y[test])


def groups(folder):
    from abess import MultiTaskRegression

    data = np.load(folder / "sets/emodb_compare.npz")
    labels = pd.factorize(dfs.opensmile_groups(data["feature_names"]))[0]
    in_order = np.argsort(labels, kind="stable")  # abess wants each group's columns side by side
    in_order = in_order[(data["X"] != np.median(data["X"], axis=0)).mean(axis=0)[in_order] > 0.05]  # and none constant
    X, y, labels = data["X"][:, in_order], pd.factorize(data["y"])[0], labels[in_order]
    predictions = np.zeros((2, len(GROUP_SIZES), len(y)), int)
    for train, test in model_selection.GroupKFold(5).split(X, y, data["groups"]):
        Z = np.clip(StandardScaler().fit(X[train]).transform(X), -5, 5).astype(float)
        ours = pd.unique(labels[by_dfs(X[train], y[train], keep_together=labels)])
        for i, k in enumerate(GROUP_SIZES):
            peer = MultiTaskRegression(support_size=[k], group=labels, alpha=[0.1])
            theirs = labels[peer.fit(Z[train], np.eye(y.max() + 1)[y[train]]).coef_.any(axis=1)]
            for j, chosen in enumerate((ours[:k], theirs)):
                columns = Z[:, np.isin(labels, chosen)]
                model = RidgeClassifierCV(np.geomspace(1, 1e4, 9), class_weight="balanced")
                predictions[j, i, test] = model.fit(columns[train], y[train]).predict(columns[test])
    header("Descriptors", *GROUP_SIZES, "Mean")
    for name, of_method in zip(("dfs", "abess"), predictions, strict=True):
        recalls = [100 * metrics.balanced_accuracy_score(y, predicted) for predicted in of_method]
        row(name, *recalls, np.mean(recalls))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"tables": tables, "survival": survival, "groups": groups}[sys.argv[1]](Path(sys.argv[2]))
