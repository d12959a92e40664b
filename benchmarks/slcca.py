"""Time SLCCASelector at 20 iterations beside one pivoted QR per block, and one float64 `X.T @ X`.

    python -m benchmarks.slcca

The shapes are the thesis's. The QR of a few blocks is timed, and multiplied up to all 40.
"""

import numpy as np
import scipy.linalg

import dfs
from benchmarks.harness import best_time, header, row, size, table


def compare(shape):
    X, y = table(*shape, dtype=np.float64)
    block = X[:, np.random.default_rng(0).permutation(shape[1])[: shape[1] // 2]]
    qr = 40 * best_time(lambda: scipy.linalg.qr(block - block.mean(axis=0), mode="economic", pivoting=True), 3)
    product = best_time(lambda: X.T @ X)
    for name, parameters in (("default", {}), ("published", {"ridge": 0, "standardize": False})):
        selector = dfs.SLCCASelector(random_state=0, **parameters)
        seconds = best_time(lambda selector=selector: selector.fit(X, y))
        row(size(shape), name, seconds, qr, qr / seconds, product, seconds / product)


if __name__ == "__main__":
    header("Shape", "Mode", "dfs s", "40 QRs s", "Times faster", "X.T @ X s", "dfs / X.T @ X")
    for shape in ((23_439, 2_268), (793, 6_373)):
        compare(shape)
