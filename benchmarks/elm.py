"""Time and score the kernel ELMs beside scikit-learn's KernelRidge, which solves the same system.

    python -m benchmarks.elm DATA_FOLDER

The score is the unweighted recall on DATA_FOLDER/sets/emodb_compare.npz, in five folds by speaker.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dfs
from benchmarks.harness import best_time, header, row, size, table


def compare(kernel, emodb, X, y):
    model = make_pipeline(StandardScaler(), dfs.KernelELMClassifier(kernel=kernel))
    predicted = cross_val_predict(model, emodb["X"].astype(float), emodb["y"], groups=emodb["groups"], cv=GroupKFold(5))
    ours = best_time(lambda: dfs.KernelELMRegressor(kernel=kernel).fit(X, y), 2)
    theirs = best_time(lambda: KernelRidge(kernel=kernel).fit(X, y), 2)
    row(kernel, 100 * balanced_accuracy_score(emodb["y"], predicted), ours, theirs)


if __name__ == "__main__":
    X, y = table(6000, 400, dtype=np.float64)
    header("Kernel", "Classifier's UAR on EmoDB", f"Regressor s, {size(X.shape)}", "KernelRidge s")
    for kernel in ("linear", "rbf"):
        compare(kernel, np.load(Path(sys.argv[1], "sets/emodb_compare.npz")), X, y)
