"""Paths and URLs, what their suffixes mean, and failures to reach them, worded without credentials."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, Self

import fsspec
from zarr.abc.store import Store as ZarrStore
from zarr.storage import FsspecStore, LocalStore

from dfs.errors import DfsError, without_credentials

PathLike = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None
_SECRET_OPTION = re.compile("key|secret|token|pass|credential|connection_string|authorization", re.IGNORECASE)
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
    """An absolute path or a URL, with the options that open it. It prints without credentials."""

    path: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, path: PathLike, storage_options: StorageOptions = None) -> Self:
        """Locate what a user named."""
        text = os.fspath(path).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"), dict(storage_options or {}))
        return cls(os.path.abspath(os.path.expanduser(text)))

    def __repr__(self) -> str:
        return without_credentials(self.path)

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.path}/{name}", self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        if self.is_local:
            return fsspec.filesystem("file")
        # Listings are not cached, because zarr writes through another instance.
        return fsspec.url_to_fs(self.path, **{"use_listings_cache": False, **self.options})[0]

    def is_same(self, other: "Location") -> bool:
        both_exist = self.is_local and other.is_local and os.path.exists(self.path) and os.path.exists(other.path)
        return os.path.samefile(self.path, other.path) if both_exist else self.path == other.path

    def zarr_store(self, *, read_only: bool) -> ZarrStore:
        if self.is_local:
            return LocalStore(self.path, read_only=read_only)
        return FsspecStore.from_url(self.path, dict(self.options), read_only=read_only)

    @contextmanager
    def explaining(self, verb: str) -> Iterator[None]:
        """Turn a failure of the disk or the remote service into a ``DfsError``."""
        try:
            yield
        except (DfsError, BrokenPipeError):
            raise
        except Exception as error:
            # Each remote file system has exception classes of its own.
            if self.is_local and not isinstance(error, OSError):
                raise
            cause = without_credentials(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")
            for secret in _secrets(self.options):
                cause = cause.replace(secret, "***")
            remedy = "the path, its permissions and the free space" if self.is_local else "the URL and storage options"
            raise DfsError(f"Cannot {verb} {self}: {cause.rstrip('.')}. Check {remedy}.") from None
