"""The names that scripts written for both Python 2 and 3 import."""

from io import StringIO
from typing import Any
from urllib.parse import ParseResult, quote, unquote, urljoin, urlparse

from mrfast.mrjob._adapter.protocols import to_unicode

__all__ = [
    "PY2",
    "ParseResult",
    "StringIO",
    "integer_types",
    "quote",
    "string_types",
    "to_unicode",
    "unquote",
    "urljoin",
    "urlparse",
    "xrange",
]

PY2 = False
integer_types = (int,)
string_types = (str,)
xrange = range


def __getattr__(name: str) -> Any:
    """Import urllib.request on first use, because the import is slow."""
    if name not in ("pathname2url", "urlopen"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import urllib.request

    return getattr(urllib.request, name)
