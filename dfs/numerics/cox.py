"""Cox's proportional hazards model, with Breslow's rule for tied times. ``risk`` is the linear predictor."""

from typing import NamedTuple

import numpy as np

_MOST_STEPS = 50
_LEAST_GAIN = 1e-10  # in log likelihood, per event


class RiskSets(NamedTuple):
    """Who is still at risk at each row's time. Rows with equal times are at risk together."""

    order: np.ndarray  # the rows by rising time
    first: np.ndarray  # for each row, the first place in that order with its time
    last: np.ndarray  # and the last
    events: np.ndarray  # each row's weight if it ends in an event, or else 0
    weights: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, weights: np.ndarray | None = None) -> "RiskSets":
        weights = np.ones(len(time)) if weights is None else weights
        order = np.argsort(time, kind="stable")
        first, last = np.searchsorted(time[order], time), np.searchsorted(time[order], time, side="right") - 1
        return cls(order, first, last, weights * event, weights)

    def still_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row, the sum of ``values`` over the rows whose time is not earlier."""
        return np.cumsum(values[self.order[::-1]], axis=0)[::-1][self.first]

    def expected_events(self, risk: np.ndarray) -> np.ndarray:
        """Return the events that the model expects of each row, up to its time."""
        hazard = _relative_hazard(risk)
        steps = self.events / self.still_at_risk(self.weights * hazard)
        return hazard * np.cumsum(steps[self.order])[self.last]

    def residuals(self, risk: np.ndarray) -> np.ndarray:
        """Return martingale residuals: observed less expected events. A column's product with them is its score."""
        return self.events / self.weights - self.expected_events(risk)

    def log_likelihood(self, risk: np.ndarray) -> float:
        hazard = _relative_hazard(risk)
        return float(self.events @ np.log(hazard / self.still_at_risk(self.weights * hazard)))

    def information(self, Z: np.ndarray, risk: np.ndarray) -> np.ndarray:
        """Return the negative Hessian of the log likelihood by the coefficients of ``Z``."""
        hazard, ended = self.weights * _relative_hazard(risk), self.events > 0
        means = self.still_at_risk(Z * hazard[:, None])[ended] / self.still_at_risk(hazard)[ended, None]
        return Z.T * (self.weights * self.expected_events(risk)) @ Z - means.T * self.events[ended] @ means


def _relative_hazard(risk: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(risk - risk.max(), -500))


def fit_cox(Z: np.ndarray, sets: RiskSets, ridge: float | np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Return the b that maximises the log likelihood of ``Z b`` less ``ridge * b^2 / 2``, by Newton's method."""
    b, penalty = np.zeros(Z.shape[1]) if start is None else start, np.broadcast_to(ridge, Z.shape[1])

    def objective(b: np.ndarray) -> float:
        return sets.log_likelihood(Z @ b) - float(penalty @ b**2) / 2

    for _ in range(_MOST_STEPS):
        risk, before = Z @ b, objective(b)
        gradient = Z.T @ (sets.weights * sets.residuals(risk)) - penalty * b
        step = np.linalg.solve(sets.information(Z, risk) + np.diag(penalty), gradient)
        if gradient @ step < _LEAST_GAIN * sets.events.sum():
            return b + step
        while objective(b + step) < before:
            step /= 2
        b = b + step
    return b
