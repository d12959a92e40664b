"""The state of elimination rounds."""

import numpy as np

from dfs.kernels.ordering import best_first

_CARRY = 2.0  # the earlier rounds' weight beside the latest


class Elimination:
    """Columns that leave round by round. A column ranks by the round that it left in, then by its score there."""

    def __init__(self, carried: np.ndarray) -> None:
        self.alive = np.arange(len(carried))  # in index order, so that a near tie cannot reshuffle later rounds
        self.carried = carried  # the survivors' scores so far
        self.dropped: list[np.ndarray] = []  # best first

    def cut(self, saliency: np.ndarray, keep: int) -> np.ndarray:
        """Keep the best survivors by this round's and the earlier rounds' saliency. Return their former places."""
        now, before = (part / max(np.abs(part).mean(), 1e-300) for part in (saliency, self.carried))
        scores = now + _CARRY * before
        order = best_first(scores)
        kept = np.sort(order[:keep])
        self.dropped.insert(0, self.alive[order[keep:]])
        self.alive, self.carried = self.alive[kept], scores[kept]
        return kept
