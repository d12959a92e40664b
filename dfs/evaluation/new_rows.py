"""Read a model's columns from new rows, as they were read in training."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dfs.data.dataset import Dataset, Schema
from dfs.data.source import Source
from dfs.errors import DfsError, some_of
from dfs.ingestion.columns import Column, is_frame
from dfs.ingestion.later import NEW_LEVELS, level_codes, new_level_notes
from dfs.ingestion.opening import open_table
from dfs.numerics.geometry import spans
from dfs.scoring.curves import with_covariates
from dfs.scoring.encoding import Levels
from dfs.store.contents import Contents

logger = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """What a model reads: some columns of a table, and then its covariates."""

    columns: np.ndarray
    schema: Schema  # of those columns, which always have names
    n_columns: int  # of the whole table
    is_named: bool  # whether that had names of its own
    covariates: Schema | None
    matrix: str | None  # which of an AnnData's matrices the table was
    key: str | None  # which sheet
    unused_text: list[int]  # the table's other columns that need not hold numbers

    @classmethod
    def of(cls, data: Dataset, columns: np.ndarray) -> "Inputs":
        taken = data.schema.take(columns)
        names = np.array([f"x{j}" for j in columns], object) if taken.names is None else taken.names
        covariates = None if data.covariates is None else data.covariates.schema
        unused_text = sorted({*data.schema.levels, *data.schema.passed_over} - set(columns.tolist()))
        schema, is_named = Schema(names, taken.levels), taken.names is not None
        return cls(columns, schema, data.source.shape[1], is_named, covariates, data.matrix, data.key, unused_text)

    @property
    def by_position(self) -> Schema:
        """The schema of the whole table, for data without names."""
        levels = {int(self.columns[place]): each for place, each in self.schema.levels.items()}
        return Schema(None, levels, dict.fromkeys(self.unused_text, "not selected"))

    @property
    def levels(self) -> Levels:
        """The levels of categories, by their place among all that is read."""
        of_covariates = {} if self.covariates is None else self.covariates.levels
        return {**self.schema.levels, **{len(self.columns) + j: each for j, each in of_covariates.items()}}


class NewRows(NamedTuple):
    table: Contents
    features: Source | None  # the selected columns, if there are any
    covariates: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, X: Any, task: str | None = None, **columns: Any) -> "NewRows":
        """Open ``X``. The ``columns`` describe its rows, by values or by names."""
        which = {"matrix": inputs.matrix, "key": inputs.key}
        options = {"task": task, "need_target": False, "must_know_levels": True, **which}
        names, columns["groups"] = _names_of(X, **which), False
        if inputs.covariates is None:
            if columns["covariates"] is not None:
                raise DfsError("This model was evaluated without covariates. Leave them out.")
        elif columns["covariates"] is None:
            columns["covariates"] = _own_covariates(inputs.covariates, names)
        wanted = inputs.schema.names
        assert wanted is not None
        if names is not None and (inputs.is_named or set(wanted) <= set(names)):
            table = open_table(X, columns, like=inputs.schema, **options)
            features = table.X
        else:
            table = open_table(X, columns, like=inputs.by_position, **options)
            if table.X.shape[1] != inputs.n_columns:  # the order of fewer columns could only be guessed
                raise DfsError(
                    f"X has {table.X.shape[1]:,} columns without names. Give all {inputs.n_columns:,} columns of the "
                    f"training table, or a frame with the selected ones by name: {some_of(wanted)}."
                )
            features = table.X.view(columns=inputs.columns)
        covariates = _coded(table, inputs.covariates)
        for note in table.notes:
            logger.log(logging.WARNING if NEW_LEVELS in note else logging.INFO, note)
        return cls(table, features if len(wanted) else None, covariates)

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield what the model reads, a run of rows at a time."""
        for rows in spans(len(self.covariates)):
            raw = None if self.features is None else self.features.piece(rows, range(self.features.shape[1])).load()
            block = with_covariates(raw, self.covariates[rows.start : rows.stop])
            if np.isinf(block).any():
                row = rows.start + np.isinf(block).any(axis=1).argmax()
                raise DfsError(f"X contains infinity in row {row}, counting from 0. Replace it with a number or NaN.")
            yield block


def _names_of(X: Any, **which: Any) -> list[str] | None:
    """Return the names of all of a table's columns, or None if its features have none."""
    if is_frame(X):
        names = list(X.collect_schema() if hasattr(X, "collect_schema") else getattr(X, "column_names", X.columns))
        return names if all(isinstance(name, str) for name in names) else None
    table = X if isinstance(X, Contents) else open_table(X, need_target=False, guess=False, **which)
    return None if table.schema.names is None else [*table.schema.names, *table.columns]


def _own_covariates(covariates: Schema, names: list[str] | None) -> list[str]:
    assert covariates.names is not None
    if names is None or not set(covariates.names) <= set(names):
        raise DfsError(f"This model needs the covariates {some_of(covariates.names)}. Pass them as covariates.")
    return list(covariates.names)


def _coded(table: Contents, like: Schema | None) -> np.ndarray:
    """Return the table's covariates with the training codes. A new category is missing."""
    if like is None or like.names is None:
        return np.empty((table.X.shape[0], 0))
    names, coded = table.roles["covariates"], []
    if len(names) != len(like.names):
        raise DfsError(f"covariates has {len(names)} columns, but the model needs {some_of(like.names)}.")
    for j, name in enumerate(like.names if set(like.names) == set(names) else names):
        column = Column(table.columns[name])
        if j in like.levels:
            places, texts = pd.factorize(column.texts())
            codes = level_codes(texts.tolist(), like.levels[j])
            table.notes += new_level_notes(name, [text for text in texts[np.isnan(codes)] if text])
            coded.append(codes[places])
        elif column.is_text:
            raise DfsError(f"The covariate {name!r} holds text, but it held numbers in training. Correct it.")
        else:
            coded.append(column.values)
    return np.column_stack(coded).astype(np.float64)
