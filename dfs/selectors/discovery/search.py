"""Stepwise least squares on a Gram matrix: terms enter, leave and swap until no step pays."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_COLLINEAR = 1e-3  # the share of a term's variance that the model must leave, for the term to enter
_EXACT = 1e-6  # a smaller share of the target's variance is rounding
_HOPE = 1.3  # about the most by which calibration raises a score


class Model(NamedTuple):
    """A fit of a target by k of m terms. The terms and the target have a length of 1."""

    gram: np.ndarray  # (m, m)
    n_free: int  # the degrees of freedom that the fit leaves
    terms: np.ndarray  # (k,)
    inverse: np.ndarray  # (k, k) of those terms' Gram matrix
    loadings: np.ndarray  # (k, m) every term's coefficients on them
    slopes: np.ndarray  # (k,) and the target's
    left: np.ndarray  # (m,) the sum of squares that the fit leaves of each term
    unexplained: float  # and of the target
    cross: np.ndarray  # (m,) products of what it leaves of both

    @classmethod
    def empty(cls, gram: np.ndarray, cross: np.ndarray, n_free: int) -> "Model":
        terms, loadings = np.empty(0, np.intp), np.empty((0, len(gram)))
        return cls(gram, n_free, terms, np.empty((0, 0)), loadings, np.empty(0), gram.diagonal(), 1.0, cross)

    @property
    def is_exact(self) -> bool:
        return self.unexplained < _EXACT

    def plus(self, term: int) -> "Model":
        left, own = self.left[term], self.loadings[:, term]
        overlap = self.gram[term] - self.gram[term, self.terms] @ self.loadings
        loading, slope, border = overlap / left, self.cross[term] / left, np.append(own, -1)
        inverse = np.outer(border, border / left)
        inverse[:-1, :-1] += self.inverse
        return self._replace(
            n_free=self.n_free - 1,
            terms=np.append(self.terms, term),
            inverse=inverse,
            loadings=np.vstack([self.loadings - np.outer(own, loading), loading]),
            slopes=np.append(self.slopes - own * slope, slope),
            left=self.left - overlap * loading,
            unexplained=self.unexplained - self.cross[term] * slope,
            cross=self.cross - overlap * slope,
        )

    def minus(self, term: int) -> "Model":
        kept = self.terms != term
        place = kept.argmin()
        left, loading, slope = 1 / self.inverse[place, place], self.loadings[place], self.slopes[place]
        shift = self.inverse[place, kept] * left
        return self._replace(
            n_free=self.n_free + 1,
            terms=self.terms[kept],
            inverse=self.inverse[kept][:, kept] - np.outer(shift, shift / left),
            loadings=self.loadings[kept] - np.outer(shift, loading),
            slopes=self.slopes[kept] - shift * slope,
            left=self.left + left * loading**2,
            unexplained=self.unexplained + left * slope**2,
            cross=self.cross + left * loading * slope,
        )

    def entering(self) -> np.ndarray:
        """Return the squared normal score of what each of the m terms would add."""
        return _scores(self.cross, self.left, self.unexplained, self.n_free)

    def staying(self) -> np.ndarray:
        """Return the same of what each of the model's k terms adds to its others."""
        left = 1 / self.inverse.diagonal()
        return _scores(left * self.slopes, left, self.unexplained + left * self.slopes**2, self.n_free + 1)

    def replacing(self) -> np.ndarray:
        """Return the same, with shape (k, m), of each term in the place of each of the model's."""
        left, slopes = 1 / self.inverse.diagonal()[:, None], self.slopes[:, None]
        cross, unexplained = self.cross + left * slopes * self.loadings, self.unexplained + left * slopes**2
        return _scores(cross, self.left + left * self.loadings**2, unexplained, self.n_free + 1)


def _scores(cross: np.ndarray, left: np.ndarray, unexplained: np.ndarray | float, n_free: int) -> np.ndarray:
    return cross**2 / np.where(left > _COLLINEAR, left, np.inf) * (n_free / np.maximum(unexplained, _EXACT))


class Rules(NamedTuple):
    """A term's merit is its squared score times its ``discount``, less its ``handicap``.

    The k-th term of a model needs the merit ``bars[k - 1]``.
    """

    bars: np.ndarray
    discount: np.ndarray
    handicap: np.ndarray

    def merits(self, scores: np.ndarray, terms: np.ndarray | slice = slice(None)) -> np.ndarray:
        return scores * self.discount[terms] - self.handicap[terms]

    def fits(self, scores: np.ndarray, bar: float) -> np.ndarray:
        """Return the scores less their handicaps, or minus infinity where the merit does not reach the bar."""
        return np.where(self.merits(scores) > bar, scores - self.handicap, -np.inf)


class _Step(NamedTuple):
    leaving: int | None = None
    entering: int | None = None


def _best_step(model: Model, rules: Rules, swaps: bool) -> _Step | None:
    """Merit decides which terms may be in the model, and fit which of those is best: strong evidence levels off."""
    size, staying = len(model.terms), model.staying()
    if size and (merits := rules.merits(staying, model.terms)).min() < rules.bars[size - 1]:
        return _Step(leaving=int(model.terms[merits.argmin()]))
    if size < len(rules.bars):
        fits = rules.fits(model.entering(), rules.bars[size])
        if np.isfinite(fits.max()):
            return _Step(entering=int(fits.argmax()))
    if size and swaps:
        gains = rules.fits(model.replacing(), rules.bars[size - 1]) - (staying - rules.handicap[model.terms])[:, None]
        place, term = np.unravel_index(gains.argmax(), gains.shape)
        if gains[place, term] > 0.01:
            return _Step(int(model.terms[place]), int(term))
    return None


def _at_stake(model: Model, rules: Rules, step: _Step | None) -> list[int]:
    """Return the terms whose discounts decide a step: one that enters or, at the end, those inside and nearly so."""
    if step is not None:
        return [] if step.entering is None else [step.entering]
    bar = rules.bars[min(len(model.terms), len(rules.bars) - 1)]
    return [*model.terms.tolist(), *np.flatnonzero(rules.merits(_HOPE * model.entering()) > bar).tolist()]


def search(model: Model, rules: Rules, calibrate: Callable[[Model, int], float], *, thorough: bool) -> Model:
    """Return the model at which the steps end.

    ``calibrate`` gives the true discount of a term outside a model. It is dear, so it is asked only where a step
    depends on it, and its answers are kept in ``rules``. Only a ``thorough`` search tries swaps, and
    calibrates again at its end.
    """
    visits, calibrated = Counter[frozenset[int]](), set[int]()
    while True:
        step = _best_step(model, rules, swaps=thorough)
        if step is None and not thorough:
            return model
        after = model if step is None or step.leaving is None else model.minus(step.leaving)
        if stale := [term for term in _at_stake(model, rules, step) if term not in calibrated]:
            for term in stale:
                rules.discount[term] = calibrate(after.minus(term) if term in after.terms else after, term)
            calibrated.update(stale)
            continue
        if step is None:
            return model
        model, calibrated = after if step.entering is None else after.plus(step.entering), set()
        visits[terms := frozenset(model.terms.tolist())] += 1
        if visits[terms] > 2:  # discounts depend on the model, and so can lead in a circle
            return model
