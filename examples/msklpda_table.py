"""Print Table 2 of the MS-KLPDA paper (Xu et al. 2016) for any corpus that fits in memory.

    python examples/msklpda_table.py corpus.npz
    python examples/msklpda_table.py features.arff --target emotion --groups speaker

Groups, such as speakers, are held out whole. UA is the mean of the classes' recalls and WA the accuracy, both over
the pooled predictions of all folds. Nothing is tuned on the held-out rows.
"""

import click
import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score, recall_score
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from dfs import LFDA, MSKLPDA, DfsError
from dfs.cli.inputs import input_options, open_input
from dfs.ingestion.opening import features_only

PLAIN = {"clip": None, "weight_features": False}
ABLATIONS = {
    "Equal kernel weights": {"max_iter": 1},
    "Freely learnt weights": {"weight_ridge": 0, "max_iter": 200},
    "No clipping": {"clip": None},
    "No feature weights": {"weight_features": False},
    "Neither": PLAIN,
    "Neither, and the paper's widths": {**PLAIN, "widths": "paper"},
}


def methods(ablations):
    """Return each projection, with the names of the table's rows that it serves and their decision rules."""
    knn, ridge = KNeighborsClassifier(), RidgeClassifier()

    def standardized(*steps):
        return make_pipeline(SimpleImputer(), StandardScaler(), *steps)

    def both_rules(name):
        return {f"{name} (with kNN)": knn, f"{name} (with RR)": ridge}

    return [
        (standardized(PCA(0.95)), {"PCA (with kNN)": knn}),
        (standardized(LinearDiscriminantAnalysis()), {"LDA (with kNN)": knn}),
        (LFDA(), {"LFDA (with kNN)": knn}),
        (standardized(), {"kNN": knn, "RR": ridge, "SVM": SVC(kernel="linear")}),
        (MSKLPDA(delta=0), both_rules("MS-KFDA")),
        (MSKLPDA(), both_rules("MS-KLPDA")),
        *((MSKLPDA(**options), {f"{name} (with kNN)": knn}) for name, options in ABLATIONS.items() if ablations),
    ]


def table(X, y, splits, ablations):
    """Yield the lines of a Markdown table."""
    yield "| Method | UA | WA |\n|---|--:|--:|"
    for projection, rules in methods(ablations):
        predicted = {name: np.empty_like(y) for name in rules}
        for train, test in splits:
            projected = clone(projection).fit(X[train], y[train]).transform(X)
            for name, rule in rules.items():
                predicted[name][test] = clone(rule).fit(projected[train], y[train]).predict(projected[test])
        for name, labels in predicted.items():
            unweighted, weighted = recall_score(y, labels, average="macro"), accuracy_score(y, labels)
            yield f"| {name} | {100 * unweighted:.1f} | {100 * weighted:.1f} |"


@click.command(help=__doc__)
@click.argument("corpus", nargs=-1, required=True)
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True)
@click.option("--ablations", is_flag=True, help="Add MS-KLPDA with each of its defaults turned off.")
@input_options
def main(corpus, folds, ablations, options):
    try:
        corpus = features_only(open_input(corpus, options))
        if corpus.task != "classification":
            raise DfsError("The corpus needs a target of classes. Choose one with --target, or set --task.")
        if corpus.schema.levels:
            raise DfsError("The corpus has columns of categories. Leave them out with --drop.")
        rows = np.flatnonzero(corpus.complete("y"))
        X, y = corpus.X.piece(rows, range(corpus.X.shape[1])).load().astype(np.float64), corpus.values_of("y")[rows]
        groups = None if corpus.groups is None else corpus.groups[rows]
        if groups is None:
            click.echo("The corpus has no groups, so one speaker may be on both sides of a split.", err=True)
        splitter = StratifiedKFold(folds, shuffle=True, random_state=0) if groups is None else GroupKFold(folds)
        for line in table(X, y, list(splitter.split(X, y, groups)), ablations):
            click.echo(line)
    except ValueError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
