"""Run a protocol for one method: predict, choose on tuning rows, and score on test rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from dfs.engine.executor import Executor
from dfs.evaluation.all_features import predict_all
from dfs.evaluation.protocols import Protocol, key_of
from dfs.evaluation.study import Study
from dfs.scoring.curves import Trial, most_rows, predict_sizes, tune, within_one_error
from dfs.scoring.folds import Split
from dfs.scoring.learners import Learner
from dfs.scoring.metrics import Estimate, Scorer
from dfs.scoring.names import METRICS
from dfs.scoring.rankings import Selection, rank_each

ALL_FEATURES = "all features"


@dataclass(frozen=True)
class Point:
    """One size on a method's curve."""

    size: int
    scores: dict[str, Estimate]
    tuning: float | None  # in a hold-out protocol, the score on the rows that chose: optimistic
    stability: float = np.nan


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one method achieves when it chooses its own size and setting."""

    size: int
    setting: dict[str, Any]
    scores: dict[str, Estimate]
    recalls: dict[int, Estimate]
    predicted: np.ndarray
    round_sizes: list[int]  # the size that each round chose, and was scored at
    curve: list[Point]
    columns: np.ndarray | None = None  # the recommended features, best first
    selections: list[np.ndarray] = field(default_factory=list)  # those of each resample
    stability: float = np.nan


@dataclass(frozen=True, eq=False)
class Comparison:
    """What all methods of an evaluation share. The study's source is placed."""

    executor: Executor
    study: Study
    protocol: Protocol
    learner: Learner
    metric: str
    verbose: bool

    @property
    def n_learned_rows(self) -> int:
        """The most rows that a learner's task holds."""
        return most_rows([fit.within(self.protocol.sampled) for fit in self.protocol.fits()])

    def test_scorer(self) -> Scorer:
        return self._scorer([round_.test for round_ in self.protocol.rounds])

    def of_selector(self, name: str, selector: Any, sizes: Sequence[int]) -> Outcome:
        """Rank each set of training rows once, and score every size."""
        protocol, fits, n_features = self.protocol, self.protocol.fits(), self.study.data.source.shape[1]
        needed = {key_of(rows): rows for rows in (protocol.final, *(fit.train for fit in fits), *protocol.resamples)}
        rankings = rank_each(selector, self.executor, self.study.ranked, list(needed.values()), sizes[-1])
        ranked = dict(zip(needed, self._progress(rankings, f"{name}: ranking", len(needed)), strict=True))
        final, resampled = ranked[key_of(protocol.final)], [ranked[key_of(rows)] for rows in protocol.resamples]
        sizes, finds_size = final.usable(sizes), final.own_size is not None

        def sizes_of(train: np.ndarray) -> list[int]:
            return [*sizes, ranked[key_of(train)].own_size or 1] if finds_size else list(sizes)

        trials = [
            Trial(fit.within(protocol.sampled), ranked[key_of(fit.train)].columns, sizes_of(fit.train)) for fit in fits
        ]
        predictions = predict_sizes(self.executor, self.study.data, self.learner, trials)
        outcome = self._judge(name, protocol, predictions, sizes_of, finds_size)

        def top(selection: Selection) -> np.ndarray:
            return selection.columns[: selection.own_size if finds_size else outcome.size]

        selections = [top(selection) for selection in resampled]
        curve = [
            replace(point, stability=nogueira_index([each.columns[: point.size] for each in resampled], n_features))
            for point in outcome.curve[: len(sizes)]
        ]
        stability = nogueira_index(selections, n_features)
        return replace(outcome, curve=curve, columns=top(final), selections=selections, stability=stability)

    def of_all_features(self) -> Outcome:
        """Score the learner without selection."""
        protocol = self.protocol if len(self.learner.settings) > 1 else self.protocol.untuned()
        splits = [fit.within(protocol.sampled) for fit in protocol.fits()]
        predictions = predict_all(self.executor, self.study.data, self.learner, splits, most_rows(splits))
        return self._judge(ALL_FEATURES, protocol, predictions, lambda _: [self.study.data.source.shape[1]], True)

    def _progress(self, items: Iterable[Any], name: str, total: int) -> Iterable[Any]:
        return tqdm(items, name, total, leave=False, unit="fold", disable=None if self.verbose else True)

    def _scorer(self, splits: Sequence[Split]) -> Scorer:
        return self.study.scorer(np.concatenate([split.held for split in splits]), self.protocol.sampled)

    def _judge(
        self,
        name: str,
        protocol: Protocol,
        predictions: Iterable[np.ndarray],
        sizes_of: Callable[[np.ndarray], list[int]],
        keeps_last: bool,
    ) -> Outcome:
        """Turn each fit's predictions into an outcome. With ``keeps_last``, the last size is not up for choice."""
        fits = protocol.fits()
        by_fit = {
            key_of(fit.train): (fit.within(protocol.sampled).held, predicted)
            for fit, predicted in zip(fits, self._progress(predictions, f"{name}: learning", len(fits)), strict=True)
        }

        def predicted_in(split: Split) -> np.ndarray:
            held, predicted = by_fit[key_of(split.train)]
            return predicted[:, :, np.isin(held, split.held)]

        tested, settings, choices = [], [], []
        tuning: list[Estimate] = []
        for round_ in protocol.rounds:
            best = np.zeros(1, np.int64)
            if round_.tuning:
                pooled = np.concatenate([predicted_in(split) for split in round_.tuning], axis=2)
                best, tuning = tune(self._scorer(round_.tuning), self.metric, pooled)
            settings.append(best)
            choices.append(-1 if keeps_last else within_one_error(self.metric, tuning))
            tested.append(predicted_in(round_.test)[np.arange(len(best)), best])

        scorer, sizes = self.test_scorer(), sizes_of(protocol.final)

        def scores(predicted: np.ndarray) -> dict[str, Estimate]:
            return {metric: scorer.estimate(metric, predicted) for metric in METRICS[self.study.data.target.task]}

        curve = [
            Point(size, scores(predicted), tuning[i].value if protocol.is_holdout and tuning else None)
            for i, (size, predicted) in enumerate(zip(sizes, np.concatenate(tested, axis=1), strict=True))
        ]
        # Each round is scored at the size that it chose without its test rows. The size to use from now on may draw
        # on every fold, since no figure is then reported for it.
        honest = np.concatenate([predicted[choice] for predicted, choice in zip(tested, choices, strict=True)])
        advice = choices[0]
        if not (protocol.is_holdout or keeps_last):
            advice = within_one_error(self.metric, [point.scores[self.metric] for point in curve])
        return Outcome(
            size=sizes[advice],
            setting=self.learner.settings[mode(int(best[advice]) for best in settings)],
            scores=scores(honest),
            recalls=scorer.recalls(honest) if scorer.n_classes else {},
            predicted=scorer.pool(honest),
            round_sizes=[sizes_of(r.test.train)[choice] for r, choice in zip(protocol.rounds, choices, strict=True)],
            curve=curve,
        )


def frequencies(selections: Sequence[np.ndarray]) -> pd.Series:
    """Return, by column, the share of the selections that hold it. Columns that none holds are left out."""
    return pd.Series(np.concatenate([np.empty(0, np.int64), *selections])).value_counts() / len(selections)


def nogueira_index(selections: Sequence[np.ndarray], n_features: int) -> float:
    """Return Nogueira's stability index: 1 if the selections are the same, and about 0 if they are random.

    It is ``1 - mean_f s_f^2 / (q (1 - q))``, where ``s_f^2`` is the sample variance of whether feature f is
    selected and q the mean share of features selected. NaN for a single selection, or if all features are kept.
    """
    count = len(selections)
    share = sum(map(len, selections)) / max(1, count * n_features)
    if count < 2 or share in (0, 1):
        return np.nan
    chosen = frequencies(selections)
    return float(1 - count / (count - 1) * (chosen * (1 - chosen)).sum() / n_features / (share * (1 - share)))
