"""Line protocols: `read(line)` returns a pair, and `write(key, value)` returns bytes.

For exactly these classes, tasks use the native implementation (csrc/frontends/mrjob/protocol.h),
which calls the Python methods only for rare values and errors. A subclass is a custom protocol,
whose methods are called for every pair.
"""

import json
import pickle
from typing import Any

from mrfast._native._core import ProtocolFormat
from mrfast.mrjob._adapter.protocols import NativeProtocolSpec, RawLineProtocol, to_unicode


class _KeyCachingProtocol:
    """A protocol whose lines are key TAB value, with both fields coded by `_dumps` and `_loads`.

    Custom protocols subclass this class.
    """

    def _loads(self, value: bytes) -> Any:
        raise NotImplementedError

    def _dumps(self, value: Any) -> bytes:
        raise NotImplementedError

    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = line.partition(b"\t")
        if not tab:
            raise ValueError("the line contains no tab; expected key TAB value")
        return self._loads(key), self._loads(value)

    def write(self, key: Any, value: Any) -> bytes:
        return b"%b\t%b" % (self._dumps(key), self._dumps(value))


class _ValueOnlyProtocol(_KeyCachingProtocol):
    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, self._loads(line)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dumps(value)


class _JsonCodec(_KeyCachingProtocol):
    def _loads(self, value: bytes) -> Any:
        return json.loads(value.decode())

    def _dumps(self, value: Any) -> bytes:
        return json.dumps(value).encode()


class _PickleCodec(_KeyCachingProtocol):
    def _loads(self, value: bytes) -> Any:
        return pickle.loads(value.decode("unicode_escape").encode("latin-1"))

    def _dumps(self, value: Any) -> bytes:
        return pickle.dumps(value).decode("latin-1").encode("unicode_escape")


class _ReprCodec(_KeyCachingProtocol):
    def _loads(self, value: bytes) -> Any:
        # mrjob evaluates the line, which would let an input file run code.
        import ast

        return ast.literal_eval(value.decode())

    def _dumps(self, value: Any) -> bytes:
        return repr(value).encode()


class JSONProtocol(_JsonCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.JSON, keyed=True)


class JSONValueProtocol(_ValueOnlyProtocol, _JsonCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.JSON, keyed=False)


class PickleProtocol(_PickleCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.PICKLE, keyed=True)


class PickleValueProtocol(_ValueOnlyProtocol, _PickleCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.PICKLE, keyed=False)


class ReprProtocol(_ReprCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.REPR, keyed=True)


class ReprValueProtocol(_ValueOnlyProtocol, _ReprCodec):
    NATIVE = NativeProtocolSpec(ProtocolFormat.REPR, keyed=False)


class BytesProtocol:
    """Splits at the first tab. A line without a tab has the value None; `write` omits None."""

    NATIVE = NativeProtocolSpec(ProtocolFormat.BYTES, keyed=True)

    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = line.partition(b"\t")
        return key, value if tab else None

    def write(self, key: Any, value: Any) -> bytes:
        return b"\t".join([field for field in (key, value) if field is not None])


class BytesValueProtocol(RawLineProtocol):
    NATIVE = RawLineProtocol.NATIVE

    def write(self, key: Any, value: Any) -> bytes:
        return bytes(memoryview(value))


class TextProtocol:
    """As BytesProtocol, for str. A line that is not UTF-8 is read as Latin-1."""

    NATIVE = NativeProtocolSpec(ProtocolFormat.TEXT, keyed=True)

    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = to_unicode(line).partition("\t")
        return key, value if tab else None

    def write(self, key: Any, value: Any) -> bytes:
        return b"\t".join([field.encode() for field in (key, value) if field is not None])


class TextValueProtocol:
    NATIVE = NativeProtocolSpec(ProtocolFormat.TEXT, keyed=False)

    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, to_unicode(line)

    def write(self, key: Any, value: Any) -> bytes:
        return bytes(value.encode())


RawProtocol = TextProtocol
RawValueProtocol = TextValueProtocol
# These aliases all write the same bytes as the standard library's json.
StandardJSONProtocol = RapidJSONProtocol = SimpleJSONProtocol = UltraJSONProtocol = JSONProtocol
StandardJSONValueProtocol = RapidJSONValueProtocol = JSONValueProtocol
SimpleJSONValueProtocol = UltraJSONValueProtocol = JSONValueProtocol
