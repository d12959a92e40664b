"""Turn the chosen columns into what a learner takes, by rules that only training rows decide."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from dfs.data.targets import Target
from dfs.numerics.moments import Scaling
from dfs.scoring.metrics import adder

Levels: TypeAlias = Mapping[int, np.ndarray]  # of the columns that are categories

MOST_INDICATORS = 32  # a category of more levels is encoded by its mean targets
_N_FOLDS = 5
_PRIOR_ROWS = 5  # a level's mean is shrunk as if it had so many more rows, of the overall mean
_TELLING_GAPS = 1e-3  # the p-value below which a column's missingness gets an indicator


def _places(seen: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each code's position among the ``seen`` ones, or -1. NaN is a code like any other."""
    return pd.Index(seen).get_indexer(pd.Index(codes))


class _Category(NamedTuple):
    """The numbers that stand for each level that was ``seen``. A last row, of zeros, is for any other."""

    column: int
    seen: np.ndarray
    numbers: np.ndarray

    def apply(self, raw: np.ndarray) -> np.ndarray:
        return self.numbers[_places(self.seen, raw[:, self.column])]


def _level_means(places: np.ndarray, response: np.ndarray, n_levels: int) -> np.ndarray:
    sums = adder(places) @ response
    sums = np.pad(sums, ((0, n_levels - len(sums)), (0, 0)))
    return sums / (np.bincount(places, minlength=n_levels)[:, None] + _PRIOR_ROWS)


def _category(column: int, codes: np.ndarray, response: np.ndarray) -> tuple[_Category, np.ndarray]:
    """Return a category's encoding, and its training rows encoded. ``response`` is standardised."""
    seen, places = np.unique(codes, return_inverse=True)
    if len(seen) <= MOST_INDICATORS:
        # Two even levels get unit spread. Standardising each indicator would magnify rare levels.
        numbers = np.sqrt(2) * (np.eye(len(seen)) - np.bincount(places) / len(places))
        encoded = numbers[places]
    else:
        # No row is encoded by its own target, or the learner would rely on the column far too much.
        folds, encoded = np.random.default_rng(0).permutation(len(codes)) % _N_FOLDS, np.empty_like(response)
        for fold in range(_N_FOLDS):
            others = folds != fold
            encoded[~others] = _level_means(places[others], response[others], len(seen))[places[~others]]
        scale = Scaling.of(encoded).scale
        numbers, encoded = _level_means(places, response, len(seen)) / scale, encoded / scale
    return _Category(column, seen, np.pad(numbers, ((0, 1), (0, 0)))), encoded


def _telling_gaps(gaps: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Mark the columns whose missingness is clearly related to some column of the standardised ``response``."""
    scores = Scaling.of(gaps).apply(gaps).T @ response / np.sqrt(len(gaps))
    return 2 * special.ndtr(-np.abs(scores).max(axis=1)) * response.shape[1] < _TELLING_GAPS


class Standardised(NamedTuple):
    """Numbers of unit spread, with a missing value as the mean; indicators of telling gaps; and encoded categories."""

    scaling: Scaling  # it turns categories to 0
    gaps: np.ndarray  # the columns whose missingness is a column too
    gap_scaling: Scaling | None
    categories: list[_Category]

    @classmethod
    def fit(cls, raw: np.ndarray, levels: Levels, target: Target) -> tuple["Standardised", np.ndarray]:
        """Return the encoding, and the training rows as a learner should see them."""
        scaling, coded = Scaling.of(raw), sorted(levels)
        scaling.scale[coded] = np.inf
        gaps = np.setdiff1d(np.flatnonzero(np.isnan(raw).any(axis=0)), coded).astype(np.intp)
        fitted = []
        if coded or gaps.size:
            response = target.matrix()[:, int(target.classes is not None and target.n_columns == 2) :]
            response = Scaling.of(response).apply(response)
            fitted = [_category(j, raw[:, j], response) for j in coded]
            gaps = gaps[_telling_gaps(1.0 * np.isnan(raw[:, gaps]), response)] if gaps.size else gaps
        gap_scaling = Scaling.of(1.0 * np.isnan(raw[:, gaps])) if gaps.size else None
        encoding = cls(scaling, gaps, gap_scaling, [category for category, _ in fitted])
        return encoding, encoding._with_numbers(raw, [encoded for _, encoded in fitted])

    def apply(self, raw: np.ndarray) -> np.ndarray:
        return self._with_numbers(raw, [category.apply(raw) for category in self.categories])

    def _with_numbers(self, raw: np.ndarray, categories: list[np.ndarray]) -> np.ndarray:
        numbers = self.scaling.apply(raw)
        if categories:
            numbers = np.delete(numbers, [category.column for category in self.categories], axis=1)
        gaps = [] if self.gap_scaling is None else [self.gap_scaling.apply(np.isnan(raw[:, self.gaps]))]
        return np.hstack([numbers, *gaps, *categories]) if gaps or categories else numbers


class AsGiven(NamedTuple):
    """The values as they are, missing ones too. With categories they are a frame, with training's levels."""

    seen: dict[int, np.ndarray]
    labels: dict[int, np.ndarray]

    @classmethod
    def fit(cls, raw: np.ndarray, levels: Levels) -> tuple["AsGiven", np.ndarray | pd.DataFrame]:
        seen = {j: np.unique(raw[~np.isnan(raw[:, j]), j]) for j in levels}
        encoding = cls(seen, {j: levels[j][codes.astype(np.intp)] for j, codes in seen.items()})
        return encoding, encoding.apply(raw)

    def apply(self, raw: np.ndarray) -> np.ndarray | pd.DataFrame:
        if not self.seen:
            return raw.astype(np.float64)
        frame = pd.DataFrame(raw.astype(np.float64))
        for j, seen in self.seen.items():
            frame[j] = pd.Categorical.from_codes(_places(seen, raw[:, j]), pd.Index(self.labels[j]))
        return frame.add_prefix("x")  # some learners refuse users' own names, for their punctuation


Encoding: TypeAlias = Standardised | AsGiven
