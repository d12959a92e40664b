"""Whether another process sees the same zarr array as this one."""

import zarr


def stamp(array: zarr.Array) -> str | None:
    """Return the array's metadata as this process finds it in storage, or None if it finds none."""
    try:
        found = zarr.open_array(array.store_path, zarr_format=array.metadata.zarr_format)
    except Exception:  # each kind of storage fails in its own way, and to the caller all mean the same
        return None
    return repr((found.shape, found.chunks, found.dtype, found.attrs.asdict()))
