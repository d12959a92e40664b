"""Scores with standard errors and intervals, from a jackknife over groups, since one group's rows are alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from dfs.data.dataset import RowData
from dfs.data.targets import Quantities, Survival, numbered
from dfs.scoring.metrics import Metric, Sample, adder, mean_of_known, merit, recalls
from dfs.scoring.predictions import Predictions

CONFIDENCE = 0.95
_N_PERIODS = 20  # neighbours in time are alike, so they are left out together
# In cross-validation a row's label also sways the predictions for the other folds. For a linear learner on noise,
# that doubles the variance of the score, and the jackknife cannot see it.
CROSSED_VARIANCE = 2.0


class Estimate(NamedTuple):
    """A figure, its standard error and its 95% interval."""

    value: float
    error: float
    low: float
    high: float


def _cases(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count each class's independent cases. A group of one class is one: recognising it gets all its rows right."""
    first = np.unique(groups, return_index=True)[1]
    counted = np.isin(groups, groups[classes != classes[first][groups]])
    counted[first] = True
    return np.bincount(classes[counted])


def pooled(predicted: Predictions, recordings: np.ndarray) -> Predictions:
    """Return one prediction for each numbered recording: the majority's class, and the mean of all else."""

    def mean(values: np.ndarray) -> np.ndarray:
        return adder(recordings) @ values / np.bincount(recordings)[:, None]

    if predicted.values.ndim == 2:
        return Predictions.of_quantities(mean(predicted.values))
    votes = mean(1.0 * (predicted.values[:, None] == np.arange(predicted.values.max() + 1)))
    return Predictions(votes.argmax(axis=1), mean(predicted.scores))


