"""The report's plots, as matplotlib functions. Each draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter, StrMethodFormatter

from dfs.errors import DfsError
from dfs.evaluation.outcome import ALL_FEATURES, COVARIATES_ALONE, INCLUDED_ALONE, UNRANKED
from dfs.evaluation.results import Evaluation
from dfs.evaluation.wording import PERCENTAGES, heading
from dfs.numerics.cox import RiskSets
from dfs.opensmile import split_name
from dfs.scoring.metrics import LOSSES, detections

_COLOURS = ("#1f63b5", "#d9730d", "#0f8f6f", "#b5489b", "#7a5cc7", "#8a6d1d")
_RISKS = ("#1f63b5", "#66707e", "#d9730d")
_INK, _GREY, _RULE = "#1c2430", "#66707e", "#e3e7ec"
_SHADES = LinearSegmentedColormap.from_list("dfs", ["#f5f8fc", "#8db6e6", "#123f78"])
_BASELINE_STYLES: dict[str, Any] = {ALL_FEATURES: "--", COVARIATES_ALONE: "-.", INCLUDED_ALONE: (0, (6, 2, 1, 2, 1, 2))}
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text may hold dollar signs
_LONGEST_LABEL = 44
_LABEL_WIDTH = 0.045  # as a share of the axis
_LEAST_Q = 1e-300
_MOST_CLASSES, _MOST_ANNOTATED, _MOST_POINTS = 40, 14, 2000
MOST_DESCRIPTORS, _MOST_FUNCTIONALS = 25, 36


def colours(result: Evaluation) -> dict[str, str]:
    """Return each method's colour."""
    return {name: _GREY if name in UNRANKED else c for name, c in zip(result.outcomes, cycle(_COLOURS))}


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_RULE)
    ax.tick_params(length=0, labelcolor=_INK)
    ax.set_axisbelow(True)
    return ax


def _short(labels: Iterable[Any], most: int = _LONGEST_LABEL) -> list[str]:
    texts = ("".join(c if c.isprintable() else " " for c in str(each)) for each in labels)
    return [text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}" for text in texts]


