"""The compiler's errors and diagnostics, and the exceptions that the VM can raise."""

import builtins
import os
import sys
from typing import NamedTuple

from mrfast._native import _core

# The tests set this variable, so that a compiler bug raises instead of causing a fallback.
STRICT_VARIABLE = "MRFAST_STRICT_COMPILER"


class FallbackSite(NamedTuple):
    """A source line at which a record falls back to CPython."""

    path: str
    line: int
    reason: str
    is_message_or_raise: bool = False  # the line only writes a message or raises an exception


class Unsupported(Exception):
    """The code cannot be compiled. A record that reaches it falls back to CPython."""

    location: tuple[str, int] | None = None  # the source path and line


def raise_if_fatal(error: Exception) -> None:
    """Raise the internal `error` if it reports a missing mrfast module, or in strict mode."""
    is_missing_module = isinstance(error, ImportError) and (error.name or "").startswith("mrfast.")
    if is_missing_module or os.environ.get(STRICT_VARIABLE):
        raise error


def get_native_exceptions() -> dict[type[Exception], int]:
    """Map each exception class that the VM can raise to its number in the VM."""
    # If json is not imported, no handler can name its error, so a placeholder class suffices.
    placeholder = type("JSONDecodeError", (ValueError,), {})
    return {
        getattr(builtins, name, None) or getattr(sys.modules.get("json"), name, placeholder): number
        for name, number in _core.list_exceptions().items()
    }
