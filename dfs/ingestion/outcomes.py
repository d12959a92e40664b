"""Targets: their values and their task."""

from collections.abc import Sequence

from dfs.storage.store import Store


def retargeted(store: Store, patterns: Sequence[str], task: str | None) -> Store:
    return store