def plot_curves(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot each method's score against the number of features, with the first method's 95% interval."""
    ax, metric, table = _axes(ax, (8, 4)), result.metric, result.table
    legend: list[tuple[Any, str]] = []
    for name, colour in colours(result).items():
        curve, is_first = table[table["method"] == name], name == result.method
        if name in UNRANKED:
            line = ax.axhline(curve[metric].iloc[0], color=colour, linestyle=_BASELINE_STYLES[name], linewidth=1.2)
            legend.append((line, f"all {result.counts['features']:,} features" if name == ALL_FEATURES else name))
            continue
        style: dict[str, Any] = {"lw": 2.4, "ms": 5, "zorder": 3} if is_first else {"lw": 1.5, "ms": 3.5}
        legend.append((ax.plot("size", metric, "o-", data=curve, color=colour, **style)[0], name))
        if is_first:
            ax.fill_between("size", f"{metric}_low", f"{metric}_high", data=curve, color=colour, alpha=0.12, lw=0)
        if is_first and "tuning" in curve:
            legend.append((ax.plot("size", "tuning", ":", data=curve, color=colour)[0], f"{name}, on tuning rows"))
    if not result.beats_chance:
        legend.append((ax.axhline(result.chance, color=_INK, linestyle=":", linewidth=1), "constant guess"))
    ax.axvline(result.size, color=_COLOURS[0], linewidth=1, alpha=0.6)
    top = ax.get_xaxis_transform()
    ax.text(result.size, 1.01, f"keep {result.size:,}", transform=top, ha="center", va="bottom", color=_COLOURS[0])

    sizes = sorted(set(table["size"][~table["method"].isin(UNRANKED)]))
    if not sizes[0]:  # the covariates alone
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(-0.3, 1.3 * max(1, sizes[-1]))
    elif sizes[-1] > 25 * sizes[0] or len(sizes) < 5:
        ax.set_xscale("log")
    if len(sizes) <= 12:
        room = (sizes[-1] / max(1, sizes[0])) ** _LABEL_WIDTH  # the ratio of two sizes whose labels just touch
        ax.set_xticks([s for s, after in zip(sizes, [*sizes[1:], np.inf], strict=True) if after > room * s])
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_locator(NullLocator())
    if metric in PERCENTAGES:
        ax.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlabel="Number of features",
        ylabel=f"{heading(metric)} on unseen rows" + ", lower is better" * (metric in LOSSES),
    )
    ax.yaxis.label.set(**_LITERAL)
    ax.grid(axis="y", color=_RULE)
    return _with_legend(ax, legend)


def _with_legend(ax: Axes, entries: list[tuple[Any, str]], **place: Any) -> Axes:
    handles, labels = zip(*entries, strict=True)
    legend = ax.legend(handles, _short(labels), facecolor="white", edgecolor="none", framealpha=0.85, **place)
    for text in legend.get_texts():
        text.set(**_LITERAL)
    return ax


def plot_features(result: Evaluation, method: str | None = None, ax: Axes | None = None, *, top: int = 20) -> Axes:
    """Plot, for the ``top`` recommended features, the share of folds that select each."""
    best = result.features(method).head(top)
    ax = _axes(ax, (8, 1 + 0.25 * len(best)))
    ax.barh(best["rank"], best["frequency"], color=_COLOURS[0], height=0.6)
    ax.set_yticks(best["rank"], _short(best["feature"]), **_LITERAL)
    ax.set(xlim=(0, 1), ylim=(len(best) + 0.6, 0.4), xlabel="Folds that select the feature")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_evidence(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot the q-value of each leading feature against its rank: alone and, with ``fdr``, given the others."""
    if result.evidence is None:
        raise DfsError(f"{result.method!r} gives no summary of its features. Name a selector of dfs first in methods.")
    ax, ranks = _axes(ax, (8, 3.5)), result.evidence["rank"]
    legend: list[tuple[Any, str]] = []
    for column, name, colour in (
        ("q_value", "alone", _COLOURS[0]),
        ("q_given_others", "given the others", _COLOURS[1]),
    ):
        if result.evidence[column].notna().any():
            heights = -np.log10(result.evidence[column].clip(lower=_LEAST_Q))
            legend.append((ax.plot(ranks, heights, "o", color=colour, markersize=4.5, mew=0, clip_on=False)[0], name))
    legend.append((ax.axhline(-np.log10(0.05), color=_INK, linestyle=":", linewidth=1), "q = 0.05"))
    if 0 < (n_kept := len(result.features())) < len(ranks):
        legend.append((ax.axvspan(0.5, n_kept + 0.5, color=_COLOURS[0], alpha=0.08, lw=0), "recommended"))
    ax.set_yscale("symlog", linthresh=2, linscale=0.6)
    top = 1.3 * max(2, *(np.nanmax(line.get_ydata()) for line in ax.lines))
    ticks = [power for power in (0, 1, 2, 5, 10, 20, 50, 100, 300) if power < top]
    ax.set_yticks(ticks, [f"{10.0**-power:g}".replace("e-0", "e-") for power in ticks])
    ax.yaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Rank", ylabel="q-value, stronger upwards", xlim=(0.5, len(ranks) + 0.5), ylim=(0, top))
    ax.grid(axis="y", color=_RULE)
    return _with_legend(ax, legend, loc="lower right", bbox_to_anchor=(1, 1), ncols=4)  # clear of the dots


def plot_predictions(result: Evaluation, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, predicted against true values of the (first) target, or survival by predicted risk."""
    ax = _axes(ax, (5.5, 5))
    ax.set(xlabel="Predicted", ylabel="True")
    if result.classes is not None:
        return _confusion(result.confusion(method), ax)
    if result.task == "survival":
        return _survival_by_risk(result, method, ax)
    shown = np.random.default_rng(0).permutation(len(result.truth))[:_MOST_POINTS]
    true, predicted = result.truth[shown, 0], result.outcome(method).predictions.values[shown, 0]
    ax.scatter(true, predicted, s=16, color=_COLOURS[0], alpha=0.7 if len(true) < 300 else 0.35, linewidths=0)
    ax.plot(*[[true.min(), true.max()]] * 2, color=_GREY, linestyle="--", linewidth=1)
    ax.set(xlabel="True", ylabel="Predicted")
    ax.grid(color=_RULE)
    return ax


def _survival_by_risk(result: Evaluation, method: str | None, ax: Axes) -> Axes:
    """Plot the Kaplan-Meier curve of each third of the rows, by their place among the risks of their own fold."""
    by_fold = pd.Series(result.outcome(method).predictions.values[:, 0]).groupby(result.folds)
    places = (by_fold.rank() - 0.5) / by_fold.transform("size")  # each fold's risks have a scale of their own
    by_risk, legend = np.argsort(places.to_numpy(), kind="stable"), []
    for name, rows, colour in zip(("lowest", "middle", "highest"), np.array_split(by_risk, 3), _RISKS, strict=True):
        time, weights = result.truth[rows, 0], result.weights[rows]
        sets = RiskSets.of(time, result.truth[rows, 1], weights)
        times, steps = np.unique(time, return_inverse=True)
        surviving = np.cumprod(1 - np.bincount(steps, sets.events / sets.still_at_risk(weights)))
        [line] = ax.step(np.append(0, times), np.append(1, surviving), where="post", color=colour, lw=1.8)
        legend.append((line, f"{name} third of risk"))
    ax.set(xlabel="Time", ylabel="Still without the event", xlim=(0, None), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=_RULE)
    return _with_legend(ax, legend)


def plot_roc(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot, for two classes, each method's true against its false positive rate."""
    ax, legend = _axes(ax, (5, 5)), []
    for name, style, found, false in _thresholds(result):
        legend.append((ax.plot(false / false[-1], found / found[-1], **style)[0], name))
    ax.plot([0, 1], [0, 1], color=_INK, linestyle=":", linewidth=1)
    return _with_legend(_unit_square(ax, "False positive rate", "True positive rate"), legend)


def plot_precision_recall(result: Evaluation, ax: Axes | None = None) -> Axes:
    """Plot, for two classes, each method's precision against its recall of the positive class."""
    ax, legend = _axes(ax, (5, 5)), []
    for name, style, found, false in _thresholds(result):
        precision = found[1:] / (found + false)[1:]
        legend.append((ax.step(found / found[-1], np.append(precision[0], precision), where="pre", **style)[0], name))
    ax.axhline(np.average(result.truth == result.positive, weights=result.weights), color=_INK, linestyle=":", lw=1)
    return _with_legend(_unit_square(ax, "Recall", "Precision"), legend)


def has_two_classes(result: Evaluation) -> bool:
    """Return whether the target has two classes, and the test rows have both."""
    return result.classes is not None and len(result.classes) == len(np.unique(result.truth)) == 2


def _thresholds(result: Evaluation) -> Iterator[tuple[str, dict[str, Any], np.ndarray, np.ndarray]]:
    """Yield each method's name and line style, and its true and false positives at every threshold."""
    if not has_two_classes(result):
        raise DfsError("This plot is for two classes. See plot_predictions for other targets.")
    for name, colour in colours(result).items():
        scores, is_first = result.outcomes[name].predictions.scores[:, result.positive], name == result.method
        found, false = detections(scores, result.truth == result.positive, result.weights[:, None])
        style = {"color": colour, "lw": 2.2 if is_first else 1.2, "ls": _BASELINE_STYLES.get(name, "-")}
        yield name, style | {"zorder": 2 + is_first}, found[:, 0], false[:, 0]


def _unit_square(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.01, 1.01), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=_RULE)
    return ax


def _confusion(counts: pd.DataFrame, ax: Axes) -> Axes:
    totals = counts.sum(axis=1)
    shown = counts.index.isin(totals.nlargest(_MOST_CLASSES).index)
    shares = counts.div(totals.clip(lower=1), axis=0).loc[shown, shown]
    _heat_map(shares, ax, vmax=1, longest=20)
    if len(shares) <= _MOST_ANNOTATED:
        for (i, j), count in np.ndenumerate(counts.to_numpy()):
            colour = "white" if shares.iat[i, j] > 0.6 else _INK
            ax.text(j + 0.5, i + 0.5, f"{count:,}" if count else "", ha="center", va="center", color=colour)
    if not shown.all():
        ax.set_title(f"The {shown.sum()} largest of {len(shown):,} classes")
    return ax


def _heat_map(cells: pd.DataFrame, ax: Axes, vmax: float, longest: int = _LONGEST_LABEL) -> Any:
    mesh = ax.pcolormesh(cells.to_numpy(float), cmap=_SHADES, vmin=0, vmax=vmax, edgecolors="white", linewidth=1)
    style: dict[str, Any] = _LITERAL | ({"fontsize": 8} if max(cells.shape) > _MOST_ANNOTATED else {})
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    columns = _short(cells.columns, longest)
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, **style, **slanted if max(map(len, columns)) > 3 else {})
    ax.set_yticks(np.arange(len(cells)) + 0.5, _short(cells.index, longest), **style)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return mesh


