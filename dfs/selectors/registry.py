"""The selectors by the names that the command line and `evaluate` use."""

from typing import Any

import dfs
from dfs.errors import DfsError, some_of

DEFAULT_METHOD = "random-cca"
METHODS = {
    "random-cca": "RandomCCASelector",
    "slcca": "SLCCASelector",
    "cfs": "CFSSelector",
    "mrmr": "MRMRSelector",
    "rsfs": "RSFSSelector",
    "f-test": "FTestSelector",
}


def make_selector(method: str, seed: int | None = 0, **parameters: Any) -> Any:
    """Return a new selector. ``seed`` applies if the method draws at random."""
    if method not in METHODS:
        raise DfsError(f"There is no method {method!r}; choose one of {some_of(METHODS, len(METHODS))}.")
    selector = getattr(dfs, METHODS[method])()
    known = selector.get_params()
    if unknown := [name for name in parameters if name not in known]:
        raise DfsError(f"The method {method!r} has no option {some_of(unknown)}. It has {', '.join(known)}.")
    return selector.set_params(**({"random_state": seed} if "random_state" in known else {}) | parameters)
