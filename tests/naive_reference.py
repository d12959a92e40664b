"""CFS and mRMR written straight from their definitions, one pair and one subset at a time."""

from collections import Counter
from functools import cache
from math import log2, sqrt

import numpy as np


def entropy(*columns):
    n = len(columns[0])
    return -sum(count / n * log2(count / n) for count in Counter(zip(*columns, strict=True)).values())


def mutual_information(a, b):
    return entropy(a) + entropy(b) - entropy(a, b)


def symmetrical_uncertainty(a, b):
    return 2 * mutual_information(a, b) / (entropy(a) + entropy(b) or 1)


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def mdl_thresholds(x, y):
    """Return the least value of every bin but the first. Also return whether any choice of cut was a tie."""
    candidates = np.unique(x)[1:]
    if not len(candidates) or len(set(y)) == 1:
        return [], False
    costs = np.array([np.mean(x < t) * entropy(y[x < t]) + np.mean(x >= t) * entropy(y[x >= t]) for t in candidates])
    cut, tied = candidates[costs.argmin()], (costs < costs.min() + 1e-9).sum() > 1
    low, high = x < cut, x >= cut
    k, k_low, k_high = len(set(y)), len(set(y[low])), len(set(y[high]))
    delta = log2(3**k - 2) - (k * entropy(y) - k_low * entropy(y[low]) - k_high * entropy(y[high]))
    if entropy(y) - costs.min() <= max(1e-12, (log2(len(candidates)) + delta) / len(x)):
        return [], tied
    (below, tied_below), (above, tied_above) = mdl_thresholds(x[low], y[low]), mdl_thresholds(x[high], y[high])
    return [*below, cut, *above], tied or tied_below or tied_above


def cfs(relevance, association, weights):
    """Return the best-first subset, its merit, and the subset with the locally predictive columns."""
    columns, association = range(len(relevance)), cache(association)

    def merit(subset):
        pairs = sum(weights[i] * weights[j] * (1 if i == j else association(i, j)) for i in subset for j in subset)
        return sum(weights[i] * relevance[i] for i in subset) / sqrt(pairs)

    waiting, best, best_merit, stale = [(0, [])], [], 0, 0
    while waiting and stale < 5:
        _, subset = waiting.pop(0)
        stale += 1
        for child in ([*subset, j] for j in columns if j not in subset):
            waiting = sorted([*waiting, (merit(child), child)], key=lambda entry: -entry[0])[:5]
            if merit(child) - best_merit > 1e-5:
                best, best_merit, stale = child, merit(child), 0
    extended = list(best)
    for j in sorted(columns, key=lambda j: -relevance[j]):
        if j not in extended and all(association(i, j) <= relevance[j] for i in extended):
            extended.append(j)
    return best, best_merit, extended


def mrmr(relevance, redundancy, n_picks, quotient):
    picks, redundancy = [int(np.argmax(relevance))], cache(redundancy)

    def criterion(j):
        mean = np.mean([redundancy(i, j) for i in picks])
        return relevance[j] / mean if quotient else relevance[j] - mean

    while len(picks) < n_picks:
        picks.append(max((j for j in range(len(relevance)) if j not in picks), key=criterion))
    return picks
