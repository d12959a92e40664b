"""Writing contents as a store or as a table, by the output's suffix, a block of rows at a time."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import IO

import numpy as np

from dfs.data.derived import float_type, look_up
from dfs.errors import DfsError
from dfs.numerics.geometry import STRIP
from dfs.store.contents import GROUPS, Contents, is_present, slices
from dfs.store.locations import Location, suffixes
from dfs.store.outputs import atomic_output, atomic_path
from dfs.store.spreadsheet import data_cell, separator_of, text_cell
from dfs.store.writer import write_store

_BLOCK_CELLS = 2**23
_ARFF_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "%": "\\%"})


def output_format(location: Location) -> str:
    """Return the suffix of the format that the name asks for."""
    suffix, compression = suffixes(str(location))
    if suffix == ".h5ad" and not find_spec("h5py"):
        raise DfsError(f"Writing {location} needs h5py. Install it with `pip install h5py`.")
    if suffix in (".csv", ".tsv", ".arff") or (suffix in ("", ".zarr", ".parquet", ".h5ad") and not compression):
        return suffix or ".zarr"
    raise DfsError(
        f"Cannot tell what to write to {location}. End its name in .zarr, .parquet or .h5ad, or in .csv, .tsv or .arff "
        "with an optional .gz, .bz2 or .xz."
    )


def export(contents: Contents, location: Location) -> None:
    """Write the sample names, the features, the groups, the other columns with a role, and then the targets."""
    suffix = output_format(location)
    if suffix == ".zarr":
        write_store(contents, location)
        return
    if suffix == ".h5ad":
        from dfs.store.h5ad import write_h5ad

        with atomic_path(location) as path:
            write_h5ad(contents, path)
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
        self.names = list(contents.feature_names)
        # The target is last, where WEKA looks for it.
        others = [name for role, names in contents.roles.items() if role not in ("groups", "y") for name in names]
        self.described = [*dict.fromkeys(name for name in others if name not in contents.targets), *contents.targets]
        for name in self.described:
            self.names.append(self._unused(name))
        self.after = [contents.columns[name] for name in self.described]
        if contents.groups is not None:
            self.names.insert(contents.X.shape[1], self._unused(GROUPS))
            self.after.insert(0, contents.groups)
        self.before = [] if contents.sample_ids is None else [contents.sample_ids]
        if self.before:
            self.names.insert(0, self._unused("name"))
        self.levels = {
            column: np.array([*map(str, levels), ""], object) for column, levels in contents.schema.levels.items()
        }

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self.names else name

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        X = self.contents.X
        n_rows, width = X.shape
        step = max(1, min(_BLOCK_CELLS // width, 2**17))
        for rows in slices(n_rows, step - step % STRIP or step):
            yield rows, X.piece(range(n_rows)[rows], range(width)).load().astype(X.dtype, copy=False)

    def categories(self, block: np.ndarray) -> dict[int, np.ndarray]:
        """Return the text of a block's columns that hold codes."""
        return {column: look_up(levels, block[:, column]) for column, levels in self.levels.items()}

    def cells(self, quote: Callable[[str], str], missing: str) -> Iterator[list[str]]:
        """Yield each row as text. ``missing`` is for numbers; text that is missing goes to ``quote``, empty."""
        for rows, block in self.blocks():
            sides = [column[rows].tolist() for column in self.before + self.after]
            categories = self.categories(block)
            for at, (values, *side) in enumerate(zip(block, *sides, strict=True)):
                features = values.tolist()
                for column, texts in categories.items():
                    features[column] = texts[at]
                row = side[: len(self.before)] + features + side[len(self.before) :]
                yield [_cell(value, quote, missing) for value in row]


def _cell(value: str | float, quote: Callable[[str], str], missing: str) -> str:
    """Numbers get the fewest digits that read back as the same float64, and booleans become 0 and 1."""
    if isinstance(value, str):
        return quote(value)
    return missing if value != value else repr(value + 0).removesuffix(".0")


def _write_delimited(table: _Rows, file: IO[str], separator: str) -> None:
    file.write(separator.join(map(text_cell, table.names)) + "\n")
    for row in table.cells(lambda text: text and data_cell(text), missing="NA"):
        file.write(separator.join(row if any(row) else "?" * len(row)) + "\n")  # or it would look like a blank line


def _write_arff(table: _Rows, file: IO[str]) -> None:
    def quote(text: str) -> str:
        return f"'{text.translate(_ARFF_ESCAPES)}'" if text else "?"

    def kind(values: np.ndarray, is_classes: bool) -> str:
        if not is_classes:
            return "numeric" if values.dtype.kind in "biuf" else "string"
        classes = np.unique(values[is_present(values)]).tolist()
        return "{" + ",".join(_cell(each, quote, "?") for each in classes) + "}"

    contents = table.contents
    kinds = ["string"] * len(table.before) + ["numeric"] * contents.X.shape[1]
    for column, levels in table.levels.items():
        kinds[len(table.before) + column] = "{" + ",".join(map(quote, levels[:-1])) + "}"
    kinds += [] if contents.groups is None else [kind(contents.groups, is_classes=False)]
    kinds += [
        kind(contents.columns[name], contents.target_tasks.get(name) == "classification") for name in table.described
    ]
    file.write("@relation dfs_selection\n\n")
    file.writelines(f"@attribute {quote(name)} {each}\n" for name, each in zip(table.names, kinds, strict=True))
    file.write("\n@data\n")
    file.writelines(",".join(row) + "\n" for row in table.cells(quote, missing="?"))


def _write_parquet(table: _Rows, file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def with_nulls(column: np.ndarray) -> pa.Array:
        return pa.array(column, None if column.dtype.kind in "biuf" else pa.string(), mask=~is_present(column))

    def batches() -> Iterator[pa.RecordBatch]:
        for rows, block in table.blocks():
            features = list(map(pa.array, block.T.astype(float_type(block.dtype), order="C")))
            for column in table.contents.schema.integers:
                features[column] = with_nulls(block[:, column].astype(np.float64)).cast(pa.int64())
            for column, texts in table.categories(block).items():
                is_boolean = set(table.levels[column]) <= {"False", "True", ""}
                text = with_nulls(texts)
                features[column] = text.cast(pa.bool_()) if is_boolean else text.dictionary_encode()
            before, after = ([with_nulls(column[rows]) for column in side] for side in (table.before, table.after))
            yield pa.record_batch(before + features + after, table.names)

    first = next(rest := batches())
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in rest:
            writer.write_batch(batch)
