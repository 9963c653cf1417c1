"""Hadoop's SequenceFile, version 6. csrc/formats/hadoop/sequence_file.h handles the records.

The header consists of "SEQ" 06, the key and value class names as Text, the compression flag and the
block compression flag (one byte each), the codec's class name if compressed, an Int count of
metadata pairs of Text, and a sync marker of 16 random bytes.
"""

import copy
import io
import os
from typing import Any, BinaryIO, NamedTuple, Self

from mrfast._native import _core
from mrfast._native._core import Writable, WritableForm
from mrfast.errors import InputError, RecordError, UsageError, format_short_repr
from mrfast.formats.base import InputFormat, OutputFormat, Split
from mrfast.formats.compression.codecs import raise_mmap_threshold
from mrfast.formats.compression.hadoop_codecs import (
    HADOOP_CODECS,
    HADOOP_CODECS_BY_NAME,
    HadoopCodec,
)
from mrfast.formats.files import InputFile
from mrfast.formats.input.codec_selection import detect_compression, read_head
from mrfast.formats.input.signatures import identify_content
from mrfast.storage import open_reader

_MAGIC = b"SEQ\x06"
_SYNC_BYTES = 16
_TYPES_PACKAGE = "org.apache.hadoop.io."
_CODECS_PACKAGE = "org.apache.hadoop.io.compress."
WRITABLES = {
    "NullWritable": Writable.NULL,
    "BooleanWritable": Writable.BOOLEAN,
    "ByteWritable": Writable.BYTE,
    "ShortWritable": Writable.SHORT,
    "IntWritable": Writable.INT,
    "LongWritable": Writable.LONG,
    "VIntWritable": Writable.VINT,
    "VLongWritable": Writable.VLONG,
    "FloatWritable": Writable.FLOAT,
    "DoubleWritable": Writable.DOUBLE,
    "Text": Writable.TEXT,
    "BytesWritable": Writable.BYTES,
}
_CLASS_NAMES = {writable: name for name, writable in WRITABLES.items()}
_DEFAULT_WRITABLES = {
    type(None): "NullWritable",
    bool: "BooleanWritable",
    int: "LongWritable",
    float: "DoubleWritable",
    bytes: "BytesWritable",
}


class SequenceLayout(NamedTuple):
    key: Writable
    value: Writable
    codec: HadoopCodec | None
    blocks: bool
    sync: bytes

    def serialize_header(self) -> bytes:
        def encode_text(name: str) -> bytes:
            return bytes([len(name)]) + name.encode()

        types = b"".join(
            encode_text(_TYPES_PACKAGE + _CLASS_NAMES[writable])
            for writable in (self.key, self.value)
        )
        codec = encode_text(_CODECS_PACKAGE + self.codec.java_name) if self.codec else b""
        flags = bytes([self.codec is not None, self.blocks])
        return _MAGIC + types + flags + codec + bytes(4) + self.sync

    def compress(self, data: bytes) -> bytes:
        assert self.codec is not None
        return self.codec.compress(data)

    def decompress(self, data: bytes) -> bytes:
        assert self.codec is not None
        try:
            return self.codec.decompress(data)
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # each library raises different exception types
            raise OSError(f"the {self.codec.name} data is corrupt ({error})") from None


class _HeaderReader:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def read_layout(self) -> SequenceLayout:
        magic = self._file.read(len(_MAGIC))
        if magic != _MAGIC:
            if magic.startswith(b"SEQ") and magic[3:] < b"\x06":
                raise ValueError("the SequenceFile version is not 6, the only supported version")
            raise ValueError("the input is not a SequenceFile")
        key, value = self._read_writable(), self._read_writable()
        compressed, blocks = self._read_bytes(2)
        codec = self._read_codec() if compressed else None
        for _ in range(2 * int.from_bytes(self._read_bytes(4))):
            self._read_text()
        return SequenceLayout(
            key, value, codec, bool(compressed and blocks), self._read_bytes(_SYNC_BYTES)
        )

    def _read_bytes(self, size: int) -> bytes:
        if not 0 <= size <= self._size - self._file.tell():
            raise ValueError("the SequenceFile header is corrupt or truncated")
        return self._file.read(size)

    def _read_text(self) -> str:
        size = int.from_bytes(self._read_bytes(1), signed=True)
        if size < -112:
            size = int.from_bytes(self._read_bytes(-112 - size))
        return self._read_bytes(size).decode(errors="replace")

    def _read_writable(self) -> Writable:
        name = self._read_text()
        if (short_name := name.removeprefix(_TYPES_PACKAGE)) not in WRITABLES:
            raise ValueError(f"unsupported Writable {name}; expected one of {', '.join(WRITABLES)}")
        return WRITABLES[short_name]

    def _read_codec(self) -> HadoopCodec:
        name = self._read_text()
        if (codec := HADOOP_CODECS.get(name.removeprefix(_CODECS_PACKAGE))) is None:
            raise ValueError(
                f"unsupported codec {name}; expected one of {', '.join(HADOOP_CODECS)}"
            )
        return codec


