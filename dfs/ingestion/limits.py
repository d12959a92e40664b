"""Limits on input, far above real use, so that a wrong or broken file is refused quickly."""

import os
import zipfile

from dfs.errors import DfsError, readable_size

MAX_LINE_LENGTH = 256_000_000
MAX_COLUMNS = 20_000_000
MAX_ROWS = 10**9
MAX_CELLS = 10**12
MAX_CATEGORIES = 1_000_000
MAX_INDICATORS = 1_000
MAX_CLASSES = 10_000
MAX_EXPANSION = 300
EXPANSION_ALWAYS_ALLOWED = 100_000_000


def check_shape(source: str, n_columns: int, n_rows: int = 1, *, is_sparse: bool = False) -> None:
    if n_columns > MAX_COLUMNS:
        raise DfsError(f"{source} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Split it by columns.")
    if n_rows > MAX_ROWS:
        raise DfsError(f"{source} has {n_rows:,} rows; the limit is {MAX_ROWS:,}. Take a part of it.")
    if n_rows * n_columns > MAX_CELLS and not is_sparse:
        raise DfsError(
            f"{source} has {n_rows:,} x {n_columns:,} cells; the limit of a dense table is {MAX_CELLS:,}. "
            "Take a part of it."
        )


def check_expansion(source: str, compressed: int, expanded: int) -> None:
    if expanded > max(EXPANSION_ALWAYS_ALLOWED, MAX_EXPANSION * compressed):
        raise DfsError(
            f"{source} expands from {readable_size(compressed)} to {readable_size(expanded)}; the limit is "
            f"{MAX_EXPANSION} times. If that is really its size, decompress it or save it uncompressed."
        )


def check_archive(source: str, path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        check_expansion(source, os.path.getsize(path), sum(member.file_size for member in archive.infolist()))