def descriptor_map(result: Evaluation, method: str | None = None) -> pd.DataFrame:
    """Return descriptors by functionals, the most used first: the share of rankings that select each feature.

    It is empty unless the features have openSMILE's names.
    """
    outcome = result.outcome(method)
    selections = [result.features(method)["column"], *outcome.selections]
    parts = [part for each in selections for column in each if (part := split_name(result.names[column]))]
    if not parts:
        return pd.DataFrame()
    rows = np.array([part.descriptor + " Δ" * part.deltas for part in parts])
    cells = pd.crosstab(rows, np.array([part.functional for part in parts])) / len(selections)
    order = (cells.sum(axis=axis).sort_values(ascending=False, kind="stable").index for axis in (1, 0))
    return cells.loc[*order].rename_axis(index="descriptor", columns="functional")


def plot_descriptors(result: Evaluation, method: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the most used corner of `descriptor_map`."""
    cells = descriptor_map(result, method).iloc[:MOST_DESCRIPTORS, :_MOST_FUNCTIONALS]
    if cells.empty:
        raise DfsError("The selected features have no openSMILE names, such as 'mfcc_sma[1]_amean', to map.")
    ax = _axes(ax, (10, 2 + 0.2 * len(cells)))
    bar = ax.figure.colorbar(_heat_map(cells, ax, vmax=1), ax=ax, format=PercentFormatter(1), aspect=30, pad=0.02)
    bar.set_label("Rankings that select the feature")
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(length=0)
    return ax
