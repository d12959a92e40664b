"""Time RandomCCASelector's whole ranking beside abess and fastcan, all free to use every core.

    pip install abess fastcan
    python -m benchmarks.random_cca DATA_FOLDER

DATA_FOLDER holds sets/emodb_compare.npz and sets/fsdd_compare.npz, which stacked give 1,435 rows of real features.
"""

import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from fastcan import FastCan
from sklearn.preprocessing import scale

import dfs
from benchmarks import peers
from benchmarks.harness import best_time, header, row, size
from dfs.selectors.random_cca import kernel as kernel_cca


def fit(X, y):
    return dfs.RandomCCASelector(random_state=0).fit(X, y)


def tile_flops(X, y):
    """Count a fit's floating-point operations in its tiles' two products and Cholesky factorisations."""
    with mock.patch.object(kernel_cca, "tile_saliency", wraps=kernel_cca.tile_saliency) as spy:
        fit(X, y)
    shapes = [(*call.args[0].shape, len(call.args[2])) for call in spy.call_args_list]
    return sum(2 * n * n * m + n_kernels * n**3 / 3 for n, m, n_kernels in shapes)


def compare(X, y, rivals, rate):
    seconds = best_time(lambda: fit(X, y))
    share = f"{tile_flops(X, y) / seconds / rate:.0%}"
    for name, rival in rivals.items():
        theirs = best_time(lambda rival=rival: rival(X, y), 3)
        row(size(X.shape), seconds, share, name, theirs, theirs / seconds)


def fastcan_400(X, y):
    FastCan(400, tol=1e-6, verbose=0).fit(scale(X.astype(float)), np.eye(y.max() + 1)[y][:, 1:])


def main(folder):
    warnings.filterwarnings("ignore", "Numerical issues")
    square = np.ones((4096, 4096), np.float32)
    other = square.copy()
    rate = 2 * 4096**3 / best_time(lambda: square @ other)
    print(f"float32 matrix product: {rate / 1e9:.0f} GFLOP/s")
    header("Shape", "dfs s", "Share of that rate", "Peer", "Peer s", "Times faster")
    sets = [np.load(Path(folder, "sets", f"{name}_compare.npz")) for name in ("emodb", "fsdd")]
    for count in (1, 2):
        X = np.nan_to_num(np.vstack([data["X"] for data in sets[:count]]))
        y = np.unique(np.concatenate([data["y"].astype(str) for data in sets[:count]]), return_inverse=True)[1]
        compare(X, y, {"abess, six sizes": peers.abess, "fastcan, 400": fastcan_400}, rate)


if __name__ == "__main__":
    main(sys.argv[1])
