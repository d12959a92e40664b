"""From a file or an array to a store."""

import io
import os
from typing import Any

import numpy as np
import pandas as pd

from dfs.storage.dataset import Dataset, Matrix
from dfs.storage.locations import Location
from dfs.storage.store import Store
from dfs.storage.writer import write_store
from dfs.targets import infer_task


class _InMemory(Matrix):
    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape
        self.dtype = np.float32 if array.dtype == np.float32 else np.float64

    def read(self, rows: slice, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self.array[rows])[:, columns]


def ingest(source: Any, store: Any, target: Any = None, *, y: Any = None, **options: Any) -> Store:
    """Write an array, a plain CSV file or a plain ARFF file as a store."""
    names, name = options.get("feature_names"), "y"
    source = source[0] if isinstance(source, list | tuple) else source
    if isinstance(source, str | os.PathLike):
        with open(source) as file:
            head, marker, rows = file.read().partition("@data")
        columns = [line.split()[1] for line in head.splitlines() if line.startswith("@attribute")]
        frame = pd.read_csv(io.StringIO(rows), names=columns) if marker else pd.read_csv(source)
        name = (target if isinstance(target, str) else target[0]) if target else frame.columns[-1]
        y = np.array(frame.pop(name).tolist())
        frame = frame.select_dtypes("number")
        source, names = frame.to_numpy(float), list(frame.columns)
    y = np.asarray(target if y is None else y)
    task = infer_task(y, options.get("task"))
    targets = {name: y} if y.ndim == 1 else {f"y{i}": column for i, column in enumerate(y.T)}
    names = [f"x{i}" for i in range(source.shape[1])] if names is None else names
    groups = None if options.get("groups") is None else np.asarray(options["groups"])
    dataset = Dataset(_InMemory(source), names, targets, dict.fromkeys(targets, task), task, groups=groups)
    return write_store(dataset, Location.of(store, options.get("storage_options")))
