"""Paths and URLs, what their suffixes mean, and failures to reach them, worded without credentials."""

import bz2
import gzip
import lzma
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any, Self
from urllib.parse import unquote

import fsspec
from fsspec.registry import known_implementations

from dfs.errors import DfsError, without_credentials
from dfs.store.faults import Unreachable, may_pass

if TYPE_CHECKING:
    from zarr.abc.store import Store as ZarrStore

PathLike = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None
REQUESTS_AT_ONCE = 16  # hides the latency of remote storage
ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")  # one of which marks a folder as zarr's
_SECRET_OPTION = re.compile("key|secret|token|pass|credential|connection_string|authorization", re.IGNORECASE)
_S3_KEYS = re.compile(r"(?P<scheme>s3a?://)(?P<key>[^/:@]*):(?P<secret>[^@]*)@")
_PASSWORD = re.compile(r"://[^/:@]*:([^@]+)@")
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss")
_CODECS: dict[str, Callable[..., Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 6, file),  # Unnamed, or it would record a temporary name.
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}


def suffixes(name: str) -> tuple[str, str]:
    """Return the suffixes of a file's format and of its compression, in lower case. Either may be empty."""
    stem, last = os.path.splitext(name.lower())
    return (os.path.splitext(stem)[1], last) if last in _CODECS else (last, "")


def through_codec(file: IO[bytes], name: str, mode: str) -> IO[bytes]:
    """Return ``file``, decompressing (``"rb"``) or compressing (``"wb"``) if the suffix of ``name`` says so."""
    codec = _CODECS.get(suffixes(name)[1])
    return file if codec is None else codec(file, mode)


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_OPTION.search(name):
            yield value


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or a URL, with the options that open it. It prints without credentials.

    A path is never a pattern. fsspec's `rm`, `copy` and `cat` would expand one, so only its calls on one file are used.
    """

    path: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, path: PathLike, storage_options: StorageOptions = None) -> Self:
        """Locate what a user named."""
        text, options = re.sub("^(file|local)://", "", os.fspath(path)), dict(storage_options or {})
        if "://" not in text:
            return cls(os.path.abspath(os.path.expanduser(text)))
        if keys := _S3_KEYS.match(text):
            options |= {"key": unquote(keys["key"]), "secret": unquote(keys["secret"])}
            text = keys["scheme"] + text[keys.end() :]
        return cls(text.rstrip("/"), options)

    def __repr__(self) -> str:
        return without_credentials(self.path)

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.path}/{name}", self.options)

    def beside(self, name: str) -> Self:
        """Return the place of this name in the same folder."""
        return type(self)(self.path.removesuffix(os.path.basename(self.path)) + name, self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        if self.is_local:
            return fsspec.filesystem("file")
        return fsspec.url_to_fs(self.path, **self._fs_options)[0]

    @property
    def _fs_options(self) -> dict[str, Any]:
        options = {"use_listings_cache": False, **self.options}  # Other processes write too.
        if self.path.startswith(("s3://", "s3a://")):  # s3fs keeps 10 connections, for all threads together
            options["config_kwargs"] = {
                "max_pool_connections": 4 * REQUESTS_AT_ONCE,
                **options.get("config_kwargs", {}),
            }
        return options

    @property
    def parents(self) -> list["Location"]:
        """The folders above, nearest first, through any links."""
        if self.is_local:
            return [Location(str(parent)) for parent in Path(self.path).resolve().parents]
        scheme, _, rest = self.path.rpartition("://")
        return [Location(f"{scheme}://{parent}", self.options) for parent in PurePosixPath(rest).parents[:-1]]

    def is_same(self, other: "Location") -> bool:
        """Tell whether two names lead to one place, as links do, or s3:// and s3a://."""
        if self.is_local and other.is_local and os.path.exists(self.path) and os.path.exists(other.path):
            return os.path.samefile(self.path, other.path)
        return self._plain_name() == other._plain_name()

    def _plain_name(self) -> tuple[str, str]:
        scheme, _, rest = without_credentials(self.path).rpartition("::")[2].rpartition("://")
        return known_implementations.get(scheme, {}).get("class", scheme), posixpath.normpath(rest)

    def is_within(self, other: "Location") -> bool:
        return any(parent.is_same(other) for parent in self.parents)

    def read(self) -> bytes | None:
        """Return the file's content, or None if there is no such file."""
        with self.explaining("read"), suppress(FileNotFoundError, NotADirectoryError):
            return self.fs.cat_file(self.path)
        return None

    def write(self, content: bytes) -> None:
        """Write a file in place, with the folders above it."""
        self.make_folders()
        self.fs.pipe_file(self.path, content)

    def make_folders(self) -> None:
        """Make the folders above a file, where they must be made. On an object store that would create a bucket."""
        if not self._is_in_bucket:
            self.fs.makedirs(self.path.rpartition("/")[0] or "/", exist_ok=True)

    @property
    def _is_in_bucket(self) -> bool:
        return self.path.rpartition("::")[2].partition("://")[0] in _OBJECT_STORES

    def check_bucket(self) -> None:
        """Refuse a bucket that does not exist, since some servers would create it at the first write."""
        if not self._is_in_bucket:
            return
        bucket = [self, *self.parents][-1]
        if not self.fs.exists(bucket.path):
            with suppress(PermissionError):  # The keys may open only one folder of it.
                try:
                    self.fs.ls(bucket.path)
                except FileNotFoundError:
                    raise DfsError(f"The bucket {bucket} does not exist. Check its name, or create it.") from None

    def files(self) -> list[str]:
        """Return the names of all files below a folder, from the folder."""
        root = self.fs._strip_protocol(self.path).rstrip("/") + "/"
        return [name.removeprefix(root) for name in self.fs.find(self.path) if name.startswith(root)]

    def zarr_store(self) -> "ZarrStore":
        """Return the place as zarr reads it."""
        from zarr.storage import FsspecStore, LocalStore

        if self.is_local:
            return LocalStore(self.path, read_only=True)
        return FsspecStore.from_url(self.path, self._fs_options, read_only=True)

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Turn a failure of the disk or the remote service into a ``DfsError``, `Unreachable` if a read's may pass."""
        try:
            yield
        except (DfsError, BrokenPipeError, MemoryError):
            raise
        except Exception as error:
            # Each remote file system has exception classes of its own.
            if self.is_local and not isinstance(error, OSError):
                raise
            cause = without_credentials(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")
            for secret in (*_secrets(self.options), *_PASSWORD.findall(self.path)):
                cause = cause.replace(secret, "***")
            remedy = "the path, its permissions and the free space" if self.is_local else "the URL and storage options"
            kind = Unreachable if verb == "read" and may_pass(error) else DfsError
            raise kind(f"Cannot {verb} {self}: {cause.rstrip('.')}. Check {remedy}.") from None
