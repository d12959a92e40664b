"""The names that users choose among. This module imports nothing, so that the command line's help stays instant."""

LEARNERS = ("svm", "elm", "elm-linear", "trees", "msklpda-knn", "msklpda-ridge")
METRICS = {"classification": ("uar", "accuracy"), "regression": ("rmse", "mae", "r2")}
