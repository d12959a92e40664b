"""What every reader produces: named columns that have not been given their roles yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dfs.errors import some_of
from dfs.ingestion.columns import Column, Levels
from dfs.ingestion.matrices import look_up
from dfs.ingestion.names import INDEX_NAMES, ROW_NAMES, fold
from dfs.store.contents import Matrix

DROPPED = "dropped"
FREE_TEXT = "free text"
DATES = "dates or times"
IDENTIFIERS = "row identifiers"
UNNAMED_AND_EMPTY = "unnamed and empty"
_ALWAYS_CATEGORIES = 20


@dataclass
class RawTable:
    """Columns are known by their position in ``names`` and ``values``."""

    source: str
    names: list[str]
    values: Matrix
    levels: dict[int, Levels] = field(default_factory=dict)  # The columns that hold codes of text.
    integers: set[int] = field(default_factory=set)
    left_out: dict[int, str] = field(default_factory=dict)  # Why each of these columns is no feature.
    vectors: dict[str, Column] = field(default_factory=dict)  # Kept beside the matrix; never features.
    sample_ids: np.ndarray | None = None
    former_names: list[str] = field(default_factory=list)  # The columns before transposing.
    default_targets: list[str] = field(default_factory=list)
    default_groups: str | None = None
    default_task: str | None = None
    from_text: bool = False  # Labels may be spelled unevenly.
    untyped: bool = False  # The source does not say whether whole numbers are quantities.
    may_hold_bookkeeping: bool = False  # Unlike an array, the source does not say that all its numbers are features.
    absent_is_zero: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def all_names(self) -> list[str]:
        """The names of the matrix's columns, then those of the vectors."""
        return self.names + list(self.vectors)

    def spellings(self, column: int) -> list[str]:
        """Return the label for each code of a text column, noting those that were unified."""
        written = list(self.levels[column].codes)
        usual = self.levels[column].usual_spellings() if self.from_text else written
        if changes := [f"{old} as {new}" for old, new in zip(written, usual, strict=True) if old != new]:
            self.notes.append(f"In {self.names[column]!r}, read {some_of(changes)} (--categorical keeps them apart)")
        return usual

    def columns(self, positions: Sequence[int], *, verbatim: bool = False) -> list[Column]:
        """Read whole columns, given by their positions in ``all_names``, in one pass."""
        found = dict(enumerate(self.vectors.values(), start=len(self.names)))
        if inside := [position for position in positions if position < len(self.names)]:
            for position, values in zip(inside, self.values.gather(inside).T, strict=True):
                if levels := self.levels.get(position):
                    texts = list(levels.codes) if verbatim else self.spellings(position)
                    found[position] = Column(look_up(np.array([*texts, ""], dtype=object), values), levels.declared)
                else:
                    found[position] = Column(values.copy(), untyped=self.untyped, integer=position in self.integers)
        return [found[position] for position in positions]

    def is_varied(self, column: int) -> bool:
        """Tell whether a text column repeats itself too little to hold categories."""
        levels = self.levels[column]
        distinct, present = len(set(levels.usual_spellings() if self.from_text else levels.codes)), sum(levels.counts)
        return not levels.declared and (distinct == present > 0 or distinct > max(_ALWAYS_CATEGORIES, present / 2))

    def naming_column(self) -> int | None:
        """Return the text column that most likely names the rows."""
        identifiers = [column for column in self.levels if self.left_out.get(column) == IDENTIFIERS]
        by_name = {fold(self.names[column]): column for column in identifiers}
        likely = [by_name[name] for name in ROW_NAMES if name in by_name]
        first = min(self.levels.keys() - set(identifiers), default=None)
        if first is not None and self.names[first] not in self.default_targets and self.is_varied(first):
            # Text that differs from row to row names them better than the row numbers of pandas or R.
            is_index = bool(likely) and fold(self.names[likely[0]]) in INDEX_NAMES
            is_numbering = is_index and all(name.isdigit() for name in self.levels[likely[0]].codes)
            likely.insert(0 if is_numbering else len(likely), first)
        return likely[0] if likely else None
