"""Rank the 30 measurements of the Wisconsin breast cancer study (Wolberg, Street and Mangasarian), and explain them."""

from sklearn.datasets import load_breast_cancer

import dfs

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
selector = dfs.RandomCCASelector(n_features_to_select=5, random_state=0).fit(X, y.map({0: "malignant", 1: "benign"}))
summary = selector.summary().head(5)
summary["stand_ins"] = summary["stand_ins"].str[0].fillna("")
columns = ["rank", "feature", "adds", "direction", "q_value", "stand_ins"]
print(summary[columns].to_string(index=False, float_format="{:.2g}".format))
