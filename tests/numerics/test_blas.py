import ctypes
from pathlib import Path

import numpy as np
import pytest

from dfs.numerics import blas


@pytest.fixture(params=["SciPy's", "64-bit integers"])
def library(request, monkeypatch):
    """SciPy's routines, or those of the OpenBLAS in NumPy's wheel, which has 64-bit integers as some SciPys do."""
    if request.param != "SciPy's":
        found = list(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*"))
        wide = ctypes.CDLL(str(found[0])) if found else pytest.skip("needs NumPy's wheel for Linux")
        monkeypatch.setattr(blas, "_routine", lambda name: wide[f"scipy_{name}_64_"])


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (4, 9)])
def test_routines_agree_with_numpy(dtype, shape):
    Z = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    close = {"rtol": 1e-4, "atol": 1e-5}
    np.testing.assert_allclose(blas.symmetric(blas.products(Z, of_rows=False, scale=2)), 2 * Z.T @ Z, **close)
    for view in (Z[:, 1:], Z[::-1], Z[:, ::2], Z.T):
        np.testing.assert_allclose(blas.products(view, of_rows=True), np.tril(view @ view.T), **close)
    K, S = blas.products(Z, of_rows=True), Z @ Z.T + np.eye(len(Z))
    packed = np.empty(len(K) * (len(K) + 1) // 2, dtype)
    blas.pack(K, packed)
    np.testing.assert_array_equal(blas.unpack(packed), K)
    L = blas.cholesky(K, 1.0)
    np.testing.assert_allclose(L, np.linalg.cholesky(S), **close)
    np.testing.assert_allclose(blas.cholesky_solve(L, Z), np.linalg.solve(S, Z), **close)
    np.testing.assert_allclose(blas.triangle_times(L, Z), L @ Z, **close)
    np.testing.assert_allclose(blas.invert_triangle(L.copy()), np.linalg.inv(L), **close)


def test_misuse_is_an_error_and_not_a_stray_write():
    with pytest.raises(np.linalg.LinAlgError):
        blas.cholesky(-np.eye(2))
    with pytest.raises(TypeError):
        blas.add_products(np.zeros((2, 2)), np.ones((2, 2), np.float32), of_rows=True)
    with pytest.raises(ValueError, match="do not fit"):
        blas.add_products(np.zeros((2, 2)), np.ones((3, 2)), of_rows=True)
