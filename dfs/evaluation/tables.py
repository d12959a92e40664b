"""Open the training table, and the development and test tables like it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from dfs.errors import DfsError, some_of
from dfs.evaluation.study import DEV, TRAIN
from dfs.ingestion.opening import open_table
from dfs.store.contents import Contents
from dfs.store.locations import StorageOptions

ROLES = ("y", "groups", "rank_by", "recordings", "order", "covariates", "sample_weight")


def open_tables(
    tables: Mapping[str, Any], wanted: Mapping[str, Any], refit: bool, key: str | None, **options: Any
) -> dict[str, Contents]:
    """Open the table of each role. ``wanted`` describes the training table's rows, by values or by column names."""
    if wanted["split"] is not None and len(tables) > 1:
        raise DfsError("split already says which rows are for testing. Give either split, or test and dev.")
    train = _labelled(open_table(tables[TRAIN], wanted, key=key, shares_key=len(tables) > 1, **options))
    train = _without_described(train, is_file=isinstance(tables[TRAIN], str | os.PathLike))
    parts = {TRAIN: train}
    for role in [role for role in tables if role != TRAIN]:
        try:
            is_ranked = refit and role == DEV
            parts[role] = _labelled(_held_out(tables[role], train, wanted, is_ranked, options["storage_options"]))
        except DfsError as error:
            raise DfsError(f"In {role}: {error}") from None
    return parts


def _labelled(table: Contents) -> Contents:
    if "y" not in table.roles:
        raise DfsError("There is no target to predict. Give y (--target): its values, or the name of its column.")
    return table


def _without_described(table: Contents, is_file: bool) -> Contents:
    """Number the columns without the target and the like and, as in a store, without all that a file passes over."""
    names, described = table.schema.names, {name for names in table.roles.values() for name in names}
    if names is None or not (gone := [j for j in table.schema.passed_over if is_file or names[j] in described]):
        return table
    kept = np.delete(np.arange(len(names)), gone)
    return replace(table, X=table.X.view(columns=kept), schema=table.schema.take(kept))


def _own_columns(train: Contents, wanted: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return, by role, the names of the table's own columns: those that were named, and those that it chose itself."""

    def is_own(role: str) -> bool:
        given = wanted.get("y" if role == "event" else role)
        are_several = isinstance(given, list | tuple) and len(given) != train.X.shape[0]
        return given is None or isinstance(given, str | int) or (are_several and isinstance(given[0], str))

    return {role: names for role, names in train.roles.items() if is_own(role)}


def _held_out(
    table: Any, train: Contents, wanted: Mapping[str, Any], is_ranked: bool, storage_options: StorageOptions
) -> Contents:
    """Open a held-out table. The columns that describe the training rows are looked for here too."""
    keys = ("X", *ROLES)
    given = dict(zip(keys, table, strict=False)) if isinstance(table, tuple | list) else table
    given = dict(given) if isinstance(given, Mapping) else {"X": table}
    if "X" not in given or set(given) - set(keys):
        raise DfsError(f"give a table, a tuple (X, y), or a dict with 'X' and any of {some_of(keys[1:])}.")
    X = given.pop("X")
    own = _own_columns(train, wanted)
    if isinstance(X, Contents):  # it has its roles already
        own = {}
    elif hasattr(X, "shape") and not hasattr(X, "columns") and not hasattr(X, "target_names"):
        own = {}  # an array has no columns to look for
    own = {role: names for role, names in own.items() if role not in given and not (role == "event" and "y" in given)}
    # Only ranking needs rank_by, and a table may lack what the training table chose by itself.
    optional = [role for role in own if wanted.get(role) is None and role != "event"] + ["rank_by"] * (not is_ranked)

    def opened(names: Mapping[str, Sequence[str]]) -> Contents:
        columns = {role: each if each[1:] else each[0] for role, each in names.items()} | given
        if "groups" not in train.roles:
            columns["groups"] = False
        as_in_training = {"like": train.schema, "matrix": train.matrix, "key": train.key, "task": train.task}
        table = open_table(X, columns, storage_options=storage_options, **as_in_training)
        if table.X.shape[1] != train.X.shape[1]:
            raise DfsError(
                f"there are {table.X.shape[1]:,} features, but training has {train.X.shape[1]:,}. Give both the same "
                "columns."
            )
        return table

    return with_optional(opened, own, optional)


def with_optional(
    opened: Callable[[Mapping[str, Any]], Contents], columns: Mapping[str, Any], optional: Sequence[str]
) -> Contents:
    """Open a table with as many of the ``optional`` roles as it has columns for."""
    optional = [role for role in optional if role in columns]
    for count in range(len(optional)):
        for absent in combinations(optional, count):
            try:
                return opened({role: names for role, names in columns.items() if role not in absent})
            except DfsError:
                continue  # an error that these roles did not cause comes again below
    return opened({role: names for role, names in columns.items() if role not in optional})
