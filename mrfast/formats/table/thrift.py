"""Thrift's compact protocol, in which Parquet stores its footer and page headers.

https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md
"""

from collections.abc import Iterator
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def _encode_int(number: int) -> bytes:
    """Return `number` as a zigzag varint."""
    zigzag, encoded = (number << 1) ^ (number >> 63), bytearray()
    while zigzag >= 0x80:
        encoded.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*encoded, zigzag])


def encode_field_header(field_id: int, type_code: int) -> bytes:
    """Return the long form, which does not depend on the ID of the previous field."""
    return bytes([type_code]) + _encode_int(field_id)


def encode_int_field(field_id: int, number: int) -> bytes:
    return encode_field_header(field_id, _I32) + _encode_int(number)


class ThriftReader:
    """Reads Thrift values from `data`.

    Raises IndexError if `data` ends early, and ValueError if `data` is malformed.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.offset = 0

    def _read_byte(self) -> int:
        self.offset += 1
        return self._data[self.offset - 1]

    def _read_varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._read_byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a Thrift varint is longer than 10 bytes")

    def _read_bytes(self, size: int) -> bytes:
        self.offset += size
        return self._data[self.offset - size : self.offset]

    def iter_fields(self) -> Iterator[tuple[int, int]]:
        """Yield the ID and type code of each field of a struct. The caller must read each value."""
        field_id = 0
        while header := self._read_byte():
            field_id = field_id + (header >> 4) if header >> 4 else self.read_value(_I16)
            yield field_id, header & 0xF

    def read_list_header(self) -> tuple[int, int]:
        """Return the item count and the items' type code."""
        header = self._read_byte()
        return self._read_varint() if header >> 4 == 0xF else header >> 4, header & 0xF

    def read_struct(self) -> dict[int, Any]:
        return {field_id: self.read_value(code) for field_id, code in self.iter_fields()}

    def read_value(self, type_code: int) -> Any:
        if _I16 <= type_code <= _I64:
            zigzag = self._read_varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if type_code == _STRUCT:
            return self.read_struct()
        if type_code == _BINARY:
            return self._read_bytes(self._read_varint())
        if type_code in (_LIST, _SET):
            count, item_code = self.read_list_header()
            item_code = _BYTE if item_code in (_TRUE, _FALSE) else item_code
            return [self.read_value(item_code) for _ in range(count)]
        if type_code in (_TRUE, _FALSE):
            return type_code == _TRUE
        if type_code == _BYTE:
            return self._read_byte()
        if type_code == _DOUBLE:
            return self._read_bytes(8)
        raise ValueError(f"unexpected Thrift type code {type_code}")
