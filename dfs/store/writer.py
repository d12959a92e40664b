"""Writing a dfs store. docs/store-format.md describes the format."""

import math
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import zarr
from tqdm import tqdm
from zarr.abc.store import Store as ZarrStore
from zarr.codecs import Crc32cCodec, ZstdCodec

from dfs.data.derived import exact_floats, float_type
from dfs.data.source import TILE_CELLS, Source
from dfs.errors import DfsError
from dfs.numerics.geometry import STRIP, batches
from dfs.store.chunks import EVERY_CHUNK_WRITTEN
from dfs.store.contents import Contents, slices
from dfs.store.locations import Location
from dfs.store.publish import publishing
from dfs.store.reader import FORMAT_VERSION, Store, open_store

_VECTOR_CHUNK = 2**16
_LARGEST_TILE_CELLS = 2**24


def write_store(contents: Contents, location: Location) -> Store:
    """Write ``contents`` in bounded memory. The store appears, or replaces an older one, only once complete."""
    with publishing(location) as building:
        store = building.zarr_store(read_only=False)
        shapes = {"X": list(contents.X.shape)}
        for name, values in _vectors(contents).items():
            dimensions = ("feature",) if name == "feature_names" else ("sample", "target")[: values.ndim]
            chunks = (min(len(values), _VECTOR_CHUNK), *values.shape[1:])
            dtype = values.dtype if values.dtype.kind in "biuf" else str
            _create(store, name, values.shape, chunks, dtype, dimensions, compress=True)[...] = values
            shapes[name] = list(values.shape)
        description = {
            "format_version": FORMAT_VERSION,
            "identity": str(uuid.uuid4()),
            "arrays": shapes,
            "task": contents.task,
            "targets": [{"name": name, "task": contents.target_tasks.get(name)} for name in contents.targets],
            "groups_name": contents.groups_name,
            "n_missing": _write_features(store, contents),
            "notes": contents.notes,
        }
        zarr.open_group(store, mode="r+", zarr_format=3).update_attributes({"dfs": description})
    return open_store(location.path, location.options)


def _vectors(contents: Contents) -> dict[str, np.ndarray]:
    targets = list(contents.targets.values())
    vectors = {
        "feature_names": contents.feature_names,
        "sample_ids": contents.sample_ids,
        "groups": contents.groups,
    }
    if len(targets) == 1:
        vectors["y"] = targets[0]
    elif targets and all(target.dtype.kind in "biuf" for target in targets):
        vectors["y"] = np.column_stack(targets)
    else:
        vectors |= {f"y_{position}": target for position, target in enumerate(targets)}
    return {name: values for name, values in vectors.items() if values is not None}


def _create(
    store: ZarrStore,
    name: str,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: Any,
    dimensions: tuple[str, ...],
    *,
    compress: bool,
) -> zarr.Array:
    return zarr.create_array(
        store,
        name=name,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if compress else [Crc32cCodec()],
        dimension_names=dimensions,
        attributes={EVERY_CHUNK_WRITTEN: True},
        config={"write_empty_chunks": True},
        zarr_format=3,
    )


def _write_features(store: ZarrStore, contents: Contents) -> int:
    """Write X in tiles of whole chunks, so that each chunk has one writer, and count its missing values."""
    X = contents.X
    n_rows, n_columns = X.shape
    chunks = (min(n_rows, STRIP), min(n_columns, STRIP))
    array = _create(store, "X", X.shape, chunks, float_type(X.dtype), ("sample", "feature"), compress=_is_sparse(X))
    height, width = _tile_shape(X)

    def describe(column: int) -> str:
        return f"Feature {str(contents.feature_names[column])!r}"

    def write_chunk(top: int, left: int, tile: np.ndarray, place: tuple[slice, slice]) -> None:
        array.set_block_selection(((top + place[0].start) // STRIP, (left + place[1].start) // STRIP), tile[place])

    def write_tile(tile: tuple[range, range]) -> int:
        rows, columns = tile
        values = exact_floats(X.piece(rows, columns).load(), lambda column: describe(columns[column]))
        n_missing = values.size - np.count_nonzero(np.isfinite(values))
        if n_missing and np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise DfsError(
                f"{describe(columns[column])} is infinite in row "
                f"{rows.start + row} (counting from 0). Replace the value, make it missing, or drop the column."
            )
        # A chunk at a time: after one failure zarr would go on writing the others behind the clean-up.
        places = product(slices(values.shape[0], STRIP), slices(values.shape[1], STRIP))
        list(writers.map(partial(write_chunk, rows.start, columns.start, values), places))
        return int(n_missing)

    tiles = list(product(batches(range(n_rows), height), batches(range(n_columns), width)))
    with ThreadPoolExecutor(8) as writers, ThreadPoolExecutor(2) as readers:
        counts = readers.map(write_tile, tiles)
        return sum(tqdm(counts, "Writing", len(tiles), leave=False, unit="tile", delay=1, disable=None))


def _is_sparse(X: Source) -> bool:
    """Tell whether X is mostly zeros. Anything else compresses too little to repay slower reads."""
    middle = X.piece(*(range(length)[max(0, length // 2 - STRIP // 2) :][:STRIP] for length in X.shape)).load()
    return bool((middle == 0).mean() > 0.75)


def _tile_shape(X: Source) -> tuple[int, int]:
    """Return whole chunks that cover the source's grain where memory allows, so that little is decoded twice."""
    height, width = (math.ceil(min(grain, length) / STRIP) for grain, length in zip(X.grain, X.shape, strict=True))
    usual, largest = TILE_CELLS // STRIP**2, _LARGEST_TILE_CELLS // STRIP**2
    width = min(max(width, usual // height), largest, math.ceil(X.shape[1] / STRIP))
    height = min(max(height, usual // width), largest * STRIP // min(width * STRIP, X.shape[1]))
    return height * STRIP, width * STRIP
