"""Run a protocol for one method: predict, choose on tuning rows, and score on test rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import mode
from typing import NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from dfs.engine.executor import Executor
from dfs.evaluation.all_features import predict_all
from dfs.evaluation.outcome import Outcome, Point, nogueira_index
from dfs.evaluation.protocols import Protocol, Round, key_of
from dfs.evaluation.study import Study
from dfs.scoring.choice import fewest_as_good, to_judge, tune
from dfs.scoring.curves import Trial, count_affordable, most_rows, predict_sizes
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner
from dfs.scoring.metrics import BY_NAME, Metric
from dfs.scoring.names import METRICS
from dfs.scoring.predictions import Decision, Predictions, decided, joined_by_place
from dfs.scoring.rankings import Fold, Ranker, Selection, rank_each
from dfs.scoring.scorer import CROSSED_VARIANCE, Estimate, Scorer

_BySizeAndSetting = list[list[Predictions]]
_Item = TypeVar("_Item")


class _Candidates(NamedTuple):
    """A method's sets of columns, for any training rows."""

    selection: Callable[[np.ndarray], Selection]
    sizes: Sequence[int]  # to choose among, unless the method has a size of its own, which then comes last
    predict: Callable[[Sequence[Trial]], Iterable[_BySizeAndSetting]]

    def sizes_for(self, train: np.ndarray) -> list[int]:
        own_size = self.selection(train).own_size
        return [*self.sizes] if own_size is None else [*self.sizes, own_size]


class _Choices(NamedTuple):
    """What a round's tuning rows chose. Each list has an entry for every size."""

    settings: list[int]
    decisions: list[Decision | None]
    scores: list[float | None]
    size: int  # its position