class SequenceFileInput(InputFormat):
    """Reads (key, value) pairs: Text as str, BytesWritable as bytes, NullWritable as None."""

    writable_form = WritableForm.PYTHON

    def create_split(self, file: InputFile) -> Split:
        if file.codec and file.compression is None:  # the suffix may name the codec of the blocks
            file = detect_compression(file)
        if file.is_stream or file.codec:
            raise InputError(
                file.name, "a SequenceFile must be a regular file, not a pipe or a compressed file"
            )
        with open_reader(file.path, io.DEFAULT_BUFFER_SIZE) as stream:
            try:
                layout = _HeaderReader(stream, file.size).read_layout()
            except ValueError as error:
                signature = identify_content(read_head(file))
                cause = str(error)
                if signature is not None and signature.name != "sequencefile":
                    cause += f", but {signature.description}"
                raise InputError(file.name, cause) from None
            return _SequenceSplit(file, layout, stream.tell(), self.writable_form)


class _SequenceSplit(Split):
    def __init__(
        self, file: InputFile, layout: SequenceLayout, body_offset: int, form: WritableForm
    ) -> None:
        self.file = file
        self._layout = layout
        self._body_offset = body_offset
        self._form = form
        self._start, self._end = 0, file.size

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self._end - self._start

    def open(self) -> _core.Source:
        raise_mmap_threshold()
        path = os.fsencode(self.file.path)
        return _core.SequenceSource(
            self.name, path, self._body_offset, self._start, self._end, self._layout, self._form
        )

    def split_at(self, size: int) -> tuple[Self, Self]:
        first, remainder = copy.copy(self), copy.copy(self)
        first._end = remainder._start = self._start + size
        return first, remainder

    def has_changed(self) -> bool:
        return self.file.has_changed()


class SequenceFileOutput(OutputFormat):
    """Writes a SequenceFile. `key` and `value` name the Writable classes. By default, each part
    infers them from its first pair.

    `codec` is deflate, gzip, bzip2, zstd, snappy or lz4. It compresses blocks of records if
    `blocks` is true, and otherwise each value.
    """

    name = "sequencefile"

    def __init__(
        self,
        *,
        key: str | None = None,
        value: str | None = None,
        codec: str | None = None,
        blocks: bool = True,
    ) -> None:
        for option_value, supported in (
            (key, WRITABLES),
            (value, WRITABLES),
            (codec, tuple(HADOOP_CODECS_BY_NAME)),
        ):
            if option_value is not None and option_value not in supported:
                raise UsageError(
                    f"SequenceFileOutput does not support {option_value!r};"
                    f" expected one of {', '.join(supported)}"
                )
        self.key, self.value, self.codec, self.blocks = key, value, codec, blocks

    def with_compression(self, codec: str) -> Self:
        return type(self)(key=self.key, value=self.value, codec=codec, blocks=self.blocks)

    def create_sink(self, path: str) -> _core.Sink:
        writable_names = [self.key, self.value]

        def create_layout(*first_pair: Any) -> SequenceLayout:
            for side, item in enumerate(first_pair or ("", "")):
                writable_names[side] = writable_names[side] or _DEFAULT_WRITABLES.get(
                    type(item), "Text"
                )
            key, value = (WRITABLES[name or ""] for name in writable_names)
            codec = HADOOP_CODECS_BY_NAME[self.codec] if self.codec else None
            return SequenceLayout(
                key, value, codec, bool(codec and self.blocks), os.urandom(_SYNC_BYTES)
            )

        def reject_item(item: Any, is_key: bool) -> None:
            side = "key" if is_key else "value"
            raise RecordError(
                f"the {side} {format_short_repr(item)} does not fit the"
                f" {writable_names[not is_key]} of this SequenceFile; select a Writable with"
                f" SequenceFileOutput({side}=...)"
            )

        return _core.SequenceSink(os.fsencode(path), create_layout, reject_item)
