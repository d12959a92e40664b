"""All the rows of an evaluation, from one table or from several, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dfs.data.dataset import Dataset, Schema
from dfs.data.source import Source, Stacked
from dfs.data.targets import MAX_IMPLIED_CLASSES, Target, numbered
from dfs.errors import DfsError, some_of
from dfs.ingestion.opening import features_only, open_table
from dfs.ingestion.targets import encode_target, infer_task
from dfs.scoring.metrics import Scorer
from dfs.store.contents import Contents
from dfs.store.locations import StorageOptions

TRAIN, DEV, TEST = "train", "dev", "test"
_VECTORS = ("y", "groups", "rank_by", "recordings")
_SPELLINGS = {"training": TRAIN, "devel": DEV, "development": DEV, "val": DEV, "validation": DEV, "testing": TEST}


@dataclass(frozen=True, eq=False)
class Study:
    """The labelled rows. ``data`` has the target to predict, and ``roles`` says what each row is for."""

    data: Dataset
    rank_target: Target
    roles: np.ndarray
    recordings: np.ndarray | None
    origins: np.ndarray  # each row's number in its own table
    notes: list[str]

    @property
    def ranked(self) -> Dataset:
        """The data as the selectors see it."""
        return replace(self.data, target=self.rank_target)

    def rows(self, *roles: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.roles, roles))

    def take(self, rows: np.ndarray) -> "Study":
        """Return some rows, with classes numbered as they were."""
        recordings = None if self.recordings is None else self.recordings[rows]
        target, rank_target = (replace(each, values=each.values[rows]) for each in (self.data.target, self.rank_target))
        data = replace(self.data.take(rows), target=target)
        return Study(data, rank_target, self.roles[rows], recordings, self.origins[rows], self.notes)

    def scorer(self, rows: np.ndarray, sampled: np.ndarray) -> Scorer:
        """Return a scorer of the sampled ones of ``rows``, in which each class has the share that it has in all."""
        target, seen, weights = self.data.target, rows[sampled[rows]], None
        if target.classes is not None and len(seen) < len(rows):
            weights = (self._class_sizes(rows) / np.maximum(self._class_sizes(seen), 1))[target.values]
        return Scorer(target, seen, self.data.groups, weights, self.recordings)

    def _class_sizes(self, rows: np.ndarray) -> np.ndarray:
        if self.recordings is not None:
            rows = rows[np.unique(self.recordings[rows], return_index=True)[1]]
        return np.bincount(self.data.target.values[rows], minlength=self.data.target.n_columns)


def open_study(
    tables: Mapping[str, Any],
    wanted: Mapping[str, Any],
    task: str | None,
    refit: bool,
    storage_options: StorageOptions,
) -> Study:
    """Open the table of each role. ``wanted`` describes the training table's rows, by values or by column names."""
    if wanted["split"] is not None and len(tables) > 1:
        raise DfsError("split already says which rows are for testing. Give either split, or test and dev.")
    parts = {TRAIN: _opened(tables[TRAIN], wanted, task, storage_options)}
    for role in [role for role in tables if role != TRAIN]:
        try:
            X, described = _unpacked(tables[role], wanted, is_ranked=refit and role == DEV)
            parts[role] = _opened(X, described, parts[TRAIN].task, storage_options)
            parts[role].X = _aligned(parts[role], parts[TRAIN])
        except DfsError as error:
            raise DfsError(f"In {role}: {error}") from None
    return _joined(parts, (TRAIN, DEV) if refit else (TRAIN,))


def _opened(X: Any, wanted: Mapping[str, Any], task: str | None, storage_options: StorageOptions) -> Contents:
    part = features_only(open_table(X, wanted, task=task, storage_options=storage_options))
    if "y" not in part.roles:
        raise DfsError("There is no target to predict. Give y (--target): its values, or the name of its column.")
    return part


