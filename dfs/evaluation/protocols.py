"""Which rows rank, tune and test. A protocol is a value made from targets, groups and the seed."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dfs.errors import DfsError
from dfs.evaluation.study import DEV, TEST, TRAIN, Study
from dfs.parameters import check_count
from dfs.scoring.folds import Split, make_folds, subsample, varies

_MOST_SHARED_FOLDS = 7  # n shared folds take n (n - 1) / 2 inner rankings, and separate inner folds 3 n
_INNER_FOLDS = 3


class Round(NamedTuple):
    """A test, and the splits that choose its size and setting. None of those has a row that the test holds out."""

    test: Split
    tuning: list[Split]


def key_of(train: np.ndarray) -> bytes:
    """Identify a set of training rows, which is ranked and learned from once however many splits use it."""
    mask = np.zeros(train[-1] + 1, bool)
    mask[train] = True
    return np.packbits(mask).tobytes()


@dataclass(frozen=True, eq=False)
class Protocol:
    """The rounds of an evaluation."""

    description: str
    rounds: list[Round]
    final: np.ndarray  # the rows whose ranking is reported
    resamples: list[np.ndarray]  # the rows whose rankings are compared for stability
    sampled: np.ndarray  # a mask of the rows that learners see; rankings use all
    is_holdout: bool

    def fits(self) -> list[Split]:
        """Return each distinct set of training rows, with all the rows that its models must predict."""
        merged: dict[bytes, Split] = {}
        for split in (split for round_ in self.rounds for split in (round_.test, *round_.tuning)):
            earlier = merged.get(key := key_of(split.train), split)
            merged[key] = Split(split.train, np.union1d(earlier.held, split.held))
        return list(merged.values())

    def untuned(self) -> "Protocol":
        """Return the protocol for a model with nothing to choose."""
        return replace(self, rounds=[Round(round_.test, []) for round_ in self.rounds])


def make_protocol(study: Study, cv: Any, refit: bool, max_rows: int, seed: int) -> Protocol:
    """Return nested cross-validation, or the train, development and test protocol if there are test rows."""
    train, dev, test = (study.rows(role) for role in (TRAIN, DEV, TEST))
    if len(dev) and not len(test):
        raise DfsError("There are dev rows but no test rows. To score on the development set, give it as test.")
    if refit and not len(dev):
        raise DfsError("refit adds the development rows to training, but there are none. Give dev, or drop refit.")
    sampled = np.zeros(len(study.roles), bool)
    for rows in (train, dev, test):
        sampled[subsample(study.data.target.values, rows, max_rows, seed)] = True

    folds = _folds(study, train, cv, seed)
    by_group = "" if study.data.groups is None else " by group"
    if not len(test):
        rounds = [Round(fold, _inner_folds(study, fold, folds, cv, seed)) for fold in folds]
        description, final = f"nested {len(folds)}-fold cross-validation{by_group}", train
    else:
        final = study.rows(TRAIN, DEV) if refit else train
        rounds = [Round(Split(final, test), [Split(train, dev)] if len(dev) else folds)]
        tuned_on = "the development set" if len(dev) else f"{len(folds)}-fold cross-validation{by_group}"
        description = f"a test set, after tuning on {tuned_on}" + " and refitting on train plus development" * refit
    resamples = [fold.train for fold in folds if varies(study.rank_target, fold.train)]
    protocol = Protocol(description, rounds, final, resamples, sampled, is_holdout=bool(len(test)))
    _check(study, protocol)
    return protocol


def _folds(study: Study, rows: np.ndarray, cv: Any, seed: int) -> list[Split]:
    target, groups = study.data.target, study.data.groups
    if not hasattr(cv, "split") or isinstance(cv, str):
        return make_folds(target, groups, rows, check_count("cv", cv, least=2), seed)
    y = target.values[rows] if target.values.ndim == 1 else target.values[rows, 0]
    try:
        pairs = list(cv.split(np.empty((len(rows), 0)), y, None if groups is None else groups[rows]))
    except ValueError as error:
        raise DfsError(f"cv cannot split the rows: {error} Give another splitter, or a number of folds.") from None
    folds = [Split(np.sort(rows[train]), np.sort(rows[held])) for train, held in pairs]
    if not folds or np.bincount(np.concatenate([fold.held for fold in folds])).max() > 1:
        raise DfsError("cv must hold each row out once at most. Give a splitter such as KFold, or a number of folds.")
    units = np.arange(len(study.roles)) if groups is None else groups
    if any(np.isin(units[fold.held], units[fold.train]).any() for fold in folds):
        raise DfsError("cv puts a group on both sides of a split. Give a splitter such as GroupKFold, or a number.")
    return folds


def _inner_folds(study: Study, outer: Split, folds: list[Split], cv: Any, seed: int) -> list[Split]:
    if isinstance(cv, Integral) and 2 < len(folds) <= _MOST_SHARED_FOLDS:
        # The model that lacks folds i and j tunes for i on j and for j on i, which halves the work.
        return [Split(np.setdiff1d(outer.train, fold.held), fold.held) for fold in folds if fold is not outer]
    return make_folds(study.data.target, study.data.groups, outer.train, _INNER_FOLDS, seed) if outer.train.size else []


def _check(study: Study, protocol: Protocol) -> None:
    for split in (split for round_ in protocol.rounds for split in (round_.test, *round_.tuning)):
        learned = split.within(protocol.sampled).train
        if not (varies(study.data.target, learned) and varies(study.rank_target, split.train)):
            train, groups = study.rows(TRAIN), study.data.groups
            have = f"{len(train):,} rows" + ("" if groups is None else f" in {len(np.unique(groups[train])):,} groups")
            raise DfsError(
                f"With {have}, holding rows out for both tuning and testing leaves too little to learn from: no rows, "
                "or one value of the target. It takes three rows or groups of a class. Add some, or give test and dev."
            )
