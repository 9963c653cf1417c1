"""Validates URLs, and selects the Store for each scheme."""

import functools
import os
import re

from mrfast.errors import UsageError
from mrfast.storage.remote.base import Store

_REMOTE_EXTRA_MODULES = frozenset(("botocore", "fsspec", "requests"))
# With these schemes, a user name in a URL is an access key or a token.
_SCHEMES_WITHOUT_USER = frozenset(("s3", "gs", "gcs", "http", "https"))


def check_url(url: str) -> str:
    """Return the canonical form of `url`. URLs appear in reports, so credentials are rejected."""
    scheme, _, rest = url.partition("://")
    scheme = "s3" if scheme.lower() in ("s3a", "s3n") else scheme.lower()
    authority = rest.partition("/")[0]
    # A password may contain a slash, which makes its first part look like a port.
    has_password = re.match(r"[^/@]*:[^/]*@|[^/@:\[]*:(?!\d*(/|$)).*@", rest)
    # This user name selects pyarrow's access to a public bucket.
    is_anonymous = scheme in ("gs", "gcs") and authority.rpartition("@")[0] == "anonymous"
    has_token = "@" in authority and scheme in _SCHEMES_WITHOUT_USER and not is_anonymous
    has_invalid_port = scheme == "s3" and ":" in authority and "@" in rest
    has_query = re.search(r"\?[\w.%-]+=", rest)
    if has_password or has_token or has_invalid_port or has_query or "::" in scheme:
        raise UsageError(
            f"a {scheme.rpartition(':')[2]}:// URL must not contain a password, a query or"
            " another URL; put credentials into the environment or into fsspec's configuration"
        )
    return f"{scheme}://{authority}{rest[len(authority) :].rstrip('/')}"


def get_store(url: str) -> Store:
    """Return this process's Store for `url`, which check_url() has returned."""
    scheme, _, rest = url.partition("://")
    return _create_store(scheme, f"{scheme}://{rest.partition('/')[0]}", os.getpid())


@functools.cache
def _create_store(scheme: str, base_url: str, _process_id: int) -> Store:
    """Create the Store for `base_url`.

    Stores are cached by process, since a forked child must not share its parent's connections.
    """
    try:
        return _import_store_class(scheme)(base_url)
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        if package in _REMOTE_EXTRA_MODULES:
            message = f'needs the package {package}; run pip install ".[remote]" to install it'
        else:
            message = f"needs another package: {error}"
        raise UsageError(f"{scheme}:// {message}") from None


def _import_store_class(scheme: str) -> type[Store]:
    if scheme == "s3":
        from mrfast.storage.remote.s3 import S3Store

        return S3Store
    if scheme in ("http", "https"):
        from mrfast.storage.remote.http import HttpStore

        return HttpStore
    if scheme == "webhdfs":
        from mrfast.storage.remote.webhdfs import WebHdfsStore

        return WebHdfsStore
    if scheme in ("gs", "gcs", "hdfs", "viewfs"):
        from mrfast.storage.remote.arrow_store import ArrowStore

        return ArrowStore
    from mrfast.storage.remote.fsspec_store import FsspecStore

    return FsspecStore
