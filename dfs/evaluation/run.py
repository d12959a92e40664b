"""The steps of an evaluation, and the notes on whatever each had to leave out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dfs.errors import DfsError
from dfs.evaluation.adapters import OtherSelector
from dfs.evaluation.all_features import obstacle, usable_columns
from dfs.evaluation.comparison import Comparison
from dfs.evaluation.model import Recipe, SelectedModel, fitted_model
from dfs.evaluation.outcome import ALL_FEATURES, COVARIATES_ALONE, INCLUDED_ALONE, Outcome
from dfs.evaluation.settings import Method
from dfs.scoring.curves import encoded_width
from dfs.scoring.learners import Learner
from dfs.selectors.base import WeightedSelector

_N_DESCRIBED = 50
_UNTRIED = "were not tried: they need more memory than a task has."


@dataclass(frozen=True, eq=False)
class Run:
    comparison: Comparison
    notes: list[str]

    def affordable(self, sizes: list[int], may_drop: bool) -> list[int]:
        """Refuse what cannot be scored, before any ranking, and return the sizes that fit a task."""
        comparison, sampled = self.comparison, self.comparison.protocol.sampled
        if np.isnan(comparison.scorer.chance(comparison.metric)):
            name = comparison.metric.name
            remedy = "give fewer folds" if name == "c_index" else "give another metric"
            raise DfsError(f"The test rows vary too little to have any {name}. Add rows, or {remedy}.")
        if not may_drop:
            comparison.count_affordable(sizes[-1:])
        if (fitting := sizes[: comparison.count_affordable(sizes)]) != sizes:
            self.notes.append(f"Sizes above {fitting[-1]:,} {_UNTRIED}")
        if not sampled.all():
            self.notes.append(
                f"Learners were trained and scored on a random {sampled.sum():,} of the {len(sampled):,} rows "
                "(max_rows). Rankings used every training row."
            )
        return fitting

    def methods(self, selectors: Mapping[str, Method], sizes: Sequence[int]) -> dict[str, Outcome]:
        """Score each selector, and describe the first one's features."""
        data, outcomes = self.comparison.study.data, dict[str, Outcome]()
        for name, selector in selectors.items():
            if data.weights is not None and not isinstance(selector, WeightedSelector):
                self.notes.append(f"{name} ranks without the weights. The learner and the scores use them.")
            if data.covariates is not None and isinstance(selector, OtherSelector):
                self.notes.append(f"{name} ranks without the covariates. They enter its models all the same.")
            n_described = 0 if outcomes else _N_DESCRIBED
            outcomes[name] = outcome = self.comparison.of_selector(name, selector, sizes, n_described)
            # Only the ranking shows how many columns its groups of columns hold.
            if outcome.ranking and (largest := outcome.curve[-1].size) < outcome.ranking.usable(sizes)[-1]:
                self.notes.append(f"For {name}, sizes above {largest:,} {_UNTRIED}")
        return outcomes

    def baselines(self, first: Outcome, largest_size: int) -> dict[str, Outcome]:
        """Score what needs no ranking: what is in every model, and all features."""
        comparison, data, outcomes = self.comparison, self.comparison.study.data, {}
        columns = usable_columns(data)
        if data.covariates is not None:
            outcomes[COVARIATES_ALONE] = comparison.of_columns(COVARIATES_ALONE, columns[:0], 0)
        if first.ranking is not None and (size := first.ranking.n_included):
            outcomes[INCLUDED_ALONE] = comparison.of_columns(INCLUDED_ALONE, first.ranking.top(size), size)
        if reason := obstacle(comparison.executor, data, comparison.learner, comparison.n_learned_rows, largest_size):
            self.notes.append(f"The baseline of all features is left out: {reason}. A smaller max_rows may allow it.")
        else:
            outcomes[ALL_FEATURES] = comparison.of_columns(ALL_FEATURES, columns, len(columns), are_all=True)
        return outcomes

    def model(self, outcome: Outcome, rows_are_limited: bool) -> SelectedModel:
        """Fit the recommendation: on all training rows, unless the user, the learner or memory limits them."""
        executor, learner, data = self.comparison.executor, self.comparison.learner, self.comparison.study.data
        rows, sampled, columns = self.comparison.protocol.final, self.comparison.protocol.sampled, outcome.columns
        assert columns is not None
        is_too_large = learner.memory(len(rows), encoded_width(data, len(columns))) > executor.task_memory
        if (rows_are_limited or is_too_large or learner.max_rows < Learner.max_rows) and not sampled[rows].all():
            self.notes.append(f"The model learned from {sampled[rows].sum():,} of the {len(rows):,} training rows.")
            rows = rows[sampled[rows]]
        recipe = Recipe.of(self.comparison.study, columns, learner, outcome.setting_number, outcome.decision)
        return fitted_model(executor, recipe, data, rows)
