"""SciPy's BLAS and LAPACK without the GIL.

`scipy.linalg` holds the GIL, so threads would take turns, and `numpy.linalg` computes float32 input in float64.
SciPy also exports its routines as C pointers, and ctypes releases the GIL when it calls one.

Matrices are C-ordered, float32 or float64. A symmetric matrix is represented by its lower triangle: the routines
neither read nor write above the diagonal.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from dfs.errors import DfsError

# SciPy may be built with integers of 32 or 64 bits. Where the low bytes come first, the wider serves for both.
_Integer = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = {**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__}[name]
    signature = _capsule_name(capsule)
    if sys.byteorder == "big" and b" int *" not in signature:
        raise DfsError("On a big-endian machine, dfs needs a SciPy whose BLAS has 32-bit integers. Install one.")
    return ctypes.CFUNCTYPE(None)(_capsule_pointer(capsule, signature))


def _call(name: str, *arguments: str | int | float | np.ndarray) -> int:
    """Call a routine with Fortran's conventions, under which each matrix appears transposed. Return LAPACK's info."""
    dtype = next(a.dtype for a in arguments if isinstance(a, np.ndarray))
    prefix, real = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}[dtype.name]
    pointers: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != dtype or not argument.flags.c_contiguous:
                raise TypeError(f"{name} needs C-contiguous {dtype} arrays")
            pointers.append(ctypes.c_void_p(argument.ctypes.data))
        elif isinstance(argument, str):
            pointers.append(argument.encode())
        else:
            pointers.append(ctypes.byref(real(argument) if isinstance(argument, float) else _Integer(argument)))
    info = _Integer(0)
    is_lapack = prefix + name in cython_lapack.__pyx_capi__
    _routine(prefix + name)(*pointers, *([ctypes.byref(info)] if is_lapack else []))
    return info.value


def add_products(total: np.ndarray, Z: np.ndarray, *, of_rows: bool, scale: float = 1.0) -> np.ndarray:
    """Add ``scale * Z Z'`` (``of_rows``) or ``scale * Z'Z`` to the symmetric ``total``, in place."""
    order, depth = Z.shape if of_rows else Z.shape[::-1]
    if total.shape != (order, order):
        raise ValueError(f"products of order {order} do not fit a {total.shape} matrix")
    if Z.size:
        stride = Z.strides[0] // Z.itemsize
        if Z.strides[1] != Z.itemsize or stride < Z.shape[1]:  # a run of a wider matrix's columns needs no copy
            Z, stride = np.array(Z, order="C"), Z.shape[1]
        _call("syrk", "U", "T" if of_rows else "N", order, depth, float(scale), Z[0], stride, 1.0, total, order)
    return total


def products(Z: np.ndarray, *, of_rows: bool, scale: float = 1.0) -> np.ndarray:
    """Return the lower triangle of ``scale * Z Z'`` (``of_rows``) or ``scale * Z'Z``, with zeros above."""
    order = Z.shape[0 if of_rows else 1]
    return add_products(np.zeros((order, order), Z.dtype), Z, of_rows=of_rows, scale=scale)


def cholesky(S: np.ndarray, ridge: float | np.ndarray = 0.0) -> np.ndarray:
    """Overwrite the symmetric ``S`` with the lower Cholesky factor of ``S + ridge I``, and return it."""
    np.einsum("ii->i", S)[...] += ridge
    if _call("potrf", "U", len(S), S, len(S)):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return S


def cholesky_solve(L: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return ``(L L')^-1 B`` for a 2-D ``B``."""
    solution = np.array(B.T, L.dtype, order="C")
    if solution.shape[1] != len(L):
        raise ValueError(f"{B.shape} does not match a factor of order {len(L)}")
    _call("potrs", "U", len(L), len(solution), L, len(L), solution, len(L))
    return solution.T


def invert_triangle(L: np.ndarray) -> np.ndarray:
    """Overwrite the lower triangle of ``L`` with its inverse, and return it."""
    _call("trtri", "U", "N", len(L), L, len(L))
    return L


def triangle_times(L: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return ``tril(L) @ B``, at half the cost of a full product."""
    product = np.array(B, L.dtype, order="C")
    if len(product) != len(L):
        raise ValueError(f"{B.shape} does not match a triangle of order {len(L)}")
    _call("trmm", "R", "U", "N", "N", B.shape[1], len(L), 1.0, L, len(L), product, B.shape[1])
    return product


def pack(S: np.ndarray, out: np.ndarray) -> None:
    """Write the lower triangle of ``S`` to ``out``, a vector of ``n (n + 1) / 2`` entries."""
    if out.size != len(S) * (len(S) + 1) // 2:
        raise ValueError(f"{out.size} entries do not hold a triangle of order {len(S)}")
    _call("trttp", "U", len(S), S, len(S), out)


def unpack(packed: np.ndarray) -> np.ndarray:
    """Undo `pack`, with zeros above the diagonal."""
    order = int((2 * len(packed)) ** 0.5)
    S = np.zeros((order, order), packed.dtype)
    _call("tpttr", "U", order, packed, S, order)
    return S


def symmetric(S: np.ndarray) -> np.ndarray:
    """Return the full matrix whose lower triangle is that of ``S``."""
    return np.where(np.tri(len(S), dtype=bool), S, S.T)