def _by_round(
    decide: Callable[[Decision | None, Predictions], Predictions],
    choices: list[_Choices],
    tests: list[_BySizeAndSetting],
) -> list[list[Predictions]]:
    """Apply each round's decisions to its test, which has one setting at each size."""
    return [
        [decide(decision, raw) for decision, [raw] in zip(chosen.decisions, by_size, strict=True)]
        for chosen, by_size in zip(choices, tests, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Comparison:
    """What all methods of an evaluation share. The study's source is placed."""

    executor: Executor
    study: Study
    protocol: Protocol
    learner: Learner
    metric: Metric
    verbose: bool

    @cached_property
    def n_learned_rows(self) -> int:
        """The most rows that a learner's task holds."""
        return most_rows([fit.within(self.protocol.sampled) for fit in self.protocol.fits()])

    @cached_property
    def scorer(self) -> Scorer:
        """Scores the test rows of all rounds."""
        protocol = self.protocol
        inflation = 1.0 if protocol.is_holdout or protocol.in_time_order else CROSSED_VARIANCE
        return self.study.scorer([r.test.held for r in protocol.rounds], protocol.sampled, inflation)

    def count_affordable(self, widths: Sequence[int]) -> int:
        """Return how many of the rising ``widths`` fit a task, and refuse if none does."""
        return count_affordable(self.executor, self.study.data, self.learner, self.n_learned_rows, widths)

    def of_selector(self, name: str, ranker: Ranker, sizes: Sequence[int], n_described: int = 0) -> Outcome:
        """Rank each set of training rows once, and score every size. The final ranking may be described too."""
        protocol, data = self.protocol, self.study.data
        row_sets = (protocol.final, *(fit.train for fit in protocol.fits()), *protocol.resamples)
        needed = {key_of(rows): rows for rows in row_sets}
        folds = [Fold(rows, sizes[-1], n_described * (i == 0)) for i, rows in enumerate(needed.values())]
        rankings = rank_each(ranker, self.executor, self.study.ranked, folds)
        ranked = dict(zip(needed, self._progress(rankings, f"{name}: ranking", len(needed)), strict=True))
        final, resampled = ranked[key_of(protocol.final)], [ranked[key_of(rows)] for rows in protocol.resamples]
        sizes = final.usable(sizes)
        if data.covariates is not None and not final.n_included:
            sizes.insert(0, 0)
        widest = [max(selection.width(size) for selection in ranked.values()) for size in sizes]
        sizes = sizes[: self.count_affordable(widest)]
        outcome = self._judge(name, protocol, _Candidates(lambda rows: ranked[key_of(rows)], sizes, self._predict))

        def stability(selections: Sequence[np.ndarray]) -> float:
            return nogueira_index(selections, data.source.shape[1] - len(data.schema.passed_over))

        selections = [each.top(outcome.size if each.own_size is None else each.own_size) for each in resampled]
        curve = [
            replace(point, stability=stability([each.top(point.size) for each in resampled]))
            for point in outcome.curve[: len(sizes)]
        ]
        return replace(outcome, curve=curve, ranking=final, selections=selections, stability=stability(selections))

    def of_columns(self, name: str, columns: np.ndarray, size: int, are_all: bool = False) -> Outcome:
        """Score the learner on columns that no ranking chose, which count as ``size`` features."""

        def predict_with_all(trials: Sequence[Trial]) -> Iterable[_BySizeAndSetting]:
            return predict_all(self.executor, self.study.data, self.learner, trials, self.n_learned_rows)

        has_choice = len(self.learner.settings) > 1 or self.study.data.target.classes is not None
        selection = Selection(columns, size, 0, np.full(size, len(columns)))
        candidates = _Candidates(lambda _: selection, [], predict_with_all if are_all else self._predict)
        return self._judge(name, self.protocol if has_choice else self.protocol.untuned(), candidates)

    def _predict(self, trials: Sequence[Trial]) -> Iterable[_BySizeAndSetting]:
        return predict_sizes(self.executor, self.study.data, self.learner, trials)

    def _progress(self, items: Iterable[_Item], name: str, total: int) -> Iterable[_Item]:
        return tqdm(items, name, total, leave=False, unit="fold", disable=None if self.verbose else True)

    def _trial(self, candidates: _Candidates, split: Split, settings: Sequence[int] | None = None) -> Trial:
        selection = candidates.selection(split.train)
        widths = [selection.width(size) for size in candidates.sizes_for(split.train)]
        return Trial(split.within(self.protocol.sampled), selection.columns, widths, settings)

    def _tuned(self, name: str, protocol: Protocol, candidates: _Candidates) -> list[_Choices]:
        """Return each round's choices, made without its test rows."""
        fits = protocol.tuning_fits()
        if not fits:
            return [_Choices([0], [None], [None], 0) for _ in protocol.rounds]
        predictions = candidates.predict([self._trial(candidates, fit) for fit in fits])
        results = zip(fits, self._progress(predictions, f"{name}: tuning", len(fits)), strict=True)
        by_fit = {key_of(fit.train): (fit.held, predicted) for fit, predicted in results}

        def predicted_in(split: Split) -> _BySizeAndSetting:
            held, by_size = by_fit[key_of(split.train)]
            rows = np.isin(held, split.held)
            return [[predicted.take(rows) for predicted in by_setting] for by_setting in by_size]

        return [self._choose(r, candidates, [predicted_in(split) for split in r.tuning]) for r in protocol.rounds]

    def _choose(self, round_: Round, candidates: _Candidates, by_split: list[_BySizeAndSetting]) -> _Choices:
        protocol, metric, train = self.protocol, self.metric, round_.test.train
        scorer = self.study.scorer([split.held for split in round_.tuning], protocol.tuned)
        # Shares that differed between folds would shift each fold's probabilities against its own test rows' classes,
        # and spoil the pooled AUC. Stratifying has used the shares already, which folds in time order must not.
        shares = self.study.class_shares(train if protocol.in_time_order else protocol.final)
        by_size = [joined_by_place(splits_of_size) for splits_of_size in zip(*by_split, strict=True)]
        sizes = candidates.sizes_for(train)
        tuned = tune(scorer, metric, self.learner, sizes, by_size, shares)
        size = len(sizes) - 1
        if candidates.selection(train).own_size is None:
            size = fewest_as_good(scorer, metric, sizes, [each.judged for each in tuned])
        return _Choices(
            settings=[each.setting for each in tuned],
            decisions=[each.decision for each in tuned],
            scores=[scorer.value(metric, each.judged) if protocol.is_holdout else None for each in tuned],
            size=size,
        )

    def _judge(self, name: str, protocol: Protocol, candidates: _Candidates) -> Outcome:
        choices, scorer, metric = self._tuned(name, protocol, candidates), self.scorer, self.metric
        rounds = list(zip(protocol.rounds, choices, strict=True))
        trials = [self._trial(candidates, round_.test, chosen.settings) for round_, chosen in rounds]
        raw = list(self._progress(candidates.predict(trials), f"{name}: testing", len(trials)))
        tested = _by_round(decided, choices, raw)
        by_size = joined_by_place(tested)
        curve = [scorer.versions(metric, predicted) for predicted in by_size]

        # Each round is scored at the size that it chose without its test rows. The size to use from now on may draw
        # on every fold, since no figure is then reported for it.
        honest = Predictions.joined([each[chosen.size] for each, chosen in zip(tested, choices, strict=True)])
        selection, advice = candidates.selection(protocol.final), choices[0].size
        sizes, versions = candidates.sizes_for(protocol.final), scorer.versions(metric, honest)
        if not protocol.is_holdout and selection.own_size is None:
            judged = _by_round(partial(to_judge, metric, self.learner), choices, raw)
            advice = fewest_as_good(scorer, metric, sizes, joined_by_place(judged))
        setting = mode(chosen.settings[advice] for chosen in reversed(choices))
        like_it = next(chosen for chosen in reversed(choices) if chosen.settings[advice] == setting)
        points = [
            Point(size, self._scores(by_size[i], curve[i]), scorer.symmetric(curve[i] - curve[advice]), tuning)
            for i, (size, tuning) in enumerate(zip(sizes, choices[0].scores, strict=True))
        ]
        return Outcome(
            size=sizes[advice],
            setting=self.learner.settings[setting],
            setting_number=setting,
            decision=like_it.decisions[advice],
            scores=self._scores(honest, versions),
            versions=versions,
            recalls=scorer.recalls(honest) if scorer.n_classes else {},
            predictions=scorer.pool(honest),
            round_sizes=[candidates.sizes_for(round_.test.train)[chosen.size] for round_, chosen in rounds],
            curve=points,
        )

    def _scores(self, predicted: Predictions, versions: np.ndarray) -> dict[str, Estimate]:
        """Return the chosen metric, whose ``versions`` are known, and then the task's others."""
        scores = {self.metric.name: self.scorer.estimate(self.metric, versions)}
        for name in METRICS[self.study.data.target.task]:
            if name not in scores:
                scores[name] = self.scorer.estimate(BY_NAME[name], self.scorer.versions(BY_NAME[name], predicted))
        return scores
