"""Stack the open tables into one study, and check them against each other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dfs.data.source import Stacked
from dfs.data.targets import MAX_IMPLIED_CLASSES, Target, numbered
from dfs.errors import DfsError, counted, some_of
from dfs.evaluation.study import DEV, TEST, TRAIN, Study
from dfs.ingestion.columns import Column, as_text, times_of
from dfs.ingestion.opening import dataset_of
from dfs.ingestion.targets import encode_target, stored_target
from dfs.scoring.folds import refuse_missing_groups
from dfs.store.contents import Contents

_SPELLINGS = {"training": TRAIN, "devel": DEV, "development": DEV, "val": DEV, "validation": DEV, "testing": TEST}


class _Part(NamedTuple):
    """A table's rows that are used, and what each of them is for."""

    name: str
    table: Contents
    rows: np.ndarray
    roles: np.ndarray

    def values(self, role: str) -> np.ndarray | None:
        values = self.table.values_of(role)
        return None if values is None else values[self.rows]


def make_study(tables: Mapping[str, Contents], refit: bool, positive: Any) -> Study:
    """Return the rows of all tables that have a target."""
    train, ranked_roles = tables[TRAIN], (TRAIN, DEV) if refit else (TRAIN,)
    notes: list[str] = []
    parts = [_usable(name, table, "rank_by" in train.roles, ranked_roles, notes) for name, table in tables.items()]
    roles = np.concatenate([part.roles for part in parts])
    data = dataset_of(_stacked(parts), np.arange(len(roles)))
    _check_classes(data.target, roles, notes)

    (groups, labels), recordings = _groups(parts, notes), _recordings(parts)
    if recordings is not None:
        groups, labels = (numbered(recordings), None) if groups is None else (groups, labels)
        recordings = numbered(3 * numbered(recordings) + numbered(roles))  # none is pooled across train, dev and test
        _check_recordings(recordings, groups, data.target)
    # Values that came without a name are called after their role.
    names = {role: ", ".join(each) for role, each in train.roles.items() if each[0].rstrip("_0") != role}
    groups_name = {"sample_ids": "sample name"}.get(names["groups"], names["groups"]) if "groups" in names else None
    return Study(
        data=replace(
            data, groups=groups, groups_name=groups_name, order=_order(parts, roles), matrix=train.matrix, key=train.key
        ),
        rank_target=_rank_target(parts, ranked_roles) if "rank_by" in train.roles else data.target,
        roles=roles,
        recordings=recordings,
        group_labels=labels,
        origins=np.concatenate([part.rows for part in parts]),
        positive=_positive(positive, data.target),
        column_names=names,
        notes=notes,
    )


def _usable(name: str, table: Contents, has_rank_by: bool, ranked_roles: tuple[str, ...], notes: list[str]) -> _Part:
    roles, usable = _roles(table, name), table.complete("y")
    if "event" in table.roles:
        usable &= table.complete("event")
    if has_rank_by and (is_ranked := np.isin(roles, ranked_roles)).any():
        if "rank_by" not in table.roles:
            raise DfsError(f"refit ranks on the {name} rows too, but they have no rank_by. Give it for them.")
        usable &= table.complete("rank_by") | ~is_ranked
    if not usable.all():
        notes.append(f"Left out {counted((~usable).sum(), 'row')} without a target.")
    if (weights := table.values_of("sample_weight")) is not None:
        if weights.dtype == object or not (np.isfinite(weights) & (weights >= 0))[usable].all():
            raise DfsError("sample_weight must be finite and not negative.")
        if count := (usable & (weights == 0)).sum():
            notes.append(f"Left out {counted(count, 'row')} of weight 0.")
        usable &= weights > 0
    if lacking := {*np.unique(roles), name} - {*np.unique(roles[usable])}:
        raise DfsError(f"No {min(lacking)} row has a target. Give labelled rows for it.")
    return _Part(name, table, np.flatnonzero(usable), roles[usable])


def _roles(table: Contents, name: str) -> np.ndarray:
    if (split := table.values_of("split")) is None:
        return np.full(table.X.shape[0], name)
    roles = pd.Series(split).astype(str).str.strip().str.lower().replace(_SPELLINGS)
    if len(unknown := roles[~roles.isin([TRAIN, DEV, TEST])].unique()):
        raise DfsError(f"split holds {some_of(unknown)}. Mark every row as 'train', 'dev' or 'test'.")
    return roles.to_numpy(str)


def _stacked(parts: list[_Part]) -> Contents:
    """Return one table with the features, targets, covariates and weights of all."""
    train = parts[0].table
    sources = [part.table.X.view(None if len(part.rows) == part.table.X.shape[0] else part.rows) for part in parts]
    notes = [note if part.name == TRAIN else f"In {part.name}: {note}" for part in parts for note in part.table.notes]
    stacked = Contents(Stacked(sources) if sources[1:] else sources[0], train.schema, task=train.task, notes=notes)
    for role, what in (("y", "target"), ("event", "target"), ("covariates", "covariates")):
        names = train.roles.get(role, [])
        runs = [_columns_like(part, role, names, what) for part in parts] if names else []
        for name, columns in zip(names, zip(*runs, strict=True), strict=True):
            stacked.columns[name] = _concatenated(list(columns), what)
            stacked.roles.setdefault(role, []).append(name)
    for name in train.roles["y"]:  # missing labels had made floats of numbered classes
        stacked.columns[name] = stored_target(Column(stacked.columns[name]), train.task)
    if any("sample_weight" in part.table.roles for part in parts):
        weights = [np.ones(len(part.rows)) if (own := part.values("sample_weight")) is None else own for part in parts]
        name = "_" * max(map(len, stacked.columns)) + "weights"  # unlike any other column's
        stacked.columns[name], stacked.roles["sample_weight"] = np.concatenate(weights), [name]
    return stacked


