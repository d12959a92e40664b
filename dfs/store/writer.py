"""Writing a dfs store. docs/store-format.md describes the format."""

import json
import uuid
from collections.abc import Iterator

import numpy as np

from dfs.data.compressed import CompressedSource
from dfs.data.dataset import Schema
from dfs.data.source import Source
from dfs.errors import DfsError
from dfs.store.contents import Contents
from dfs.store.description import FORMAT_VERSION, Description
from dfs.store.encoding import NewStore
from dfs.store.features import write_features
from dfs.store.locations import Location
from dfs.store.outputs import check_harmless
from dfs.store.publish import publish
from dfs.store.reader import Store, open_store
from dfs.store.source import ZarrSource


def write_store(contents: Contents, location: Location) -> Store:
    """Write ``contents`` in bounded memory. The store appears, or replaces an older one, only once complete."""
    check_harmless(location, list(_paths(contents.X)))
    identity = str(uuid.uuid4())
    publish(location, lambda building: _write(contents, NewStore(building, identity)).metadata())
    store = open_store(location.path, location.options)
    if store.identity != identity:
        raise DfsError(f"Another ingest has just replaced {location}. Ingest again, or name another output.")
    return store


def _paths(source: Source) -> Iterator[str]:
    """Yield where a source's arrays lie, since a user may have given them as objects and not by their paths."""
    if isinstance(source, ZarrSource | CompressedSource):
        yield str(source)
    for part in source.parts:
        yield from _paths(part)


def _write(contents: Contents, store: NewStore) -> Description:
    names, targets = contents.feature_names, contents.targets
    others = [name for name in contents.columns if name not in targets]
    arrays = {name: f"column_{position}" for position, name in enumerate(others)}
    if contents.groups is not None and contents.groups_name in arrays:
        arrays[contents.groups_name] = "groups"
    per_row = {arrays[name]: contents.columns[name] for name in others} | _target_arrays(list(targets.values()))
    for name, values in (per_row | {"sample_ids": contents.sample_ids, "groups": contents.groups}).items():
        if values is not None:
            store.write_array(name, values, ("sample", "target")[: values.ndim])
    store.write_array("feature_names", names, ("feature",))
    if entries := _schema_entries(contents.schema):
        store.write_array("schema", np.array(entries, object), ("schema_entry",))
    features = write_features(store, contents.X, names)
    return Description(
        format_version=FORMAT_VERSION,
        identity=store.identity,
        arrays=store.shapes,
        task=contents.task,
        targets=[{"name": name, "task": contents.target_tasks.get(name)} for name in targets],
        groups_name=contents.groups_name,
        n_missing=features.n_missing,
        notes=contents.notes,
        layout=features.layout,
        columns=arrays,
        roles=contents.roles,
        digests=store.digests,
        matrix=contents.matrix,
    )


def _target_arrays(targets: list[np.ndarray]) -> dict[str, np.ndarray]:
    if len(targets) == 1:
        return {"y": targets[0]}
    if targets and all(target.dtype.kind in "biuf" for target in targets):
        return {"y": np.column_stack(targets)}
    return {f"y_{position}": target for position, target in enumerate(targets)}


def _schema_entries(schema: Schema) -> list[str]:
    """Return all that the schema says beside the names, as entries of JSON."""
    levels = [{"column": int(column), "levels": each.tolist()} for column, each in schema.levels.items()]
    passed_over = [{"column": int(column), "passed_over": reason} for column, reason in schema.passed_over.items()]
    integers = [{"integers": sorted(map(int, schema.integers))}] if schema.integers else []
    return [json.dumps(entry) for entry in levels + passed_over + integers]
