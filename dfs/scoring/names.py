"""The names that users choose among. This module imports nothing, so that the command line's help stays instant."""

LEARNERS = ("svm", "cox", "elm", "elm-linear", "trees", "msklpda-knn", "msklpda-ridge")
METRICS = {
    "classification": ("uar", "accuracy", "auc", "average_precision", "log_loss"),
    "regression": ("rmse", "mae", "r2"),
    "survival": ("c_index",),
}
