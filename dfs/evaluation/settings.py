"""The methods and sizes that the user asked for, and the record of them that reproduces a run."""

import platform
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.base import clone

from dfs import __version__
from dfs.errors import DfsError, without_credentials
from dfs.evaluation.comparison import ALL_FEATURES
from dfs.parameters import check_count
from dfs.selectors.base import Selector
from dfs.selectors.registry import METHODS, make_selector

_BASELINE_METHOD = "f-test"
_LONGEST_VALUE = 200


def make_selectors(methods: Any, baselines: bool, seed: int) -> dict[str, Selector]:
    """Return a seeded selector for each method, by the name under which it is reported."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(methods, Mapping):
        pairs = methods.items()
    else:
        pairs = [(None, method) for method in (methods if isinstance(methods, list | tuple) else [methods])]
    selectors: dict[str, Selector] = {}
    for label, method in pairs:
        selector = _seeded(method, seed)
        usual = next((name for name, kind in METHODS.items() if kind == type(selector).__name__), None)
        name = str(label or (method if isinstance(method, str) else usual or type(selector).__name__))
        if name in selectors or name == ALL_FEATURES:
            raise DfsError(f"Two methods are called {name!r}. Give each once, or name them in a dict.")
        selectors[name] = selector
    if not selectors:
        raise DfsError(f"methods is empty. Choose among {', '.join(METHODS)}.")
    if baselines:
        selectors.setdefault(_BASELINE_METHOD, make_selector(_BASELINE_METHOD))
    return selectors


def _seeded(method: Any, seed: int) -> Selector:
    if isinstance(method, str):
        return make_selector(method, seed)
    if not isinstance(method, Selector):
        raise DfsError(f"methods holds {method!r}. Give selectors of dfs, or names among {', '.join(METHODS)}.")
    selector = clone(method)
    return selector.set_params(random_state=seed) if selector.get_params().get("random_state", 0) is None else selector


def checked_sizes(sizes: Any, n_features: int) -> list[int]:
    """Return the sizes, distinct and rising. Any beyond the number of features means all of them."""
    listed = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    if not listed:
        raise DfsError("sizes is empty. Give numbers of features, such as [10, 50, 100].")
    return sorted({min(n_features, check_count("A size", size)) for size in listed})


def public_text(value: Any) -> str:
    """Return a setting as one short line without credentials."""
    with np.printoptions(threshold=6):
        text = without_credentials(re.sub(r"\s+", " ", repr(value)))
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def as_arguments(parameters: Mapping[str, Any]) -> str:
    """Return parameters as they are written in a call."""
    return ", ".join(f"{name}={public_text(value)}" for name, value in parameters.items())


def call_of(selector: Selector) -> str:
    """Return the selector as a Python call, with every parameter that can change its ranking."""
    return f"{type(selector).__name__}({as_arguments(selector._settings())})"


def versions() -> dict[str, str]:
    """Return the versions of what a result depends on."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "dask", "zarr")}
    return {"dfs": __version__, "Python": platform.python_version(), **libraries}
