"""Values that may hold secrets, and keep them out of reprs and pickles.

Only the picklers that feed a pool of this user's own processes, as in ``GridSearchCV(n_jobs=2)``, get the whole value.
"""

import copy
from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

from joblib.externals.loky.backend import reduction

from dfs.errors import without_credentials

# Any other option of text might be a secret. Without these, a restored model would ask another service.
_PUBLIC = {"endpoint_url", "region_name", "profile", "project", "account_name", "host", "port", "verify"}


def public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the storage options that say where the storage is, without those that open it."""
    public: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            public[name] = public_options(value)
        elif isinstance(value, bool) or name in _PUBLIC:
            public[name] = without_credentials(value) if isinstance(value, str) else value
    return public


class PrivateOptions(dict[str, Any]):
    """Storage options."""

    def __repr__(self) -> str:
        return "{...}"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (public_options(self),)

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(copy.deepcopy(dict(self), memo))


class PrivateUrl(str):
    """A URL with a password or a token, or a scheduler's address with the keys of its client."""

    security: object

    def __new__(cls, url: str, security: object = None) -> Self:
        private = super().__new__(cls, url)
        private.security = security
        return private

    def __repr__(self) -> str:
        return repr(without_credentials(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (without_credentials(self),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


for _register in (reduction.register, ForkingPickler.register):
    _register(PrivateOptions, lambda options: (PrivateOptions, (dict(options),)))
    _register(PrivateUrl, lambda url: (PrivateUrl, (str(url), url.security)))
