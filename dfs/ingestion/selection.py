"""The part of a store that a ranking selects."""

from dfs.errors import DfsError, some_of
from dfs.ingestion.matrices import ArrayMatrix, Remapped
from dfs.store.contents import Contents
from dfs.store.reader import Store


def selected(store: Store, ranking: list[str], k: int | None) -> Contents:
    """Return the best ``k`` features, best first, or all that are ranked, with everything known about the rows.

    Features are found by name, so a ranking made on training data also fits test data in another column order.
    """
    columns = {name: column for column, name in enumerate(store.feature_names.tolist())}
    if absent := [name for name in ranking if name not in columns]:
        raise DfsError(
            f"The ranking belongs to other data: the input has no feature {some_of(absent)}. Rank this input, or read "
            "it with the options that the ranking was made with."
        )
    if not ranking or (k or 0) > len(ranking):
        raise DfsError(
            f"The ranking lists only {len(ranking):,} features. Select fewer, or rank again with a larger -k."
        )
    names = ranking[:k]
    return Contents(
        Remapped(ArrayMatrix(store.X, str(store.location)), [columns[name] for name in names]),
        names,
        {name: store.column(name) for name in store.target_names},
        store.target_tasks,
        store.task,
        store.sample_ids,
        store.groups,
        store.groups_name,
    )