class Scorer:
    """Scores predictions of ``rows``.

    Parameters
    ----------
    recordings
        If given, the predictions of each are pooled first, by majority or by mean, and it counts once.
    positive
        The code of the class to detect, if there are two.
    inflation
        What the jackknife's variance is multiplied by.
    folds
        The rows that each model predicted, if there are several.
    """

    def __init__(
        self,
        data: RowData,
        rows: np.ndarray,
        recordings: np.ndarray | None = None,
        positive: int = 1,
        inflation: float = 1.0,
        folds: Sequence[np.ndarray] = (),
    ) -> None:
        target = data.target
        self.n_classes = 0 if target.classes is None else target.n_columns
        self._recordings = None if recordings is None else numbered(recordings[rows])
        self.rows = rows if self._recordings is None else rows[np.unique(self._recordings, return_index=True)[1]]
        self.truth = target.values[self.rows]
        if isinstance(target, Quantities):  # a recording's is the mean of its rows'
            self.truth = self.pool(Predictions.of_quantities(target.values[rows])).values
        self.weights = np.ones(len(self.rows)) if data.weights is None else data.weights[self.rows]
        self._positive, self._inflation, self._is_survival = positive, inflation, isinstance(target, Survival)
        fold_of = np.zeros(len(target.values), np.intp)
        for number, held in enumerate(folds):
            fold_of[held] = number
        self.folds = fold_of[self.rows]

        units = None if data.groups is None else numbered(data.groups[self.rows])
        self._times = None
        if units is None or not units.any():
            units = np.arange(len(self.rows))
            self._times = None if data.order is None else np.argsort(np.argsort(data.order[self.rows], kind="stable"))
        self._units = units
        self._cases = _cases(self.truth, units) if self.n_classes else np.empty(0)
        self._samples: dict[int, Sample] = {}

    def pool(self, predicted: Predictions) -> Predictions:
        """Return one prediction per recording, or per row if there are no recordings."""
        return predicted if self._recordings is None else pooled(predicted, self._recordings)

    def _sample(self, most_blocks: int) -> Sample:
        if most_blocks not in self._samples:
            blocks = None
            if most_blocks and self._times is not None:
                blocks = numbered(self._times * min(most_blocks, _N_PERIODS) // len(self._times))
            elif most_blocks:
                blocks = self._units % most_blocks
            self._samples[most_blocks] = Sample(
                self.truth, self.weights, blocks, self.n_classes, self._positive, self.folds
            )
        return self._samples[most_blocks]

    @np.errstate(invalid="ignore", divide="ignore")
    def value(self, metric: Metric, predicted: Predictions) -> float:
        """Return a metric alone."""
        return float(metric.formula(self._sample(0), self.pool(predicted))[0])

    @np.errstate(invalid="ignore", divide="ignore")
    def versions(self, metric: Metric, predicted: Predictions) -> np.ndarray:
        """Return a metric on all rows, and then without each block of them."""
        return metric.formula(self._sample(metric.most_blocks), self.pool(predicted))

    def estimate(self, metric: Metric, versions: np.ndarray) -> Estimate:
        """Return a metric with its uncertainty, given its `versions`."""
        if metric.is_share:
            return self._share(versions, self._most_cases(metric))
        plain = self.symmetric(versions)
        low, high = np.clip([plain.low, plain.high], *metric.bounds).tolist()
        return plain._replace(low=low, high=high)

    @np.errstate(invalid="ignore", divide="ignore")
    def symmetric(self, versions: np.ndarray) -> Estimate:
        """Return any figure with Student's interval. The difference of two `versions` gives a paired comparison."""
        value, rest = float(versions[0]), versions[1:]
        variance = (len(rest) - 1) * mean_of_known((rest - mean_of_known(rest)) ** 2)
        error = float(np.sqrt(self._inflation * variance))
        return Estimate(value, error, value - _quantile(versions) * error, value + _quantile(versions) * error)

    @np.errstate(invalid="ignore", divide="ignore")
    def recalls(self, predicted: Predictions) -> dict[int, Estimate]:
        """Return the recall of each class that has rows here, by its code."""
        versions = recalls(self._sample(Metric.most_blocks), self.pool(predicted))
        return {code: self._share(versions[:, code], count) for code, count in enumerate(self._cases) if count}

    @np.errstate(invalid="ignore", divide="ignore")
    def chance(self, metric: Metric) -> float:
        """Return the score of the best constant guess."""
        return float(metric.formula(self._sample(0), self._best_guess(metric))[0])

    @np.errstate(invalid="ignore", divide="ignore")
    def beats_chance(self, metric: Metric, versions: np.ndarray) -> bool:
        """Return whether a score is clearly better than the best constant guess.

        Rows with extreme targets widen a loss's interval, but cost the guess as much, so the two are paired.
        """
        if metric.is_share:
            return beats(metric.name, self.estimate(metric, versions), self.chance(metric))
        guessed = metric.formula(self._sample(metric.most_blocks), self._best_guess(metric))
        return beats(metric.name, self.symmetric(versions - guessed), 0)

    def _best_guess(self, metric: Metric) -> Predictions:
        guesses = self._constant_guesses()
        values = np.array([metric.formula(self._sample(0), guess)[0] for guess in guesses])
        return guesses[merit(metric.name, values).argmax()]

    def _constant_guesses(self) -> list[Predictions]:
        n_rows = len(self.truth)
        if self._is_survival:
            return [Predictions.of_quantities(np.zeros(n_rows))]
        if self.n_classes:
            shares = np.bincount(self.truth, self.weights, self.n_classes) / self.weights.sum()
            scores = np.tile(shares, (n_rows, 1))
            return [Predictions(np.full(n_rows, code), scores) for code in (shares.argmax(), self._positive)]
        mean = np.average(self.truth, axis=0, weights=self.weights)
        median = np.quantile(self.truth, 0.5, axis=0, weights=self.weights, method="inverted_cdf")
        return [Predictions.of_quantities(np.tile(guess, (n_rows, 1))) for guess in (mean, median)]

    def _most_cases(self, metric: Metric) -> float:
        """Return how many independent trials a share can rest on at most."""
        if self._is_survival:
            # Under chance, the concordance of d events varies about as a share of 3 d trials does.
            return 3 * max(1, len(np.unique(self._units[self.truth[:, 1] > 0])))
        counts = self._cases[self._cases > 0]
        return counts.sum() if metric.name == "accuracy" else len(counts) ** 2 / (1 / counts).sum()

    def _share(self, versions: np.ndarray, most_cases: float) -> Estimate:
        """Wilson's interval at the effective number of cases, which has width even at 0% and 100%."""
        plain = self.symmetric(versions)
        value, error = float(np.clip(plain.value, 0, 1)), plain.error
        n = min(most_cases, value * (1 - value) / error**2) if error > 0 and 0 < value < 1 else most_cases
        share = _quantile(versions) ** 2 / n
        centre, half = value + share / 2, np.sqrt(share * value * (1 - value) + share**2 / 4)
        low, high = np.clip(np.array([centre - half, centre + half]) / (1 + share), [0, value], [value, 1]).tolist()
        return Estimate(value, error, low, high)


def _quantile(versions: np.ndarray) -> float:
    n_blocks = len(versions) - 1
    return float(special.stdtrit(max(1, n_blocks - 1), (1 + CONFIDENCE) / 2))


def beats(metric: str, score: Estimate, level: float) -> bool:
    """Return whether the whole interval is on the good side of ``level``."""
    return bool(merit(metric, np.array([score.low, score.high])).min() > merit(metric, level))
