"""The HTML report: one page without scripts or links, so that it works offline and can be mailed."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from dfs.evaluation import plots, wording
from dfs.evaluation.results import Evaluation
from dfs.evaluation.settings import as_arguments
from dfs.scoring.metrics import merit

_TOP_FEATURES = 15
_MOST_GROUPS = 200
_STYLE = {
    "svg.fonttype": "none",  # text stays text: searchable, and in any script that the browser has fonts for
    "svg.hashsalt": "dfs",  # the same results give the same file
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.labelcolor": "#66707e",
    "axes.labelpad": 7,
}


def _svg(plot: Callable[..., Any], result: Evaluation, width: float, height: float) -> Markup:
    text = io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        plot(result, ax=figure.subplots())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup("<svg" + text.getvalue().partition("<svg")[2])  # matplotlib has escaped the text in it


def _worst_first(groups: pd.DataFrame) -> list[tuple[Any, dict[str, float]]]:
    groups = groups.dropna(axis=1, how="all")
    if len(groups.columns) > 1:
        groups = groups.iloc[np.argsort(merit(groups.columns[1], groups.iloc[:, 1].to_numpy()), kind="stable")]
    return [(name, line.to_dict()) for name, line in groups.head(_MOST_GROUPS).iterrows()]


def render(result: Evaluation) -> str:
    """Return the page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    n_descriptors = min(len(plots.descriptor_map(result)), plots.MOST_DESCRIPTORS)
    groups = None if result.groups is None else result.by_group()
    has_roc = plots.has_two_classes(result)
    side = 5.2 if result.classes is None else min(7.5, 2.6 + 0.25 * len(result.classes))  # inches
    return environment.get_template("report.html.jinja").render(
        result=result,
        outcome=result.outcome(),
        words=wording,
        colours=plots.colours(result),
        features=list(result.features().itertuples()),
        top=_TOP_FEATURES,
        recalls=[] if result.classes is None else list(result.recall().itertuples()),
        curves=_svg(plots.plot_curves, result, 9.2, 3.9),
        predictions=_svg(plots.plot_predictions, result, side + 0.4, side - 0.3),
        predictions_width=round(96 * (side + 0.4)),
        roc=has_roc and _svg(plots.plot_roc, result, 4.5, 4),
        precision_recall=has_roc and _svg(plots.plot_precision_recall, result, 4.5, 4),
        evidence=[] if result.evidence is None else list(result.evidence.itertuples()),
        evidence_plot=result.evidence is not None and _svg(plots.plot_evidence, result, 9.2, 3),
        groups=None if groups is None else _worst_first(groups),
        n_groups=0 if groups is None else len(groups),
        setting=as_arguments(result.outcome().setting),
        descriptors=n_descriptors and _svg(plots.plot_descriptors, result, 9.2, 1.7 + 0.19 * n_descriptors),
    )
