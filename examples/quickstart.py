"""Rank 46,375 features of real data: the Wisconsin breast cancer measurements, and their products up to degree 4."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import dfs

measurements, diagnosis = load_breast_cancer(return_X_y=True, as_frame=True)
X = PolynomialFeatures(4, include_bias=False).set_output(transform="pandas").fit_transform(measurements)
X_train, X_test, y_train, y_test = train_test_split(X, diagnosis, stratify=diagnosis, random_state=0)

selector = dfs.RandomCCASelector(n_features_to_select=10, random_state=0)
model = make_pipeline(selector, StandardScaler(), LogisticRegression()).fit(X_train, y_train)

print(f"The best 10 of {X.shape[1]:,} features:")
for rank, name in enumerate(X.columns[np.argsort(selector.ranking_)[:10]], 1):
    print(f"{rank:4}  {name}")
print(f"Accuracy with them on {len(y_test)} unseen rows: {model.score(X_test, y_test):.1%}")
