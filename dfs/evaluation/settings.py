"""The methods and sizes that the user asked for, and the record of them that reproduces a run."""

import platform
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any, TypeAlias

import numpy as np

from dfs import __version__
from dfs.errors import DfsError, without_credentials
from dfs.evaluation.adapters import OtherSelector, last_step
from dfs.evaluation.learners import seeded
from dfs.evaluation.outcome import UNRANKED
from dfs.parameters import check_count
from dfs.selectors.base import Selector
from dfs.selectors.registry import METHODS, make_selector
from dfs.store.locations import StorageOptions

_BASELINE_METHOD = "f-test"
_LONGEST_VALUE = 200

Method: TypeAlias = Selector | OtherSelector


def make_selectors(methods: Any, baselines: bool, seed: int, storage_options: StorageOptions) -> dict[str, Method]:
    """Return a seeded selector for each method, by the name under which it is reported."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(methods, Mapping):
        pairs = methods.items()
    else:
        pairs = [(None, method) for method in (methods if isinstance(methods, list | tuple) else [methods])]
    selectors: dict[str, Method] = {}
    for label, method in pairs:
        selector, kind = _method(method, seed, storage_options), type(last_step(method)).__name__
        usual = next((name for name, each in METHODS.items() if each == kind), kind)
        name = str(label or (method if isinstance(method, str) else usual))
        if name in selectors or name in UNRANKED:
            raise DfsError(f"Two methods are called {name!r}. Give each once, or name them in a dict.")
        selectors[name] = selector
    if not selectors:
        raise DfsError(f"methods is empty. Choose among {', '.join(METHODS)}.")
    if baselines:
        selectors.setdefault(_BASELINE_METHOD, make_selector(_BASELINE_METHOD))
    return selectors


def _method(method: Any, seed: int, storage_options: StorageOptions) -> Method:
    if isinstance(method, str):
        return make_selector(method, seed)
    if isinstance(method, type) or not all(hasattr(last_step(method), name) for name in ("get_params", "get_support")):
        raise DfsError(
            f"methods holds {public_text(method)}. Give selectors of dfs or of scikit-learn, or names among "
            f"{', '.join(METHODS)}."
        )
    selector = seeded(method, seed)
    if not isinstance(selector, Selector):
        return OtherSelector(selector)
    if selector.storage_options is None and storage_options is not None:  # its checkpoint may be in a bucket
        selector.set_params(storage_options=dict(storage_options))
    return selector


def checked_sizes(sizes: Any, n_features: int) -> list[int]:
    """Return the sizes, distinct and rising. Any beyond the number of features means all of them."""
    listed = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    if not listed:
        raise DfsError("sizes is empty. Give numbers of features, such as [10, 50, 100].")
    return sorted({min(n_features, check_count("A size", size)) for size in listed})


def public_text(value: Any) -> str:
    """Return a setting as one short line without credentials."""
    with np.printoptions(threshold=6):
        text = without_credentials(re.sub(r"\s+", " ", re.sub(r"<function (\S+) at \w+>", r"\1", repr(value))))
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def as_arguments(parameters: Mapping[str, Any]) -> str:
    """Return parameters as they are written in a call."""
    return ", ".join(f"{name}={public_text(value)}" for name, value in parameters.items())


def call_of(selector: Method) -> str:
    """Return the selector as a Python call, with every parameter that can change its ranking."""
    if isinstance(selector, OtherSelector):
        return public_text(selector.selector)
    return f"{type(selector).__name__}({as_arguments(selector._settings())})"


def versions() -> dict[str, str]:
    """Return the versions of what a result depends on."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "dask", "zarr")}
    return {"dfs": __version__, "Python": platform.python_version(), **libraries}
