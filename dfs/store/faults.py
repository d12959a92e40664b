"""The ways in which stored data fails to be read. Only `Unreachable` is worth another try."""

import errno

from dfs.errors import DfsError

RESTORE = "Restore the data from a copy, or ingest it again."
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, NotADirectoryError, IsADirectoryError)
_MISUSE = (ValueError, TypeError, ImportError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.ENAMETOOLONG)


class Unreachable(DfsError, ConnectionError):
    """A read that failed for no fault of the data, and may succeed later or in another process."""


class Unseen(Unreachable, FileNotFoundError):
    """Data that another process may see, but that this one will not, however long it waits."""


def may_pass(error: Exception) -> bool:
    """Tell a failing connection or disk from an answer that will stay the same."""
    return not isinstance(error, _LASTING + _MISUSE) and getattr(error, "errno", None) not in _NO_ROOM


def unseen(what: object) -> Unseen:
    """Return the error for data that was there when it was opened, and of which this process finds no trace."""
    return Unseen(
        f"This process cannot see {what}. Unless it was just moved or deleted, put it on a file system that every "
        "worker shares, under the same path, or on S3."
    )


def replaced(what: object) -> DfsError:
    return DfsError(f"{what} was replaced or changed after it was opened. Open it again, and repeat the run.")
