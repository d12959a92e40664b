"""What the user asked for, as far as the readers need to know."""

import os
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from dfs.ingestion.names import identifiers, matching
from dfs.store.contents import GROUPS
from dfs.store.locations import StorageOptions


@dataclass(frozen=True)
class Request:
    """Columns are given as names or patterns. ``scratch`` and ``open_files`` last until the store is written."""

    scratch: str
    open_files: ExitStack = field(default_factory=ExitStack)
    targets: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    transpose: bool = False
    is_labels: bool = False
    header: bool | None = None
    key: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    storage_options: StorageOptions = None

    def scratch_file(self) -> str:
        return os.path.join(self.scratch, uuid.uuid4().hex)

    def naming_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that name rows or groups. They are read as text, so that 007 stays 007."""
        implied = {*identifiers(names), *([0] if self.is_labels and len(names) > 1 else [])} - set(
            matching(self.targets, names)
        )
        if GROUPS in names and not self.groups and not matching(self.targets, [GROUPS]):
            implied.add(list(names).index(GROUPS))
        return implied | set(matching(self.ids + self.groups, names))

    def dropped_columns(self, names: Sequence[str]) -> set[int]:
        """Return the columns that need not be read at all."""
        return set(matching(self.drop, names)) - set(matching(self.targets + self.groups + self.ids, names))
