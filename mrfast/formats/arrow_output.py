"""Parquet and Arrow IPC files, which pyarrow writes from batches that the core builds."""

import copy
import importlib
import os
import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mrfast._native import _core
from mrfast.errors import UsageError, add_path_to_errors
from mrfast.formats.table.schema import TableSchema
from mrfast.formats.tables import TableOutput, TablePart

if TYPE_CHECKING:
    import pyarrow as pa

# Row groups of this size are read at full speed, and are numerous enough for parallel readers.
MAX_BATCH_BYTES = 32 << 20
MIN_BATCH_BYTES = 1 << 20
# Peak memory as a multiple of the batch size: the batch, unused buffer capacity, Parquet's levels,
# and the encoded and compressed copies.
BATCH_MEMORY_FACTOR = 8


class _NativeBatch:
    """Exposes a batch that the core built through the Arrow PyCapsule interface."""

    def __init__(self, schema: "pa.Schema", array: object) -> None:
        self._capsules = schema.__arrow_c_schema__(), array

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._capsules


def create_batch_sink(
    layout: TableSchema,
    batch_bytes: int,
    write: Callable[["pa.RecordBatch"], object],
    close: Callable[[], object] = int,
) -> _core.Sink:
    import pyarrow as pa

    schema = layout.to_arrow()

    def receive_array(array: object) -> object:
        return close() if array is None else write(pa.record_batch(_NativeBatch(schema, array)))

    return _core.ArrowSink(layout.to_native(), batch_bytes, receive_array)


def _import_pyarrow_without_numpy() -> None:
    """Halve pyarrow's import time by omitting NumPy. Only write tasks may call this."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("pyarrow")
        finally:
            del sys.modules["numpy"]


class _PyarrowOutput(TableOutput):
    is_concatenable = False
    library_bytes = 32 << 20
    codecs: ClassVar[tuple[str, ...]]
    codec: str | None = None

    def with_compression(self, codec: str) -> Self:
        if codec not in self.codecs:
            raise UsageError(
                f"the {self.name} format does not support the codec {codec};"
                f" expected one of {', '.join(self.codecs)}"
            )
        result = copy.copy(self)
        result.codec = codec
        return result

    def create_table_sink(self, path: str, part: TablePart) -> _core.Sink:
        # pyarrow's default pool retains tens of megabytes of freed memory.
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        _import_pyarrow_without_numpy()
        file = open(path, "wb")  # noqa: SIM115 (the sink closes it)
        with add_path_to_errors(path):
            writer = self._create_writer(file, part.schema.to_arrow())

        def write_batch(batch: "pa.RecordBatch") -> None:
            with add_path_to_errors(path):
                writer.write_batch(batch)

        def close() -> None:
            with add_path_to_errors(path):
                writer.close()
                file.close()

        batch_bytes = min(MAX_BATCH_BYTES, max(MIN_BATCH_BYTES, part.memory // BATCH_MEMORY_FACTOR))
        return create_batch_sink(part.schema, batch_bytes, write_batch, close)

    @abstractmethod
    def _create_writer(self, file: object, schema: "pa.Schema") -> Any: ...


class ParquetOutput(_PyarrowOutput):
    name = "parquet"
    suffix = ".parquet"
    codecs = ("gzip", "zstd", "lz4", "snappy")

    def _create_writer(self, file: object, schema: "pa.Schema") -> Any:
        from pyarrow.parquet import ParquetWriter

        return ParquetWriter(file, schema, compression=self.codec or "snappy")


class ArrowOutput(_PyarrowOutput):
    name = "arrow"
    suffix = ".arrow"
    codecs = ("zstd", "lz4")

    def _create_writer(self, file: object, schema: "pa.Schema") -> Any:
        from pyarrow import ipc

        options = ipc.IpcWriteOptions(compression=self.codec, use_threads=False)
        return ipc.new_file(file, schema, options=options)
