"""Check a study's rows before any ranking: their values, and that held-out ones are really unseen."""

from dataclasses import replace

import numpy as np

from dfs.engine.executor import Executor
from dfs.engine.placement import held_whole_if_small, place
from dfs.engine.table import measure
from dfs.errors import DfsError, counted
from dfs.evaluation.study import DEV, TEST, TRAIN, Study
from dfs.scoring.repeats import repeated_rows


def screened(executor: Executor, study: Study, shared_groups: bool) -> Study:
    """Return the study with its features placed, once for all folds, and without repeated rows."""
    notes = [*study.notes, *_overlaps(study, shared_groups)]
    study = replace(study, data=replace(study.data, source=place(executor, study.data.source)), notes=notes)
    by_role = {role: rows for role in (TRAIN, DEV, TEST) if (rows := study.rows(role)).size}
    for role in [role for role in by_role if role != TRAIN]:  # so that an infinity is named with its table
        try:
            measure(executor, study.data.source.view(by_role[role]), names=study.data.schema.names)
        except DfsError as error:
            raise DfsError(f"In {role}: {error}") from None

    units = np.arange(len(study.roles)) if study.data.groups is None else study.data.groups
    sides = np.select([study.roles == DEV, study.roles == TEST], [-1, -2], units)  # no split parts rows of one side
    turns = np.concatenate(list(by_role.values()))
    if study.data.order is not None:
        turns = turns[np.argsort(study.data.order[turns], kind="stable")]
    repeated = repeated_rows(executor, replace(study.data, groups=sides), turns)
    for role, rows in by_role.items():
        if repeated[rows].all():
            raise DfsError(f"Every {role} row repeats a row that is used before it. Give other rows as {role}.")
        if count := repeated[rows].sum():
            repeats = counted(count, f"{role} row")
            notes.append(f"Left out {repeats} for repeating another row and its target, exactly or rounded.")
    study = study.take(np.flatnonzero(~repeated)) if repeated.any() else study
    return replace(study, data=held_whole_if_small(executor, study.data))


def _overlaps(study: Study, allowed: bool) -> list[str]:
    groups, notes = study.data.groups, []
    for role, others in ((DEV, [TRAIN]), (TEST, [TRAIN, DEV])):
        if groups is not None and (count := len(np.intersect1d(groups[study.rows(role)], groups[study.rows(*others)]))):
            notes.append(
                f"{count:,} of the {role} rows' groups also occur in {' or '.join(others)}, so the {role} scores "
                "do not hold for new groups."
            )
    if notes and not allowed:
        raise DfsError(
            f"{notes[-1]} Keep each group on one side or, to score new rows of known groups, set shared_groups "
            "(--shared-groups). If they are no groups at all, set groups=False (--no-groups)."
        )
    return notes
