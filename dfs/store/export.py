"""Writing contents as a store or as a table, by the output's suffix, a block of rows at a time."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from dfs.errors import DfsError
from dfs.numerics.geometry import STRIP
from dfs.store.contents import GROUPS, Contents, is_present, slices
from dfs.store.locations import Location, suffixes
from dfs.store.outputs import atomic_output
from dfs.store.spreadsheet import separator_of, text_cell
from dfs.store.writer import write_store

_BLOCK_CELLS = 2**23
_ARFF_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "%": "\\%"})


def output_format(location: Location) -> str:
    """Return the suffix of the format that the name asks for."""
    suffix, compression = suffixes(str(location))
    if suffix in (".csv", ".tsv", ".arff") or (suffix in ("", ".zarr", ".parquet") and not compression):
        return suffix or ".zarr"
    raise DfsError(
        f"Cannot tell what to write to {location}. End its name in .zarr or .parquet, or in .csv, .tsv or .arff with "
        "an optional .gz, .bz2 or .xz."
    )


def export(contents: Contents, location: Location) -> None:
    """Write the sample names, the features, the groups and the targets, in that order."""
    suffix = output_format(location)
    if suffix == ".zarr":
        write_store(contents, location)
        return
    with atomic_output(location.path, "wb" if suffix == ".parquet" else "w", location.options) as file:
        if suffix == ".parquet":
            _write_parquet(_Rows(contents), file)
        elif suffix == ".arff":
            _write_arff(_Rows(contents), file)
        else:
            _write_delimited(_Rows(contents), file, separator_of(location))


class _Rows:
    """The contents as one table: ``before`` and ``after`` are the columns on either side of the features."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.before = [] if contents.sample_ids is None else [contents.sample_ids]
        self.after = ([] if contents.groups is None else [contents.groups]) + list(contents.targets.values())
        self.names = list(contents.feature_names)
        for name in contents.targets:
            self.names.append(self._unused(name))
        if contents.groups is not None:
            self.names.insert(contents.X.shape[1], self._unused(GROUPS))
        if self.before:
            self.names.insert(0, self._unused("name"))

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self.names else name

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        n_rows, width = self.contents.X.shape
        step = max(1, min(_BLOCK_CELLS // width, 2**17))
        for rows in slices(n_rows, step - step % STRIP or step):
            yield rows, self.contents.X.piece(range(n_rows)[rows], range(width)).load()

    def cells(self, quote: Callable[[str], str], missing: str) -> Iterator[list[str]]:
        """Yield each row as text."""
        for rows, block in self.blocks():
            sides = [column[rows].tolist() for column in self.before + self.after]
            for values, *side in zip(block, *sides, strict=True):
                row = side[: len(self.before)] + values.tolist() + side[len(self.before) :]
                yield [_cell(value, quote, missing) for value in row]


def _cell(value: str | float, quote: Callable[[str], str], missing: str) -> str:
    """Numbers get the fewest digits that read back as the same float64, and booleans become 0 and 1."""
    if isinstance(value, str):
        return quote(value) if value else missing
    return missing if value != value else repr(value + 0).removesuffix(".0")


def _write_delimited(table: _Rows, file: IO[str], separator: str) -> None:
    file.write(separator.join(map(text_cell, table.names)) + "\n")
    # Not empty cells, or a row that is all missing would look like a blank line.
    file.writelines(separator.join(row) + "\n" for row in table.cells(text_cell, missing="NA"))


def _write_arff(table: _Rows, file: IO[str]) -> None:
    def quote(text: str) -> str:
        return f"'{text.translate(_ARFF_ESCAPES)}'"

    def kind(values: np.ndarray, is_classes: bool) -> str:
        if not is_classes:
            return "numeric" if values.dtype.kind in "biuf" else "string"
        classes = np.unique(values[is_present(values)]).tolist()
        return "{" + ",".join(_cell(each, quote, "?") for each in classes) + "}"

    contents = table.contents
    kinds = ["string"] * len(table.before) + ["numeric"] * contents.X.shape[1]
    kinds += [] if contents.groups is None else [kind(contents.groups, is_classes=False)]
    kinds += [
        kind(values, contents.target_tasks[name] == "classification") for name, values in contents.targets.items()
    ]
    file.write("@relation dfs_selection\n\n")
    file.writelines(f"@attribute {quote(name)} {each}\n" for name, each in zip(table.names, kinds, strict=True))
    file.write("\n@data\n")
    file.writelines(",".join(row) + "\n" for row in table.cells(quote, missing="?"))


def _write_parquet(table: _Rows, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def side(columns: list[np.ndarray], rows: slice) -> list[Any]:
        types = [None if column.dtype.kind in "biuf" else pa.string() for column in columns]
        return [
            pa.array(column[rows], kind, mask=~is_present(column[rows]))
            for column, kind in zip(columns, types, strict=True)
        ]

    def batches() -> Iterator[Any]:
        for rows, block in table.blocks():
            features = [pa.array(column) for column in block.T.astype(table.contents.X.dtype, order="C")]
            yield pa.record_batch(side(table.before, rows) + features + side(table.after, rows), table.names)

    first = next(rest := batches())
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in rest:
            writer.write_batch(batch)
