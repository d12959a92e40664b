"""Count how often evaluation's 95% interval covers chance, on features that are pure noise.

    python -m benchmarks.intervals [--draws 400] [--only PROTOCOL] [--pooling]

Each draw is a new table of 120 rows and 40 features, ranked by the F test at five sizes. The target is at least 93%.
"Claims a signal" is the share of draws whose score is called clearly better than a constant guess.
"""

import click
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import dfs
from benchmarks.harness import header, row
from dfs.evaluation.wording import label

N_ROWS, N_FEATURES, SIZES = 120, 40, [1, 2, 5, 10, 20]
ROWS = np.arange(N_ROWS)
TEST, DEV = np.repeat(["train", "test"], [70, 50]), np.repeat(["train", "dev", "test"], [50, 30, 40])

# Each protocol's kind of noise, and its options.
PROTOCOLS = {
    "nested": ("classes", {}),
    "nested, 12 speakers": ("speakers", {"groups": ROWS // 10}),
    "nested, 30 patients of one class each": ("patients", {"groups": ROWS // 4}),
    "nested, pooled recordings": ("patients", {"recordings": ROWS // 4}),
    "nested, in time order": ("classes", {"order": ROWS}),
    "test": ("classes", {"split": TEST}),
    "dev and test": ("classes", {"split": DEV}),
    "dev and test, refit": ("classes", {"split": DEV, "refit": True}),
    "nested, a quantity": ("quantity", {}),
    "nested, survival": ("survival", {}),
    "test, a quantity": ("quantity", {"split": TEST}),
}


def noise(kind, rng):
    X = rng.standard_normal((N_ROWS, N_FEATURES))
    if kind in ("speakers", "patients"):  # each has a fingerprint
        groups = ROWS // (10 if kind == "speakers" else 4)
        X += rng.standard_normal((groups.max() + 1, N_FEATURES))[groups]
    if kind == "patients":
        return X, rng.permutation(groups.max() + 1)[groups] % 2
    if kind == "survival":
        event, time = rng.random(N_ROWS) < 0.7, rng.exponential(size=N_ROWS)
        return X, np.rec.fromarrays([event, time], names="event,time")
    return X, rng.standard_normal(N_ROWS) if kind == "quantity" else rng.permutation(N_ROWS) % 2


def evaluated(name, draw):
    kind, options = PROTOCOLS[name]
    X, y = noise(kind, np.random.default_rng([list(PROTOCOLS).index(name), draw]))
    return dfs.evaluate(X, y, methods="f-test", sizes=SIZES, baselines=False, random_state=draw, n_jobs=1, **options)


def areas(predictions):
    return [area(predictions["true"], predictions["score_1"]) for area in (roc_auc_score, average_precision_score)]


def compare_pooling(draws):
    tables = [evaluated("nested", draw).predictions() for draw in range(draws)]
    header("Chance is 0.5", "AUC", "Average precision")
    for name, parts in ("Pooled", tables), ("Mean over folds", [fold for t in tables for _, fold in t.groupby("fold")]):
        row(name, *(f"{mean:.3f}" for mean in np.mean([areas(part) for part in parts], axis=0)))


@click.command(help=__doc__)
@click.option("--draws", default=400, show_default=True)
@click.option("--only", type=click.Choice(list(PROTOCOLS)), multiple=True)
@click.option("--pooling", is_flag=True, help="Compare pooled AUC and average precision with their means over folds.")
def main(draws, only, pooling):
    if pooling:
        compare_pooling(draws)
        return
    header("Protocol", "Metric", "Covers chance", "Claims a signal", "AUC covers chance")
    for name in only or PROTOCOLS:
        covers, claims, covers_auc = [], [], []
        for draw in range(draws):
            result = evaluated(name, draw)
            covers.append(result.score.low <= result.chance <= result.score.high)
            claims.append(result.beats_chance)
            if auc := result.outcome().scores.get("auc"):
                covers_auc.append(auc.low <= 0.5 <= auc.high)
        shares = (f"{np.mean(each):.1%}" if each else "" for each in (covers, claims, covers_auc))
        row(name, label(result.metric), *shares)


if __name__ == "__main__":
    main()
