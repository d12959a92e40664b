"""Time a default MSKLPDA fit against one full symmetric eigendecomposition plus the distance product.

    python -m benchmarks.msklpda

The default shape is the paper's: SUSAS's training set, with four classes. The table is synthetic, with correlated
columns and overlapping classes. The target is a ratio of at most 5.
"""

import argparse

import numpy as np

from benchmarks.harness import best_time, header, row, size
from dfs import MSKLPDA


def corpus(n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    factors = (
        rng.standard_normal((n_rows, 200)) + 0.5 * rng.standard_normal((n_classes, 200))[y] / np.arange(1, 201) ** 0.25
    )
    loadings = rng.standard_normal((200, n_columns)) / np.sqrt(np.arange(1, 201))[:, None]
    return factors @ loadings + 2 * rng.standard_normal((n_rows, n_columns)), y


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("rows", 2027), ("columns", 6373), ("classes", 4), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    X, y = corpus(arguments.rows, arguments.columns, arguments.classes)
    models = {"MSKLPDA()": MSKLPDA(), "MSKLPDA(n_components=7)": MSKLPDA(7)}
    runs = {"eigh(X @ X.T)": lambda: np.linalg.eigh(X @ X.T)}
    runs |= {name: lambda model=model: model.fit(X, y) for name, model in models.items()}

    seconds = dict.fromkeys(runs, np.inf)
    for _ in range(arguments.repeats):  # interleaved, so that a busy spell hits all alike
        for name, run in runs.items():
            seconds[name] = min(seconds[name], best_time(run, repeats=1))

    header(size(X.shape), "Iterations", "Seconds", "Ratio")
    for name, best in seconds.items():
        row(f"`{name}`", models[name].n_iter_ if name in models else "", best, best / seconds["eigh(X @ X.T)"])


if __name__ == "__main__":
    main()
