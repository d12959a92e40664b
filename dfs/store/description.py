"""What a store's metadata says of it, and the checksums that tie its files together.

The group's description holds a digest of itself and of each array's metadata. That holds a digest of the array's list
of checksums, which has one for each chunk. So no file can be changed, or swapped for another store's, unnoticed.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from dfs.data.targets import Task
from dfs.errors import DfsError
from dfs.store.faults import RESTORE
from dfs.store.locations import Location

FORMAT_VERSION = 2
METADATA = "zarr.json"
UNFINISHED = "dfs-unfinished"
CHECKSUMS = "checksums"  # the file beside an array's metadata
ARRAY_NAME = re.compile(r"X|X_(data|indices|indptr|counts)|y|(y|column)_\d+|feature_names|sample_ids|groups|schema")

# The attributes of a store's arrays. Other writers may leave out chunks that hold only the fill value.
EVERY_CHUNK_WRITTEN = "dfs_every_chunk_written"
IDENTITY = "dfs_identity"
CHECKSUMS_DIGEST = "dfs_checksums"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def json_digest(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True).encode())


def array_digest(metadata: Mapping[str, Any]) -> str:
    """Return a digest of all that decides how an array is read. Users may add attributes of their own."""
    layout = [metadata[key] for key in ("shape", "data_type", "chunk_grid", "chunk_key_encoding", "codecs")]
    return json_digest([*layout, metadata["attributes"][IDENTITY], metadata["attributes"][CHECKSUMS_DIGEST]])


@dataclass(frozen=True)
class Layout:
    """How the features are kept.

    Attributes
    ----------
    dtype
        The floats that hold them exactly. The stored values may be smaller integers.
    missing
        The integer that stands for a missing value, if any is stored.
    bands
        Of a sparse store, the first row of each band.
    """

    shape: list[int]
    dtype: str
    missing: int | None = None
    bands: list[int] | None = None


@dataclass(frozen=True)
class Description:
    """The group's attribute ``dfs``. docs/store-format.md explains its keys; format 1 lacks the last five."""

    format_version: int
    identity: str
    arrays: dict[str, list[int]]
    task: Task | None
    targets: list[dict[str, Any]]
    groups_name: str
    n_missing: int
    notes: list[str]
    layout: Layout | None = None
    columns: dict[str, str] = field(default_factory=dict)
    roles: dict[str, list[str]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    matrix: str | None = None

    def metadata(self) -> bytes:
        """Return the content of the group's metadata file."""
        attributes = {"dfs": asdict(self) | {"digest": json_digest(asdict(self))}}
        return json.dumps({"attributes": attributes, "zarr_format": 3, "node_type": "group"}, indent=2).encode()

    @classmethod
    def of(cls, found: dict[str, Any], location: Location) -> Self:
        """Check what `read_description` found."""
        try:
            if found["format_version"] > FORMAT_VERSION:
                raise DfsError(
                    f"{location} has store format {found['format_version']}, and this dfs reads up to "
                    f"{FORMAT_VERSION}. Upgrade dfs, or ingest the data again."
                )
            if found["format_version"] == 1:
                return cls(**found)._upgraded(location)
            fields = {key: value for key, value in found.items() if key != "digest"}
            if json_digest(fields) != found["digest"]:
                raise damaged_metadata(location)
            return cls(layout=Layout(**fields.pop("layout")), **fields)
        except (KeyError, TypeError):
            raise damaged_metadata(location) from None

    def _upgraded(self, location: Location) -> Self:
        """Fill in what format 1 implies. It has no digest, so it is checked against itself and its folder."""
        targets = [each["name"] for each in self.targets]
        expected = {"X", "feature_names"} | ({"y"} if "y" in self.arrays else {f"y_{i}" for i in range(len(targets))})
        expected |= {name for name in ("groups", "sample_ids") if name in self.arrays or _has(location, name)}
        tasks = {self.task, *(each["task"] for each in self.targets)}
        if set(self.arrays) != expected or not tasks <= {None, "classification", "regression"}:
            raise damaged_metadata(location)
        has_groups = "groups" in self.arrays
        roles = {"y": targets, "groups": [self.groups_name] * has_groups}
        columns = {self.groups_name: "groups"} if has_groups and self.groups_name not in targets else {}
        return replace(self, columns=columns, roles={role: names for role, names in roles.items() if names})


def _has(location: Location, array: str) -> bool:
    with suppress(DfsError):  # Some servers deny what they lack.
        return (location / array / METADATA).read() is not None
    return False


def damaged_metadata(location: Location, array: str = "") -> DfsError:
    return DfsError(f"{f'{array}/{METADATA}'.lstrip('/')} of {location} is missing or damaged. {RESTORE}")


def read_description(location: Location) -> dict[str, Any] | None:
    """Return the dfs attributes of the group at ``location``, or None if there is no such group."""
    content = (location / METADATA).read()
    try:
        return dict(json.loads(content or b"")["attributes"]["dfs"])
    except (ValueError, KeyError, TypeError):
        return None


def has_description(location: Location) -> bool:
    return read_description(location) is not None
