"""What `evaluate` returns: the figures as tables, and the ways to write them out."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dfs.errors import DfsError, some_of
from dfs.evaluation.comparison import ALL_FEATURES, Comparison, Outcome, frequencies
from dfs.evaluation.settings import public_text
from dfs.evaluation.wording import cautions, figure, overview
from dfs.scoring.metrics import Estimate
from dfs.store.locations import PathLike, StorageOptions
from dfs.store.outputs import atomic_output


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of :func:`dfs.evaluate`. It holds no features, so it is small and can be pickled.

    Attributes
    ----------
    method : str
        The first method, to which ``size`` and ``score`` refer.
    metric : str
        What sizes and settings were chosen by.
    chance : float
        The score of the best constant guess.
    notes : list of str
        What a reader of the figures should know.
    settings : dict
        The inputs, parameters, seed and versions of the run.
    """

    method: str
    metric: str
    chance: float
    outcomes: dict[str, Outcome]
    classes: np.ndarray | None
    truth: np.ndarray
    rows: np.ndarray  # where each entry of `truth` is in its table; for a recording, its first row
    names: dict[int, str]  # of the columns that were ever recommended
    counts: dict[str, int]
    settings: dict[str, Any]
    notes: list[str]

    @classmethod
    def of(
        cls, comparison: Comparison, outcomes: dict[str, Outcome], settings: dict[str, Any], notes: list[str]
    ) -> Self:
        """Keep of a finished comparison what its tables need."""
        study, scorer, all_names = comparison.study, comparison.test_scorer(), comparison.study.data.schema.names
        chosen = [each for o in outcomes.values() if o.columns is not None for each in (o.columns, *o.selections)]
        names = {j: f"x{j}" if all_names is None else str(all_names[j]) for j in np.concatenate(chosen).tolist()}
        counts = {"rows": len(study.roles), "features": study.data.source.shape[1]}
        for name, labels in (("groups", study.data.groups), ("recordings", study.recordings)):
            counts |= {} if labels is None else {name: len(np.unique(labels))}
        classes, rows = study.data.target.classes, study.origins[scorer.rows]
        result = cls(
            next(iter(outcomes)),
            comparison.metric,
            scorer.chance(comparison.metric),
            outcomes,
            classes,
            scorer.truth,
            rows,
            names,
            counts,
            settings,
            notes,
        )
        notes.extend(cautions(result))
        return result

    @property
    def size(self) -> int:
        """The recommended number of features: the fewest within one standard error of the best."""
        return self.outcome().size

    @property
    def score(self) -> Estimate:
        """The ``value``, ``error``, ``low`` and ``high`` of the metric, on rows that did not choose the size."""
        return self.outcome().scores[self.metric]

    def outcome(self, method: str | None = None) -> Outcome:
        """Return all that is known of one method, by default the first."""
        if method is not None and method not in self.outcomes:
            raise DfsError(f"No method {method!r} was evaluated; choose one of {some_of(self.outcomes, 20)}.")
        return self.outcomes[method or self.method]

    @property
    def summary(self) -> pd.DataFrame:
        """One row per method, at its own choice of size: each metric with its interval, and the stability."""
        rows = {
            name: {"size": o.size, **_columns(o.scores), "stability": o.stability} for name, o in self.outcomes.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    @property
    def table(self) -> pd.DataFrame:
        """One row per method and size: the curves. Hold-out protocols add ``tuning``, the development score."""
        return pd.DataFrame(
            {"method": name, "size": point.size, **_columns(point.scores), "stability": point.stability}
            | ({} if point.tuning is None else {"tuning": point.tuning})
            for name, outcome in self.outcomes.items()
            for point in outcome.curve
        )

    def features(self, method: str | None = None) -> pd.DataFrame:
        """Return the recommended features, best first, with the share of folds that select each."""
        outcome = self.outcome(method)
        if outcome.columns is None:
            raise DfsError(f"{ALL_FEATURES!r} selects nothing. Name a method that does.")
        frequency = frequencies(outcome.selections).reindex(outcome.columns, fill_value=0.0).to_numpy()
        return pd.DataFrame(
            {
                "rank": np.arange(1, len(outcome.columns) + 1),
                "column": outcome.columns,
                "feature": [self.names[column] for column in outcome.columns],
                "frequency": frequency if outcome.selections else np.nan,
            }
        )

    def predictions(self, method: str | None = None) -> pd.DataFrame:
        """Return the ``true`` and ``predicted`` value of each test row or recording, by its (first) row number."""
        columns = {}
        for name, values in (("true", self.truth), ("predicted", self.outcome(method).predicted)):
            if self.classes is not None:
                columns[name] = self.classes[values]
            else:
                columns |= {name + f"_{i}" * (values.shape[1] > 1): each for i, each in enumerate(values.T)}
        return pd.DataFrame(columns, pd.Index(self.rows, name="row")).sort_index()

    def confusion(self, method: str | None = None) -> pd.DataFrame:
        """Return the counts of true classes, in rows, by predicted classes."""
        classes, predictions = np.sort(self._classes()), self.predictions(method)
        counts = pd.crosstab(predictions["true"], predictions["predicted"])
        return counts.reindex(index=classes, columns=classes, fill_value=0)

    def recall(self, method: str | None = None) -> pd.DataFrame:
        """Return each class's recall, with its interval."""
        classes = self._classes()
        rows = {classes[code]: _columns({"recall": each}) for code, each in self.outcome(method).recalls.items()}
        return pd.DataFrame.from_dict(rows, orient="index").sort_index().rename_axis("class")

    def _classes(self) -> np.ndarray:
        if self.classes is None:
            raise DfsError("A regression has no classes. See predictions() for its true and predicted values.")
        return self.classes

    def to_dict(self) -> dict[str, Any]:
        """Return every figure as plain values, with None for one that is undefined."""
        summary, table, methods = _records(self.summary), self.table, {}
        for (name, outcome), entry in zip(self.outcomes.items(), summary, strict=True):
            entry["setting"] = {
                key: v if isinstance(v, int | float) else public_text(v) for key, v in outcome.setting.items()
            }
            entry["scored_sizes"] = outcome.round_sizes
            entry["curve"] = _records(table[table["method"] == name].drop(columns="method"))
            if outcome.columns is not None:
                entry["features"] = _records(self.features(name))
            if self.classes is not None:
                entry["recall"] = _records(self.recall(name).reset_index())
                entry["confusion"] = self.confusion(name).to_numpy().tolist()
            methods[name] = entry
        return {
            "method": self.method,
            "size": self.size,
            "metric": self.metric,
            "score": _records(pd.DataFrame([self.score]))[0],
            "classes": None if self.classes is None else np.sort(self.classes).tolist(),
            "counts": self.counts,
            "methods": methods,
            "notes": self.notes,
            "settings": self.settings,
        }

    def write_json(self, path: PathLike, storage_options: StorageOptions = None) -> None:
        """Write `to_dict` to a path or URL."""
        with atomic_output(path, storage_options=storage_options) as file:
            json.dump(self.to_dict(), file, indent=1, default=str)

    def write_report(self, path: PathLike, storage_options: StorageOptions = None) -> None:
        """Write one self-contained HTML page to a path or URL."""
        from dfs.evaluation.report import render  # matplotlib is slow to import

        with atomic_output(path, storage_options=storage_options) as file:
            file.write(render(self))

    def __repr__(self) -> str:
        score = figure(self.metric, self.score.value)
        return f"<dfs evaluation: {self.method}, {self.size:,} features, {self.metric} {score}>"

    def __str__(self) -> str:
        return overview(self)


def _columns(scores: dict[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: value
        for name, score in scores.items()
        for suffix, value in (("", score.value), ("_low", score.low), ("_high", score.high))
    }


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    frame = frame.replace([np.inf, -np.inf], np.nan)
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