def _values(part: Contents, role: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    values = part.values_of(role)
    assert values is not None
    return values[rows].astype(str) if values.dtype == object else values[rows]


def _unpacked(table: Any, wanted: Mapping[str, Any], is_ranked: bool) -> tuple[Any, dict[str, Any]]:
    """Return a held-out table and its vectors. Columns that were named for training are looked for here too."""
    keys = ("X", *_VECTORS)
    given = dict(zip(keys, table, strict=False)) if isinstance(table, tuple | list) else table
    given = dict(given) if isinstance(given, Mapping) else {"X": table}
    if "X" not in given or set(given) - set(keys):
        raise DfsError(f"give a table, a tuple (X, y), or a dict with 'X' and any of {some_of(keys[1:])}.")
    X = given.pop("X")
    described = {role: name for role, name in wanted.items() if isinstance(name, str)} | given
    if hasattr(X, "shape") and not hasattr(X, "columns") and not hasattr(X, "target_names"):
        described = given
    # A test table need not have the column that only ranking uses.
    has = getattr(X, "columns", getattr(X, "target_names", () if "y" in described else None))
    if not is_ranked and isinstance(name := described.get("rank_by"), str) and has is not None and name not in has:
        del described["rank_by"]
    return X, described


def _aligned(part: Contents, train: Contents) -> Source:
    """Return the part's features in the order of the training table's."""
    if part.schema.names is None or train.schema.names is None:
        if part.X.shape[1] != train.X.shape[1]:
            raise DfsError(
                f"there are {part.X.shape[1]:,} features, but training has {train.X.shape[1]:,}. "
                "Give both the same columns."
            )
        return part.X
    columns = pd.Index(part.schema.names).get_indexer(pd.Index(train.schema.names))
    if (columns < 0).any():
        raise DfsError(
            f"the training features {some_of(train.schema.names[columns < 0])} are missing. Give both the same "
            "columns, or ingest the tables together and name a column of train, dev and test with split (--split)."
        )
    return part.X.view(columns=None if np.array_equal(columns, range(part.X.shape[1])) else columns)


def _roles(part: Contents, role: str) -> np.ndarray:
    if "split" not in part.roles:
        return np.full(part.X.shape[0], role)
    roles = pd.Series(_values(part, "split")).astype(str).str.strip().str.lower().replace(_SPELLINGS)
    if len(unknown := roles[~roles.isin([TRAIN, DEV, TEST])].unique()):
        raise DfsError(f"split holds {some_of(unknown)}. Mark every row as 'train', 'dev' or 'test'.")
    return roles.to_numpy(str)


def _joined(parts: dict[str, Contents], ranked_roles: tuple[str, ...]) -> Study:
    train, notes = parts[TRAIN], []
    kept, role_runs = [], []
    for role, part in parts.items():
        roles, usable = _roles(part, role), part.complete("y")
        if "rank_by" in train.roles and (is_ranked := np.isin(roles, ranked_roles)).any():
            if "rank_by" not in part.roles:
                raise DfsError(f"refit ranks on the {role} rows too, but they have no rank_by. Give it for them.")
            usable = usable & (part.complete("rank_by") | ~is_ranked)
        for needed in sorted({*np.unique(roles), role} - {*np.unique(roles[usable])}):
            raise DfsError(f"No {needed} row has a target. Give labelled rows for it.")
        if not usable.all():
            notes.append(f"{(~usable).sum():,} rows without a target are left out.")
        kept.append(np.flatnonzero(usable))
        role_runs.append(roles[usable])
    selected = list(zip(parts.values(), kept, strict=True))
    roles = np.concatenate(role_runs)

    target = _target([_values(part, "y", rows) for part, rows in selected], roles, train.task, notes)
    rank_target = _rank_target(selected, np.isin(roles, ranked_roles)) if "rank_by" in train.roles else target
    groups, recordings = _codes("groups", selected), _codes("recordings", selected)
    if recordings is not None:
        groups = recordings if groups is None else groups
        recordings = numbered(3 * recordings + numbered(roles))  # none is pooled across train, dev and test
        _check_recordings(recordings, groups, target)
    sources = [part.X.view(None if len(rows) == part.X.shape[0] else rows) for part, rows in selected]
    source = Stacked(sources) if sources[1:] else sources[0]
    data = Dataset(source=source, schema=Schema(train.schema.names), target=target, groups=groups)
    return Study(data, rank_target, roles, recordings, np.concatenate(kept), notes)


def _target(runs: list[np.ndarray], roles: np.ndarray, task: str | None, notes: list[str]) -> Target:
    if len({(run.dtype.kind == "U", run.shape[1:]) for run in runs}) > 1:
        examples = some_of(run[0] for run in runs)
        raise DfsError(f"The tables have different kinds of target ({examples}). Label them in the same way.")
    values = np.concatenate(runs)
    kind = infer_task(values[roles == TRAIN], task)
    if kind == "classification" and values.dtype.kind == "f" and (values == np.round(values)).all():
        values = values.astype(np.int64)  # missing labels had made them floats
    target = encode_target(values, kind)
    if target.classes is not None:
        new = ~np.isin(target.values, target.values[roles == TRAIN])
        if new.any():
            problem = f"No training row has the class {some_of(target.classes[np.unique(target.values[new])])}"
            if new[roles != TRAIN].all():
                raise DfsError(f"{problem}. Label the tables in the same way.")
            notes.append(f"{problem}, so it is never predicted.")
        if TEST in roles and (untested := np.setdiff1d(target.values, target.values[roles == TEST])).size:
            notes.append(f"No test row has the class {some_of(target.classes[untested])}, so no score covers it.")
    return target


def _rank_target(selected: list[tuple[Contents, np.ndarray]], is_ranked: np.ndarray) -> Target:
    masks = np.split(is_ranked, np.cumsum([len(rows) for _, rows in selected])[:-1])
    runs = [_values(p, "rank_by", rows[m]) for (p, rows), m in zip(selected, masks, strict=True) if m.any()]
    values = np.concatenate(runs)
    is_score = values.dtype.kind in "iuf" and len(np.unique(values)) > MAX_IMPLIED_CLASSES
    # Rows that no selector sees repeat a neighbour's value, so that the target stays aligned with the rows.
    return encode_target(values[np.cumsum(is_ranked) - 1], "regression" if is_score else "auto")


def _codes(role: str, selected: list[tuple[Contents, np.ndarray]]) -> np.ndarray | None:
    """Number the groups or recordings across tables. In a table without groups, each row stands alone."""
    if role not in selected[0][0].roles:
        return None
    runs = []
    for i, (part, rows) in enumerate(selected):
        if role == "recordings" and not (role in part.roles and part.complete(role)[rows].all()):
            raise DfsError("Some rows have no recording. To pool predictions, name one for every row of every table.")
        labels = _values(part, role, rows) if role in part.roles else pd.MultiIndex.from_product([[i], rows])
        runs.append(np.asarray(labels, dtype=object))
    return numbered(np.concatenate(runs))


def _check_recordings(recordings: np.ndarray, groups: np.ndarray, target: Target) -> None:
    first = np.unique(recordings, return_index=True)[1][recordings]
    if (groups != groups[first]).any():
        raise DfsError("A recording has rows in several groups. Give recordings names that differ between groups.")
    if target.classes is not None and (target.values != target.values[first]).any():
        raise DfsError("A recording has rows of several classes, so they cannot be pooled. Check recordings (--pool).")
