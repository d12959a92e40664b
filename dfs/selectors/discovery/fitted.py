"""What a fitted selector keeps so that it can give a summary later, and the summary as a frame."""

from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dfs.engine.table import Table
from dfs.errors import DfsError
from dfs.selectors.discovery.summary import Details
from dfs.selectors.job import Wishes

if TYPE_CHECKING:
    import pandas as pd

N_LEADING = 100
_MOST_LEADING = 1000  # the client holds their columns whole


def check_leading(n_leading: int) -> int:
    if isinstance(n_leading, bool) or not isinstance(n_leading, Integral) or not 1 <= n_leading <= _MOST_LEADING:
        raise DfsError(f"n_leading is {n_leading!r}; it must be a whole number from 1 to {_MOST_LEADING:,}.")
    return n_leading


class Imprint(NamedTuple):
    """What a fit was asked, and the statistics that it found: a change to any value of the table changes those."""

    wishes: Wishes
    seed: int
    statistics: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, wishes: Wishes, seed: int, table: Table) -> "Imprint":
        return cls(wishes, seed, (table.mean, table.spread, table.signature))

    def require_same(self, later: "Imprint") -> None:
        if not all(map(np.array_equal, self.statistics, later.statistics)):
            raise DfsError("X has changed since the fit, so a summary would not belong to the ranking. Fit again.")


def summary_frame(
    details: Details, by_column: dict[str, np.ndarray], q_given_others: np.ndarray | None, copy_of: np.ndarray
) -> "pd.DataFrame":
    """Return the summary, best first. ``by_column`` has its first columns, among them "rank" and "feature"."""
    import pandas as pd

    names, stand_ins = by_column["feature"], np.empty(len(copy_of), object)
    stand_ins.fill(())
    for column in np.flatnonzero(copy_of >= 0).tolist():
        stand_ins[column] = (names[copy_of[column]],)
    for column, others in details.stand_ins.items():
        stand_ins[column] = tuple(names[others])
    further = {
        "adds": details.adds,
        "direction": details.direction,
        "p_value": details.p_value,
        "q_value": details.q_value,
        "q_given_others": np.full(len(names), np.nan) if q_given_others is None else q_given_others,
        "stand_ins": stand_ins,
    }
    order = np.argsort(by_column["rank"])
    return pd.DataFrame({title: values[order] for title, values in (by_column | further).items()})
