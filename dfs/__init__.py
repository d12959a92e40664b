"""Feature selection for tables too wide or too large for the usual tools."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use: scikit-learn and Dask take seconds to load, and workers and `dfs --help` need neither.
_HOMES = {
    "CFSSelector": "estimators.cfs",
    "DfsError": "errors",
    "FTestSelector": "estimators.f_test",
    "KernelELMClassifier": "estimators.elm",
    "KernelELMRegressor": "estimators.elm",
    "LFDA": "estimators.lfda",
    "MRMRSelector": "estimators.mrmr",
    "MSKLPDA": "estimators.msklpda",
    "RSFSSelector": "estimators.rsfs",
    "RandomCCASelector": "estimators.random_cca",
    "SLCCASelector": "estimators.slcca",
    "evaluate": "evaluation.api",
    "ingest": "ingestion.api",
    "open_store": "storage.store",
    "opensmile_groups": "opensmile",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dfs' has no attribute {name!r}")
    return getattr(import_module(f"dfs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
