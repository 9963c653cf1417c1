"""Distinguishes mrjob's standard protocols, which are implemented natively, from custom ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast._native._core import ProtocolFormat
from mrfast.errors import RecordError, format_short_repr
from mrfast.tasks.failure import TaskError, TaskFailure


class NativeProtocolSpec(NamedTuple):
    """The NATIVE attribute of a standard protocol's class. A subclass counts as custom."""

    format: ProtocolFormat
    keyed: bool


class RawLineProtocol:
    """Returns each line unchanged, as the input for a custom protocol's `read`."""

    NATIVE = NativeProtocolSpec(ProtocolFormat.BYTES, keyed=False)

    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, line


def get_standard_class(method: Callable[..., Any]) -> Any:
    """Return the class of a protocol's bound `read` or `write`, or None for a custom protocol."""
    owner = type(getattr(method, "__self__", None))
    return owner if isinstance(vars(owner).get("NATIVE"), NativeProtocolSpec) else None


def create_native_protocol(protocol_class: Any, role: str) -> _core.Protocol:
    protocol, name = protocol_class(), protocol_class.__name__

    def read(line: bytes) -> Any:
        try:
            return protocol.read(line)
        except Exception as error:
            raise RecordError(f"{name} cannot read {format_short_repr(line)}: {error}") from None

    def write(key: Any, value: Any) -> Any:
        try:
            return protocol.write(key, value)
        except Exception as error:
            # Pairs are written in batches, so the current input record is not the cause.
            message = (
                f"the {role} yielded {format_short_repr((key, value))}, which {name} cannot write"
            )
            raise TaskError(TaskFailure(f"{message}: {error}")) from None

    format, has_key = protocol_class.NATIVE
    return _core.Protocol(format, has_key, read, write)


def to_unicode(text: bytes | str) -> str:
    """Decode `text` as UTF-8, or as Latin-1 if it is not valid UTF-8."""
    if isinstance(text, str):
        return text
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")
