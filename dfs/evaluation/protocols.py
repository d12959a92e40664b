"""Which rows rank, tune and test. A protocol is a value made from targets, groups and the seed."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dfs.data.targets import Quantities
from dfs.errors import DfsError
from dfs.evaluation.study import DEV, TEST, TRAIN, Study
from dfs.parameters import check_count
from dfs.scoring.folds import Split, make_folds, subsample, varies

_MOST_SHARED_FOLDS = 7  # n shared folds take n (n - 1) / 2 inner rankings, and separate inner folds 3 n
_INNER_FOLDS = 3
# Tuning holds a score for each row, class, size and setting, so with many classes it goes by fewer rows.
_MOST_TUNED_VALUES, _FEWEST_TUNED = 200_000, 2000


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
    holds_for: str  # what the test rows stand for
    rounds: list[Round]
    final: np.ndarray  # the rows whose ranking is reported
    resamples: list[np.ndarray]  # the rows whose rankings are compared for stability
    sampled: np.ndarray  # a mask of the rows that learners see; rankings use all
    tuned: np.ndarray  # a mask of those that may be held out for tuning
    is_holdout: bool
    in_time_order: bool

    def tuning_fits(self) -> list[Split]:
        """Return each distinct set of training rows for tuning, with all the rows that its models must predict."""
        merged: dict[bytes, Split] = {}
        for split in (split for round_ in self.rounds for split in round_.tuning):
            earlier = merged.get(key := key_of(split.train), split)
            merged[key] = Split(split.train, np.union1d(earlier.held, split.held))
        return [Split(train, held[self.tuned[held]]) for train, held in merged.values()]

    def fits(self) -> list[Split]:
        """Return the splits of all tests and all tuning."""
        return [*(round_.test for round_ in self.rounds), *self.tuning_fits()]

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
    target, order = study.data.target, study.data.order
    sampled, tuned = np.zeros((2, len(study.roles)), bool)
    for rows in (train, dev, test):
        sampled[few := subsample(target, rows, max_rows, seed)] = True
        tuned[subsample(target, few, max(_FEWEST_TUNED, _MOST_TUNED_VALUES // target.n_columns), seed)] = True

    folds = _folds(study, train, cv, seed)
    if order is None and len(folds) > 1 and all(fold.train.size and fold.train[-1] < fold.held[0] for fold in folds):
        order = np.arange(len(study.roles))  # a splitter such as TimeSeriesSplit says that the rows are in time order
    is_holdout, in_time_order = test.size > 0, order is not None
    final = study.rows(TRAIN, DEV) if refit else train
    if is_holdout:
        rounds = [Round(Split(final, test), [Split(train, dev)] if len(dev) else folds)]
        tuning = "the development set" if len(dev) else _name_of_folds(study, len(folds), in_time_order)
        description = f"a test set, after tuning on {tuning}" + " and refitting on train plus development" * refit
    else:
        rounds = [Round(fold, _inner_folds(study, fold, folds, cv, seed, order)) for fold in folds]
        if in_time_order:  # the earliest periods may be too short or too uniform to tune on
            rounds = [round_ for round_ in rounds if round_.tuning]
        description = f"nested {_name_of_folds(study, len(rounds), in_time_order)}"
    # With max_rows, a small fold may keep no row to predict.
    rounds = [
        Round(round_.test, [split for split in round_.tuning if tuned[split.held].any()])
        for round_ in rounds
        if sampled[round_.test.held].any()
    ]
    resamples = [fold.train for fold in folds if varies(study.rank_target, fold.train)]
    holds_for = _holds_for(study, rounds, in_time_order)
    protocol = Protocol(description, holds_for, rounds, final, resamples, sampled, tuned, is_holdout, in_time_order)
    _check(study, protocol)
    return protocol


def _name_of_folds(study: Study, count: int, in_time_order: bool) -> str:
    ways = ["in time order"] * in_time_order + ["by group"] * (study.data.groups is not None)
    return f"{count}-fold cross-validation {' and '.join(ways)}".rstrip()


def _holds_for(study: Study, rounds: list[Round], in_time_order: bool) -> str:
    groups, unit = study.data.groups, "rows" if study.recordings is None else "recordings"
    what = f"{'later' if in_time_order else 'new'} {unit}"
    if groups is None or any(np.isin(groups[test.held], groups[test.train]).any() for test, _ in rounds):
        return what
    return f"{what} with a new {study.data.groups_name}" if study.data.groups_name else f"{what} of new groups"


def _folds(study: Study, rows: np.ndarray, cv: Any, seed: int) -> list[Split]:
    target, groups, order = study.data.target, study.data.groups, study.data.order
    if not hasattr(cv, "split") or isinstance(cv, str):
        return make_folds(target, groups, rows, check_count("cv", cv, least=2), seed, order)
    rows = rows if order is None else rows[np.argsort(order[rows], kind="stable")]
    y = target.values[rows, 0] if isinstance(target, Quantities) else target.strata()[rows]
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
    if order is None:
        return folds
    if any((order[fold.train] > order[fold.held].min()).any() for fold in folds):
        raise DfsError("cv learns from rows later than those it predicts. Give TimeSeriesSplit, or a number of folds.")
    return [Split(train[order[train] < order[held].min()], held) for train, held in folds]  # nor from the same moment


def _inner_folds(
    study: Study, outer: Split, folds: list[Split], cv: Any, seed: int, order: np.ndarray | None
) -> list[Split]:
    if order is None and isinstance(cv, Integral) and 2 < len(folds) <= _MOST_SHARED_FOLDS:
        # The model that lacks folds i and j tunes for i on j and for j on i, which halves the work.
        return [Split(np.setdiff1d(outer.train, fold.held), fold.held) for fold in folds if fold is not outer]
    if not outer.train.size:
        return []
    inner = make_folds(study.data.target, study.data.groups, outer.train, _INNER_FOLDS, seed, order)
    if order is None or not (gap := getattr(cv, "gap", 0)):
        return inner
    spaced = [Split(np.sort(train[np.argsort(order[train], kind="stable")][:-gap]), held) for train, held in inner]
    return [split for split in spaced if varies(study.data.target, split.train)]


def _check(study: Study, protocol: Protocol) -> None:
    def can_learn(split: Split) -> bool:
        sampled = split.within(protocol.sampled)
        return varies(study.data.target, sampled.train) and varies(study.rank_target, split.train)

    if protocol.rounds and all(r.tuning and all(map(can_learn, (r.test, *r.tuning))) for r in protocol.rounds):
        return
    train, groups = study.rows(TRAIN), study.data.groups
    have = f"{len(train):,} rows" + ("" if groups is None else f" in {len(np.unique(groups[train])):,} groups")
    remedy = "It takes three rows or groups of a class. Add some, or give test and dev."
    if protocol.in_time_order:
        remedy = "The earliest period must vary in its target too. Give fewer folds, or test and dev."
    raise DfsError(
        f"With {have}, holding rows out for both tuning and testing leaves too little to learn from: no rows, or one "
        f"value of the target. {remedy}"
    )
