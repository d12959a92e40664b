"""What `evaluate` returns: the figures as tables, the model, and the ways to write them out."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dfs.errors import DfsError, some_of
from dfs.evaluation.comparison import Comparison
from dfs.evaluation.model import SelectedModel, named_columns, prediction_columns
from dfs.evaluation.outcome import Outcome, frequencies
from dfs.evaluation.settings import public_text
from dfs.evaluation.wording import cautions, figure, overview
from dfs.scoring.metrics import BY_NAME, Sample
from dfs.scoring.names import METRICS
from dfs.scoring.scorer import Estimate
from dfs.store.locations import PathLike, StorageOptions
from dfs.store.outputs import atomic_output


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """The result of :func:`dfs.evaluate`. It holds no table of features, so it is small and can be pickled.

    Attributes
    ----------
    method : str
        The first method, to which ``size``, ``score`` and ``model`` refer.
    metric : str
        What sizes and settings were chosen by.
    chance : float
        The score of the best constant guess.
    beats_chance : bool
        Whether the first method's score is clearly better than that.
    model : estimator
        The recommended features and learner, fitted on all training rows.
    notes : list of str
        What a reader of the figures should know.
    assumptions : list of str
        What was left out or assumed when the tables were read.
    settings : dict
        The inputs, parameters, seed and versions of the run.
    """

    method: str
    metric: str
    task: str
    chance: float
    beats_chance: bool
    outcomes: dict[str, Outcome]
    advantages: dict[str, Estimate]  # the first method's score less each other's, on the same rows
    model: SelectedModel
    classes: np.ndarray | None
    positive: int  # of two classes, the code of the one to detect
    truth: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    rows: np.ndarray  # where each entry of `truth` is in its table; for a recording, its first row
    folds: np.ndarray  # which fold's model predicted it
    names: dict[int, str]  # of the columns that were ever recommended
    counts: dict[str, int]
    settings: dict[str, Any]
    notes: list[str]
    assumptions: list[str]

    @classmethod
    def of(cls, comparison: Comparison, outcomes: dict[str, Outcome], **parts: Any) -> Self:
        """Keep of a finished comparison what its tables need. ``parts`` are the fields that it does not know."""
        study, scorer, data = comparison.study, comparison.scorer, comparison.study.data
        chosen = [each for o in outcomes.values() if o.columns is not None for each in (o.columns, *o.selections)]
        all_names, columns = data.schema.names, np.concatenate(chosen).tolist()
        counts = {"rows": len(study.roles), "features": data.source.shape[1] - len(data.schema.passed_over)}
        for name, labels in (("groups", data.groups), ("recordings", study.recordings)):
            counts |= {} if labels is None else {name: len(np.unique(labels))}
        (method, first), *others = outcomes.items()
        result = cls(
            method=method,
            metric=comparison.metric.name,
            task=data.target.task,
            chance=scorer.chance(comparison.metric),
            beats_chance=scorer.beats_chance(comparison.metric, first.versions),
            outcomes=outcomes,
            advantages={name: scorer.symmetric(first.versions - other.versions) for name, other in others},
            classes=data.target.classes,
            positive=study.positive,
            truth=scorer.truth,
            weights=scorer.weights,
            groups=None if study.group_labels is None else study.group_labels[scorer.rows],
            rows=study.origins[scorer.rows],
            folds=scorer.folds,
            names={j: f"x{j}" if all_names is None else str(all_names[j]) for j in columns},
            counts=counts,
            assumptions=list(data.notes),
            **parts,
        )
        result.notes.extend(cautions(result))
        return result

    @property
    def size(self) -> int:
        """The recommended number of features: the fewest that, with the numbers near it, score as well as the best."""
        return self.outcome().size

    @property
    def score(self) -> Estimate:
        """The ``value``, ``error``, ``low`` and ``high`` of the metric, on rows that did not choose the size."""
        return self.outcome().scores[self.metric]

    @property
    def evidence(self) -> pd.DataFrame | None:
        """The leading rows of the first method's ``summary()`` on the training rows, if it is a selector of dfs."""
        ranking = self.outcome().ranking
        return None if ranking is None or ranking.summary is None else ranking.summary.drop(columns="selected")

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
    def differences(self) -> pd.DataFrame:
        """One row for each other method: the first method's score less its own on the same rows, with the interval."""
        return pd.DataFrame(
            [(each.value, each.low, each.high) for each in self.advantages.values()],
            pd.Index(list(self.advantages), name="method"),
            ["difference", "difference_low", "difference_high"],
        )

    @property
    def table(self) -> pd.DataFrame:
        """One row per method and size: the curves, and each score's ``difference`` from that of the chosen size.

        Hold-out protocols add ``tuning``, the development score.
        """
        return pd.DataFrame(
            {"method": name, "size": point.size, **_columns(point.scores), "stability": point.stability}
            | _columns({"difference": point.difference})
            | ({} if point.tuning is None else {"tuning": point.tuning})
            for name, outcome in self.outcomes.items()
            for point in outcome.curve
        )

    def features(self, method: str | None = None) -> pd.DataFrame:
        """Return the recommended features, best first, with the share of folds that select each."""
        outcome = self.outcome(method)
        if outcome.columns is None:
            raise DfsError(f"{method!r} selects nothing. Name a method that does.")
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
        """Return the ``true`` and ``predicted`` value of each test row or recording, by its (first) row number.

        Each class has its probability in ``score_CLASS``. For survival, the columns are ``time``, ``event`` and the
        ``predicted`` risk. In cross-validation, ``fold`` says which model predicted the row.
        """
        if self.classes is not None:
            truth = {"true": self.classes[self.truth]}
        elif self.task == "survival":
            truth = {"time": self.truth[:, 0], "event": self.truth[:, 1] > 0}
        else:
            truth = named_columns("true", self.truth)
        predicted = prediction_columns(self.outcome(method).predictions, self.classes)
        fold = {"fold": self.folds} if self.folds.any() else {}
        return pd.DataFrame(truth | predicted | fold, pd.Index(self.rows, name="row")).sort_index()

    @np.errstate(invalid="ignore", divide="ignore")
    def by_group(self, method: str | None = None) -> pd.DataFrame:
        """Return each group's number of test rows and its scores. A score that one group cannot have is NaN."""
        if self.groups is None:
            raise DfsError("This evaluation had no groups. Give groups, such as the speaker of each row.")
        predicted, n_classes = self.outcome(method).predictions, 0 if self.classes is None else len(self.classes)
        metrics = [name for name in dict.fromkeys([self.metric, *METRICS[self.task][:2]]) if name in BY_NAME]
        lines = {}
        for label, rows in pd.Series(self.rows).groupby(self.groups, sort=False).indices.items():
            sample = Sample(self.truth[rows], self.weights[rows], None, n_classes, self.positive)
            scores = {name: BY_NAME[name].formula(sample, predicted.take(rows))[0] for name in metrics}
            lines[label] = {"rows": len(rows), **scores}
        return pd.DataFrame.from_dict(lines, orient="index").rename_axis("group")

    def confusion(self, method: str | None = None) -> pd.DataFrame:
        """Return the counts of true classes, in rows, by predicted classes."""
        classes, predictions = np.sort(self._classes()), self.predictions(method)
        counts = pd.crosstab(predictions["true"].to_numpy(), predictions["predicted"].to_numpy())
        counts = counts.reindex(index=classes, columns=classes, fill_value=0)
        return counts.rename_axis(index="true", columns="predicted")

    def recall(self, method: str | None = None) -> pd.DataFrame:
        """Return each class's recall, with its interval."""
        classes = self._classes()
        rows = {classes[code]: _columns({"recall": each}) for code, each in self.outcome(method).recalls.items()}
        return pd.DataFrame.from_dict(rows, orient="index").sort_index().rename_axis("class")

    def _classes(self) -> np.ndarray:
        if self.classes is None:
            raise DfsError(f"The task is {self.task}, which has no classes. See predictions() for what was predicted.")
        return self.classes

    def to_dict(self) -> dict[str, Any]:
        """Return every figure as plain values, with None for one that is undefined."""
        summary, table, evidence, methods = _records(self.summary), self.table, self.evidence, {}
        if evidence is not None:
            evidence["stand_ins"] = evidence["stand_ins"].map(list)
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
            "differences": _records(self.differences.reset_index()),
            "groups": None if self.groups is None else _records(self.by_group().reset_index()),
            "evidence": None if evidence is None else _records(evidence),
            "notes": self.notes,
            "assumptions": self.assumptions,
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
