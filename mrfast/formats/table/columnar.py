"""The base of Parquet and Arrow IPC input.

A split is a byte range of the file, and reads about the same fraction of the rows. Only tasks
import pyarrow, so that the coordinator can fork.
"""

import copy
import decimal  # noqa: F401 (the compiler makes Decimals native only once this is loaded)
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from mrfast import context
from mrfast._native import _core
from mrfast.errors import InputError
from mrfast.formats.base import Batch, Batches, RowGroupFilter, Split, select_columns
from mrfast.formats.files import InputFile
from mrfast.formats.input import settings
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span, SpanSplit
from mrfast.formats.table.hive_partitions import NO_PARTITION, Partition
from mrfast.formats.table.mapped_input import MappedInput

if TYPE_CHECKING:
    from mrfast.formats.table.projection import Projection

# The file's pages are released after this many of its bytes, so that they do not accumulate.
RELEASE_BYTES = 8 << 20

# Record batches, each with its first row's index and the fraction of the span read so far.
Rows = Iterator[tuple[Any, int, float]]


def create_batch_source(
    batch: Any,
    input_name: str,
    first_row: int,
    value_shape: _core.RowShape,
    key_shape: _core.RowShape = _core.RowShape.ABSENT,
    key_column_count: int = 0,
    *,
    rows: range | None = None,
    for_mapper: bool = False,
) -> _core.Source:
    """Return a source of `rows` of any Arrow batch; see csrc/formats/arrow/arrow_source.h."""
    rows = range(len(batch)) if rows is None else rows
    imported: Any = None

    def convert_rows(column: int, start: int, count: int) -> list[Any]:
        import pyarrow as pa

        from mrfast.formats.table.arrow_values import convert_to_python, register_pandas_types

        nonlocal imported
        if imported is None:
            imported = batch if isinstance(batch, pa.RecordBatch) else pa.record_batch(batch)
            if register_pandas_types(imported.schema, imported.schema.names, input_name):
                imported = pa.record_batch(batch)
        try:
            return convert_to_python(imported.column(column).slice(start, count))
        except (ValueError, OverflowError, KeyError, NotImplementedError) as error:
            field = imported.schema.field(column)
            raise InputError(
                f"{input_name}, rows {first_row + start + 1} to {first_row + start + count}",
                f"the column {field.name!r} of type {field.type} cannot be converted to"
                f" Python values: {error}",
            ) from None

    return _core.ArrowSource(
        batch.__arrow_c_array__(),
        key_shape,
        key_column_count,
        value_shape,
        for_mapper,
        first_row,
        rows.start,
        rows.stop,
        convert_rows,
    )


def check_unique_columns(selected: Iterable[str], names: Iterable[str], input_name: str) -> None:
    counts = Counter(names)
    if repeated := [name for name in selected if counts[name] > 1]:
        raise InputError(
            input_name, f"several columns are named {repeated[0]!r}; expected unique names"
        )


