"""A few lines that say what a store holds."""

import numpy as np

from dfs.errors import readable_size, some_of
from dfs.store.reader import Store, is_present

_MOST_SHOWN = 10


def summary(store: Store) -> str:
    """Describe the shape, the targets, the missing values and whatever ingest left out or assumed."""
    n_rows, n_features = store.shape
    lines = [f"{n_rows:,} rows x {n_features:,} features ({store.X.dtype}, {readable_size(store.X.nbytes)})"]
    if not store.target_names:
        lines.append("No target")
    elif store.task is not None and len(store.target_names) > 1:
        lines.append(f"{len(store.target_names):,} targets, used jointly: {some_of(store.target_names)}")
    else:
        lines += [_describe_target(store, name) for name in store.target_names[:_MOST_SHOWN]]
    if store.target_names and not store.labelled.all():
        lines.append(f"Rows without a target: {np.count_nonzero(~store.labelled):,} (stored, and left out of a fit)")
    if store.groups is not None:
        lines.append(f"Groups: {len(np.unique(store.groups[is_present(store.groups)])):,}")
    lines.append(f"Missing values: {store.n_missing:,}" + " (each counts as its column's mean)" * bool(store.n_missing))
    return "\n".join(lines + store.notes)


def _describe_target(store: Store, name: str) -> str:
    values = store.column(name)
    values = values[is_present(values)]
    task = store.target_tasks[name]
    if not len(values):
        return f"Target {name!r}: no values"
    if task != "classification":
        return f"Target {name!r}: {task or 'classes or a score'}, from {values.min():g} to {values.max():g}"
    classes, counts = np.unique(values, return_counts=True)
    texts = [f"{each:g}" if isinstance(each, float) else str(each) for each in classes[:_MOST_SHOWN].tolist()]
    shown = ", ".join(f"{text} ({count:,})" for text, count in zip(texts, counts, strict=False))
    return f"Target {name!r}: classification, {len(classes):,} classes: {shown}" + ", ..." * (
        len(classes) > _MOST_SHOWN
    )
