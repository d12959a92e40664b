"""The evidence that a feature adds something to the others, among candidates whose whole columns are at hand.

A stepwise search fits each class or target. Each feature that it keeps is then tested against the model at which
the search ends without that feature, so that the test owes little to the luck by which the feature was chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dfs.numerics.clipping import clipped_scores
from dfs.numerics.geometry import batches
from dfs.selectors.discovery import tails
from dfs.selectors.discovery.comparisons import Comparison, Response
from dfs.selectors.discovery.evidence import log_p_value
from dfs.selectors.discovery.search import Model, Rules, search

STAND_IN = 0.7  # the least correlation of a near copy
LINEAR, CURVED, TAIL = range(3)
# Of a column's part of the rate. What is missing from 1 is a margin for the approximations.
TERM_SHARES = np.array([0.82, 0.08, 0.02])
MOST_TERMS = 400
_HEAD_START = 3  # the search's k-th term meets Benjamini and Hochberg's bar for discovery k + 3
_HIGHEST_SEARCH_RATE = 0.2  # beyond it a search feeds on the noise that it has fitted
_VALUES_AT_ONCE = 2**17  # of the columns whose terms are being made, which takes many copies
_LEAST_TERM = 0.01  # of a column's variance
_RELATED = 0.8  # the squared score that one term must owe to another, to be mistaken for it
_RIVAL_MARGIN = 2 * np.log(5)  # in squared score: a likelihood ratio of 5


def terms_of(Z: np.ndarray) -> np.ndarray:
    """Return, with shape (3, n, c), the terms of standardised columns: each is 0 or uncorrelated with the earlier ones.

    They are the clipped values, their squares, and the tails that clipping cut off.
    """
    linear = clipped_scores(Z, np.ones(len(Z)))
    terms = np.array([linear, linear**2, Z], np.float64)
    for kind, term in enumerate(terms):
        term -= term.mean(axis=0)
        whole = np.einsum("ij,ij->j", term, term)
        for earlier in terms[:kind]:
            term -= earlier * np.einsum("ij,ij->j", earlier, term)
        left = np.einsum("ij,ij->j", term, term)
        term /= np.sqrt(np.where(left > _LEAST_TERM * whole + 1e-9 * len(Z), left, np.inf))
    return terms


def column_runs(Z: np.ndarray) -> list[np.ndarray]:
    """Cut the columns into runs that are small enough for `terms_of`."""
    return batches(np.arange(Z.shape[1]), max(1, _VALUES_AT_ONCE // len(Z)))


class Hypotheses(NamedTuple):
    """The features that are tested, and for each of the table's columns, how it is counted."""

    rate: float
    n_features: int
    feature_of: np.ndarray
    n_chances: np.ndarray  # how many columns its feature has, or might have had
    saw_target: np.ndarray  # a cross-fitted column's score has up to twice the variance, since rows predict each other

    def bars(self, n_free: int, share: float, n_elsewhere: int) -> np.ndarray:
        """Return the squared score that a search asks of its first linear term, its second, and so on."""
        places = _HEAD_START + n_elsewhere + np.arange(1, 1 + min(MOST_TERMS, max(1, n_free // 5)))
        levels = min(self.rate, _HIGHEST_SEARCH_RATE) * np.minimum(places / self.n_features, 1)
        return tails.squared_z(np.log(levels * share * TERM_SHARES[LINEAR]))


class Candidates(NamedTuple):
    """The m terms of some columns, as a comparison sees them."""

    vectors: np.ndarray  # (m, units) float32
    columns: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, Z: np.ndarray, columns: np.ndarray, comparison: Comparison) -> "Candidates":
        """Return the terms of the standardised columns ``Z``, which are the table's ``columns``."""
        if len(parts := column_runs(Z)) > 1:
            return cls.joined(*(cls.of(Z[:, part], columns[part], comparison) for part in parts))
        terms = terms_of(Z)
        kinds, places = np.nonzero(terms.any(axis=1))
        vectors = np.array(comparison.adjusted(terms[kinds, :, places].T).T, np.float32, order="C")
        return cls(vectors, columns[places], kinds).take(np.flatnonzero(vectors.any(axis=1)))

    def take(self, which: np.ndarray) -> "Candidates":
        return Candidates(*(values[which] for values in self))

    @classmethod
    def joined(cls, *parts: "Candidates") -> "Candidates":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Claim(NamedTuple):
    """That a feature, or one of its near copies, adds something."""

    p_value: float
    feature: int
    stand_ins: frozenset[int]


@dataclass(frozen=True, eq=False)
class Trial:
    """A model of one response by some of the candidates, and the tests of its features."""

    candidates: Candidates
    comparison: Comparison
    response: Response
    features: np.ndarray  # of each term
    shares: np.ndarray  # each term's, of its feature's part of the rate
    inflation: np.ndarray  # of each term's variance
    rules: Rules
    model: Model

    def searched(self) -> "Trial":
        if not self.features.size:
            return self
        return replace(self, model=search(self.model, self.rules, self._discount, thorough=True))

    @property
    def is_full(self) -> bool:
        return len(self.model.terms) == len(self.rules.bars)

    @property
    def is_open(self) -> bool:
        """Whether a further term could enter."""
        return not (self.is_full or self.model.is_exact)

    @property
    def next_bar(self) -> float:
        """The merit that a further term needs."""
        return self.rules.bars[len(self.model.terms)]

    def residual(self) -> np.ndarray:
        """Return what the model leaves of the response, with a variance of 1 for each degree of freedom."""
        residual = self.response.values - self.model.slopes @ self.candidates.vectors[self.model.terms]
        return residual * np.sqrt(self.model.n_free / self.model.unexplained)

    def claims(self) -> list[Claim]:
        """Test each feature in the model, given the others."""
        return [self._claim(feature) for feature in np.unique(self.features[self.model.terms]).tolist()]

    def p_value(self, term: int) -> float:
        """Return the p-value of a term outside the model, allowing for the other responses."""
        return float(tails.normal_p(self._score(self.model, term))) / self.response.share

    def _claim(self, feature: int) -> Claim:
        model = self.model
        own = model.terms[self.features[model.terms] == feature]
        for term in own:
            model = model.minus(term)

        # A near copy would only take the feature's place, and the claim covers it. Another term that owes part of its
        # score to the feature is a rival if it fits nearly as well, and then the feature must add something to it.
        fits, closeness = model.entering() - self.rules.handicap, np.abs(model.gram[own]).max(axis=0)
        is_outside = ~np.isin(self.features, self.features[model.terms])
        is_copy = is_outside & np.isin(self.features, self.features[closeness >= STAND_IN])
        is_related = closeness**2 * fits[own].max() >= _RELATED
        is_beaten = is_outside & is_related & (fits < fits[own].max() - _RIVAL_MARGIN)
        is_barred = is_copy | is_beaten | (self.features == feature)
        rules = Rules(self.rules.bars, self.rules.discount.copy(), np.where(is_barred, np.inf, self.rules.handicap))
        without = replace(self, model=search(model, rules, self._discount, thorough=False))
        p_value = min(without.p_value(term) / self.shares[term] for term in own)
        return Claim(min(1.0, p_value), feature, frozenset(self.features[is_copy].tolist()))

    def _score(self, model: Model, term: int) -> float:
        """Return the squared normal score that has a term's true p-value."""
        if not model.entering()[term]:
            return 0.0
        log_p = log_p_value(term, model, self.candidates.vectors, self.comparison, self.response)
        return float(tails.squared_z(log_p) / self.inflation[term])

    def _discount(self, model: Model, term: int) -> float:
        return self._score(model, term) / max(model.entering()[term], 1e-9)


def new_trials(
    candidates: Candidates, comparison: Comparison, hypotheses: Hypotheses, found: Sequence[set[int]] = ()
) -> list[Trial]:
    """Return a trial with an empty model for each response.

    ``found`` has the features that an earlier search kept for each response. They lower the others' bars.
    """
    vectors, columns, kinds = candidates
    features = hypotheses.feature_of[columns]
    inflation = comparison.units.inflation * (1 + hypotheses.saw_target[columns])
    shares = TERM_SHARES[kinds] / hypotheses.n_chances[columns]
    handicap = 2 * np.log(TERM_SHARES[LINEAR] / shares)
    gram = (vectors @ vectors.T).astype(np.float64)
    trials = []
    for number, response in enumerate(comparison.responses):
        elsewhere = set[int]().union(*found[:number], *found[number + 1 :])
        rules = Rules(hypotheses.bars(comparison.n_free, response.share, len(elsewhere)), 1 / inflation, handicap)
        cross = (vectors @ response.values.astype(np.float32)).astype(np.float64)
        model = Model.empty(gram, cross, comparison.n_free)
        trials.append(Trial(candidates, comparison, response, features, shares, inflation, rules, model))
    return trials


def best_claims(claims: Sequence[Claim]) -> dict[int, float]:
    """Return each claimed feature's least p-value. Where responses chose near copies, the best one speaks for all."""
    found: dict[int, float] = {}
    for claim in sorted(claims, key=lambda claim: claim.p_value):
        if claim.stand_ins.isdisjoint(found):
            found.setdefault(claim.feature, claim.p_value)
    return found