def _columns_like(part: _Part, role: str, names: list[str], what: str) -> list[np.ndarray]:
    own = part.table.roles.get(role, [])
    if len(own) != len(names):
        raise DfsError(
            f"The tables have different kinds of {what}: train has {some_of(names)}, and {part.name} has "
            f"{some_of(own) or 'none'}. Give both the same."
        )
    return [part.table.columns[name][part.rows] for name in (names if set(own) == set(names) else own)]


def _concatenated(runs: list[np.ndarray], what: str) -> np.ndarray:
    if len({run.dtype == object for run in runs}) > 1:
        raise DfsError(
            f"The tables have different kinds of {what}: numbers in one and text in another "
            f"({some_of(run[0] for run in runs)}). Label them in the same way."
        )
    return np.concatenate(runs)


def _check_classes(target: Target, roles: np.ndarray, notes: list[str]) -> None:
    if target.classes is None:
        return
    new = ~np.isin(target.values, target.values[roles == TRAIN])
    if new.any():
        problem = f"No training row has the class {some_of(target.classes[np.unique(target.values[new])])}"
        if new[roles != TRAIN].all():
            raise DfsError(f"{problem}. Label the tables in the same way.")
        notes.append(f"{problem}, so it is never predicted.")
    if TEST in roles and (untested := np.setdiff1d(target.values, target.values[roles == TEST])).size:
        notes.append(f"No test row has the class {some_of(target.classes[untested])}, so no score covers it.")


def _positive(label: Any, target: Target) -> int:
    classes = target.classes
    if label is None:
        return 0 if classes is None else int(np.argsort(classes)[-1])
    if classes is None or len(classes) != 2:
        raise DfsError("positive names one of two classes, but the target does not have two. Leave it out.")
    for code, each in enumerate(classes.tolist()):
        if each == label or as_text(each) == as_text(label):
            return code
    raise DfsError(f"positive is {label!r}; choose one of the classes, {some_of(classes)}.")


def _rank_target(parts: list[_Part], ranked_roles: tuple[str, ...]) -> Target:
    masks = [np.isin(part.roles, ranked_roles) for part in parts]
    runs = [own[mask] for part, mask in zip(parts, masks, strict=True) if (own := part.values("rank_by")) is not None]
    values = _concatenated([run for run in runs if len(run)], "rank_by")
    is_score = values.dtype.kind in "iuf" and len(np.unique(values)) > MAX_IMPLIED_CLASSES
    # Rows that no selector sees repeat a neighbour's value, so that the target stays aligned with the rows.
    return encode_target(values[np.cumsum(np.concatenate(masks)) - 1], "regression" if is_score else "auto")


def _groups(parts: list[_Part], notes: list[str]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return each row's group as a number, and as it is written. In a table without groups, each row stands alone."""
    if "groups" not in parts[0].table.roles:
        return None, None
    runs = [part.values("groups") for part in parts]
    known = _concatenated([run for run in runs if run is not None], "groups")
    refuse_missing_groups(known)
    is_known = np.repeat([run is not None for run in runs], [len(part.rows) for part in parts])
    codes, labels = len(known) + np.arange(len(is_known)), np.full(len(is_known), "", object)
    codes[is_known], labels[is_known] = numbered(known), known
    for name in [part.name for part, run in zip(parts, runs, strict=True) if run is None]:
        notes.append(f"The {name} rows have no groups, so nothing shows that they are of other groups than training's.")
    return numbered(codes), labels if "groups" in parts[-1].table.roles else None


def _recordings(parts: list[_Part]) -> np.ndarray | None:
    if "recordings" not in parts[0].table.roles:
        return None
    for part in parts:
        if "recordings" not in part.table.roles or not part.table.complete("recordings")[part.rows].all():
            raise DfsError("Some rows have no recording. To pool predictions, name one for every row of every table.")
    return _concatenated([run for part in parts if (run := part.values("recordings")) is not None], "recordings")


def _check_recordings(recordings: np.ndarray, groups: np.ndarray, target: Target) -> None:
    first = np.unique(recordings, return_index=True)[1][recordings]
    if (groups != groups[first]).any():
        raise DfsError("A recording has rows in several groups. Give recordings names that differ between groups.")
    if target.task != "regression" and (target.values != target.values[first]).any():
        what = "classes" if target.classes is not None else "survival times"
        raise DfsError(f"A recording has rows of several {what}, so they cannot be pooled. Check recordings (--pool).")


def _order(parts: list[_Part], roles: np.ndarray) -> np.ndarray | None:
    """Return each row's time. The rows of a table that has none follow all before them."""
    if "order" not in parts[0].table.roles:
        return None
    runs: list[np.ndarray] = []
    for part in parts:
        own = part.values("order")
        runs.append(runs[-1].max() + 1.0 + np.arange(len(part.rows)) if own is None else times_of(own))
    order = np.concatenate(runs)
    for role, earlier in ((DEV, [TRAIN]), (TEST, [TRAIN, DEV])):
        if role in roles and order[roles == role].min() < order[np.isin(roles, earlier)].max():
            raise DfsError(
                f"Some {role} rows are earlier than {' or '.join(earlier)} rows, so a model would learn from their "
                "future. Split the rows by time, or leave order out."
            )
    return order