class ColumnarInput(SpanFormat):
    """Reads (row number, dict by column name) pairs.

    `columns` selects columns. With `hive_partitioning`, directories named `key=value` add columns.
    `allow_table_files` permits reading the data files of a Delta Lake, Iceberg or Hudi table.
    """

    is_text = False
    needs_random_access = True
    has_columns = True
    always_loads_arrow = True  # as for Split
    row_shape = _core.RowShape.DICT
    signature_name: str  # as in formats/input/signatures.py
    partition = NO_PARTITION
    row_filter: RowGroupFilter | None = None  # set only within a task

    def __init__(
        self,
        *,
        columns: Iterable[str] | str | None = None,
        hive_partitioning: bool | str = True,
        allow_table_files: bool | str = False,
    ) -> None:
        self.columns = settings.parse_column_names("columns", columns)
        self.hive_partitioning = settings.parse_bool("hive_partitioning", hive_partitioning)
        self.allow_table_files = settings.parse_bool("allow_table_files", allow_table_files)

    @abstractmethod
    def read_rows(self, file: MappedInput, by_row: bool) -> Rows:
        """Yield the batches of the span of `file`.

        If `by_row`, columns may be dictionary-encoded.
        """

    def estimate_min_memory(self, file: InputFile, available_bytes: int) -> int:
        """Return the minimum decode memory for reading `file`. Runs in the coordinator.

        A result below `available_bytes` need not be accurate.
        """
        return 0

    def with_row_filter(self, row_filter: RowGroupFilter) -> Self:
        filtered = copy.copy(self)
        filtered.row_filter = row_filter
        return filtered

    def with_partition(self, partition: Partition) -> Self:
        partitioned = copy.copy(self)
        partitioned.partition = partition
        return partitioned

    def make_projection(self, schema: Any, row_count: int, name: str) -> "Projection":
        """Select the columns, and register their extension types.

        Call this method before opening a reader.
        """
        from mrfast.formats.table import projection
        from mrfast.formats.table.arrow_values import register_pandas_types

        implied = projection.find_range_index(schema, row_count)
        implied |= projection.find_partition_columns(schema, self.partition)
        stored_names = schema.names
        names = [*stored_names, *(column for column in implied if column not in stored_names)]
        selected = select_columns(names, self.columns, self.used_columns, name)
        check_unique_columns(selected, names, name)
        result = projection.Projection(selected, implied)
        register_pandas_types(schema, result.stored_names, name)
        return result

    def read_batches(self, span: Span, name: str, *, by_row: bool = False) -> Batches:
        import pyarrow as pa

        file = MappedInput(span, name)
        if file.size == 0:
            raise InputError(name, f"the file has 0 bytes; expected {self.signature_name} data")
        released_bytes = 0
        try:
            for batch, first_row, progress in self.read_rows(file, by_row):
                bytes_read = int(progress * (span.end - span.start))
                yield Batch(batch, span.line_offset + first_row, bytes_read)
                if bytes_read - released_bytes >= RELEASE_BYTES:
                    file.release_pages()
                    released_bytes = bytes_read
        # With a corrupt footer, a batch may lack a column of the schema, which is a KeyError.
        except (pa.ArrowException, OSError, UnicodeDecodeError, KeyError, InputError) as error:
            raise self._explain_error(file, error) from None

    def _explain_error(self, file: MappedInput, error: Exception) -> InputError:
        from mrfast.formats.input.signatures import HEAD_BYTES, identify_content

        # Pyarrow's errors for invalid data have no errno.
        if isinstance(error, OSError) and error.errno:
            cause = (
                f"writing a spill file in {context.temporary_directory} failed: {error.strerror}"
            )
            return InputError(file.name, cause)
        signature = identify_content(file.read(0, HEAD_BYTES))
        if signature is not None and signature.name != self.signature_name:
            return InputError(file.name, signature.message)
        return error if isinstance(error, InputError) else InputError(file.name, str(error).strip())

    def create_source(self, span: Span, name: str) -> _core.Source:
        return _core.ChainedSource(
            (self.create_row_source(batch, name, first_row), bytes_read)
            for batch, first_row, bytes_read in self.read_batches(span, name, by_row=True)
        )

    def create_row_source(
        self, batch: Any, name: str, first_row: int, rows: range | None = None
    ) -> _core.Source:
        has_mapper = self.used_columns is not None
        return create_batch_source(
            batch, name, first_row, self.row_shape, rows=rows, for_mapper=has_mapper
        )

    def create_span_split(self, file: InputFile, span: Span) -> Split:
        return ColumnarSplit(self, file, span)


class ColumnarSplit(SpanSplit):
    format: ColumnarInput
    loads_arrow = True

    @property
    def always_loads_arrow(self) -> bool:
        return self.format.always_loads_arrow

    def open_filtered(self, row_filter: RowGroupFilter) -> _core.Source:
        return self.format.with_row_filter(row_filter).create_source(self.span, self.name)

    def read_batches(self) -> Batches:
        return self.format.read_batches(self.span, self.name)
