"""What a model says of some rows, and how its raw scores become probabilities and classes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import optimize, special

# For scores of unit spread. The least keeps the rows in the learner's order, even where that order predicts nothing.
_SLOPES = (0.05, 50.0)
_SMALLEST_PROBABILITY = 1e-15

Rule: TypeAlias = Literal["own", "fair", "likeliest"]


class Predictions(NamedTuple):
    """A model's output for some rows.

    Attributes
    ----------
    values
        Class codes of shape (n_rows,), or else quantities or risks of shape (n_rows, n_targets).
    scores
        One column for each class, and none for other targets. A learner gives log probabilities or margins, which a
        `Decision` turns into probabilities.
    """

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of_quantities(cls, values: np.ndarray) -> "Predictions":
        return cls(values.reshape(len(values), -1), np.empty((len(values), 0)))

    @classmethod
    def of_classes(cls, codes: np.ndarray, scores: np.ndarray, learned: np.ndarray, n_classes: int) -> "Predictions":
        """Take scores for the ``learned`` classes alone or, of two, for the second. The others get the lowest."""
        if scores.shape[1] == 1:
            scores = np.hstack([-scores, scores]) / 2
        widened = np.repeat(scores.min(axis=1, keepdims=True), n_classes, axis=1).astype(np.float32)
        widened[:, learned] = scores
        return cls(codes, widened)

    @classmethod
    def of_probabilities(
        cls, codes: np.ndarray, shares: np.ndarray, learned: np.ndarray, n_classes: int
    ) -> "Predictions":
        """Take probabilities for the ``learned`` classes alone."""
        widened = np.zeros((len(shares), n_classes))
        widened[:, learned] = shares
        return cls(codes, np.log(np.maximum(widened, _SMALLEST_PROBABILITY)))

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(np.concatenate([part.values for part in parts]), np.concatenate([part.scores for part in parts]))

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.values[rows], self.scores[rows])

    def without_scores(self) -> "Predictions":
        return Predictions(self.values, self.scores[:, :0].copy())


def joined_by_place(folds: Sequence[Sequence[Predictions]]) -> list[Predictions]:
    """Join the folds' first predictions, then their second, and so on."""
    return [Predictions.joined(parts) for parts in zip(*folds, strict=True)]


class Calibration(NamedTuple):
    """``slope * scores + offsets`` are log probabilities, up to a constant, if all classes are equally common."""

    slope: float
    offsets: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, shifts: bool) -> "Calibration":
        """Fit to the scores of rows that the learner did not see: Platt's scaling, for any number of classes.

        Unless it ``shifts`` the scores, it only scales them, and so agrees with the learner's own choice of class.
        """
        n_classes = scores.shape[1]
        totals = np.bincount(truth, weights, n_classes)
        weights = weights / totals[truth] * len(truth) / np.count_nonzero(totals)
        centre = np.average(scores, axis=0, weights=weights) * shifts
        centred = scores - centre
        spread = float((centred - centred.mean(axis=1, keepdims=True)).std()) or 1.0
        centred /= spread
        # Targets are softened, the more for a small class, so that a perfect separation gives no certainty.
        softening = 2 / n_classes / (np.bincount(truth)[truth, None] + 2)
        is_true = truth[:, None] == np.arange(n_classes)
        wanted = weights[:, None] * ((1 - softening) * is_true + softening / n_classes)

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            slope, offsets = parameters[0], parameters[1:]
            logs = special.log_softmax(slope * centred + offsets, axis=1)
            excess = weights[:, None] * np.exp(logs) - wanted
            gradient = np.append(np.vdot(excess, centred), excess.sum(axis=0) + offsets)
            return offsets @ offsets / 2 - np.vdot(wanted, logs), gradient

        start = np.append(1.0, np.zeros(n_classes))
        bounds = [_SLOPES, *[(None, None) if shifts else (0, 0)] * n_classes]
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
        slope = best[0] / spread
        return cls(slope, best[1:] - slope * centre)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores.astype(np.float64) + self.offsets


class Decision(NamedTuple):
    """How a learner's scores for classes become probabilities and predictions.

    Attributes
    ----------
    shares
        How common each class is. None if the scores are log probabilities already, which then stand.
    rule
        Which class to predict: the learner's "own" choice, the "likeliest", or the "fair" one, which would be likeliest
        if all were equally common.
    """

    calibration: Calibration
    shares: np.ndarray | None
    rule: Rule = "own"

    def apply(self, raw: Predictions) -> Predictions:
        """Return the classes, and their probabilities."""
        return Predictions(self.with_margins(raw).values, special.softmax(self._log_probabilities(raw), axis=1))

    def with_margins(self, raw: Predictions) -> Predictions:
        """Return the classes, and the scores that decide them."""
        if self.rule == "own":
            return raw
        scores = self.calibration.apply(raw.scores) if self.rule == "fair" else self._log_probabilities(raw)
        return Predictions(scores.argmax(axis=1), scores)

    def _log_probabilities(self, raw: Predictions) -> np.ndarray:
        if self.shares is None:
            return raw.scores.astype(np.float64)
        return self.calibration.apply(raw.scores) + np.log(np.maximum(self.shares, _SMALLEST_PROBABILITY))


def decided(decision: Decision | None, raw: Predictions) -> Predictions:
    """Apply a decision, which only classes have."""
    return raw if decision is None else decision.apply(raw)
