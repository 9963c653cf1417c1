"""Tables, frames and arrays as input.

The coordinator writes them to Arrow stream chunk files, unless it shares them with its forks.
"""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any

from mrfast._native import _core
from mrfast.errors import InputError, UsageError, add_path_to_errors
from mrfast.formats.arrow_input import ArrowInput
from mrfast.formats.base import Chunk, InMemorySplit, Split, make_chunk_path, select_columns
from mrfast.formats.files import InputFile
from mrfast.formats.input.spans import Span
from mrfast.formats.objects.shared_tables import iter_row_sources, share_batches
from mrfast.formats.table.columnar import check_unique_columns

# A task holds a chunk in memory, and the chunk should still be in the CPU cache when it is mapped.
CHUNK_BYTES = 4 << 20
# The structures that describe this many exported Polars arrays take about 20 MB.
MAX_SHARED_ARRAYS = 20_000

_UsedColumns = Collection[str] | None  # see InputFormat.with_used_columns()


class _ChunkInput(ArrowInput):
    """Reads rows with nanoarrow, which imports in a sixth of pyarrow's time."""

    always_loads_arrow = False

    def create_source(self, span: Span, name: str) -> _core.Source:
        from nanoarrow import c_array_stream, ipc

        try:
            with ipc.InputStream.from_path(os.fsdecode(span.path)) as stream:
                batches = list(c_array_stream(stream))
        except RuntimeError:  # nanoarrow lacks a few types, such as list views
            return super().create_source(span, name)
        size, row_count = os.path.getsize(span.path), sum(map(len, batches))
        rows = range(row_count * span.start // size, row_count * span.end // size)
        return _core.ChainedSource(
            iter_row_sources(self, name, batches, rows, span.line_offset, span.end - span.start)
        )


class _TableSplit(InMemorySplit):
    """An in-memory table. If `is_single_column`, a record is the value of its only column."""

    loads_arrow = True

    def __init__(
        self, name: str, data: Any, used_columns: _UsedColumns, *, is_single_column: bool = False
    ) -> None:
        super().__init__(name)
        self._data = data
        self._used_columns = None if is_single_column else used_columns
        self._format = _ChunkInput().with_used_columns(self._used_columns)
        if is_single_column:
            self._format.row_shape = _core.RowShape.SINGLE
        self._row_count = 0

    def _select_columns(self, names: Sequence[str]) -> list[str] | None:
        """Return the names of the columns to read, or None to read all."""
        selected = list(select_columns(names, None, self._used_columns, self.name))
        check_unique_columns(selected, names, self.name)
        return selected if 0 < len(selected) < len(names) else None

    def _share_batches(self, batches: Sequence[Any], size: int, cleanup: ExitStack) -> Split:
        # A column of nulls has rows but no bytes.
        return share_batches(self.name, self._format, batches, max(size, 1), cleanup)

    def _make_chunk(self, path: str, row_count: int) -> Chunk:
        file = InputFile(self.name, "", 0, (0, 0), 0, is_stream=True)
        span = Span(os.fsencode(path), 0, os.path.getsize(path), line_offset=self._row_count)
        self._row_count += row_count
        return Chunk(self._format.create_span_split(file, span), path)


class _ArrowBatchSplit(_TableSplit):
    """A table whose `data` is a list of pyarrow.RecordBatch, or an iterable to read only once."""

    def share_with_forks(self, cleanup: ExitStack) -> Split | None:
        if self.has_batch_mapper or not isinstance(self._data, list):
            return None
        batches: list[Any] = []
        size = 0
        for batch in self._iter_projected_batches():
            size += (batch_size := batch.nbytes)
            max_rows = _compute_chunk_rows(batch.num_rows, batch_size)
            batches += (batch.slice(start, max_rows) for start in range(0, len(batch), max_rows))
        return self._share_batches(batches, size, cleanup)

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        import pyarrow as pa

        slices = self._iter_slices()
        batch_slice = next(slices, None)
        while batch_slice is not None:
            path, schema, row_count = make_chunk_path(directory), batch_slice.schema, 0
            with (
                add_path_to_errors(path),
                open(path, "wb") as file,
                pa.ipc.new_stream(file, schema) as writer,
            ):
                while (
                    batch_slice is not None
                    and batch_slice.schema == schema
                    and file.tell() < CHUNK_BYTES
                ):
                    writer.write_batch(batch_slice)
                    row_count += batch_slice.num_rows
                    batch_slice = next(slices, None)
            yield self._make_chunk(path, row_count)

    def _iter_projected_batches(self) -> Iterator[Any]:
        for batch in self._data:
            selected = self._select_columns(batch.schema.names)
            yield batch.select(selected) if selected else batch

    def _iter_slices(self) -> Iterator[Any]:
        from mrfast.formats.table.arrow_slices import BATCH_ROWS

        for batch in self._iter_projected_batches():
            max_rows = min(BATCH_ROWS, _compute_chunk_rows(batch.num_rows, batch.nbytes))
            for start in range(0, batch.num_rows, max_rows):
                yield _prepare_for_chunk(batch.slice(start, max_rows))


class _PolarsFrameSplit(_TableSplit):
    """A Polars frame. Polars writes the chunks, so that the caller need not import pyarrow."""

    def _project_frame(self) -> Any:
        polars, data = sys.modules["polars"], self._data
        if selected := self._select_columns(data.collect_schema().names()):
            data = data.select(polars.selectors.by_name(selected))
        for column, dtype in data.collect_schema().items():
            # Objects would be written as their addresses, and Arrow has no 128-bit integers.
            if unsupported := _find_polars_type(dtype, ("Object", "Int128", "UInt128")):
                raise _make_conversion_error(
                    self.name, f"column {column!r} holds {unsupported}", "to_dicts()"
                )
        return data

    def share_with_forks(self, cleanup: ExitStack) -> Split | None:
        if self.has_batch_mapper or _is_instance(self._data, "polars", "LazyFrame"):
            return None
        from nanoarrow import c_array_stream

        frame = self._project_frame()
        # A fork must not call Polars, so all batches are exported here, and none may be a copy.
        # Polars copies the dictionary of a categorical column, and a slice that spans two chunks.
        if any(_find_polars_type(dtype, ("Categorical", "Enum")) for dtype in frame.dtypes):
            return None
        size = int(frame.estimated_size())
        bounds = {*range(0, len(frame), _compute_chunk_rows(len(frame), size)), len(frame)}
        for column in frame:
            bounds.update(accumulate(column.chunk_lengths()))
        if len(bounds) * frame.width > MAX_SHARED_ARRAYS:
            return None
        slices = (frame.slice(start, end - start) for start, end in pairwise(sorted(bounds)))
        batches = [batch for frame_slice in slices for batch in c_array_stream(frame_slice)]
        return self._share_batches(batches, size, cleanup)

    def write_chunks(self, directory: str, worker_count: int) -> Iterator[Chunk | None]:
        data, without_views = self._project_frame(), sys.modules["polars"].CompatLevel.oldest()
        for frame in (
            data.collect_batches() if _is_instance(data, "polars", "LazyFrame") else [data]
        ):
            for batch_slice in frame.iter_slices(
                _compute_chunk_rows(len(frame), frame.estimated_size())
            ):
                path = make_chunk_path(directory)
                with add_path_to_errors(path), open(path, "wb") as file:
                    batch_slice.write_ipc_stream(file, compat_level=without_views)
                yield self._make_chunk(path, len(batch_slice))


def _find_polars_type(dtype: Any, type_names: Collection[str]) -> str | None:
    """Return the first of `type_names` that `dtype` is or contains."""
    if (name := dtype.base_type().__name__) in type_names:
        return str(name)
    inner = [dtype.inner] if hasattr(dtype, "inner") else []
    children = inner or [field.dtype for field in getattr(dtype, "fields", ())]
    return next(filter(None, (_find_polars_type(child, type_names) for child in children)), None)


def _compute_chunk_rows(row_count: int, size: int) -> int:
    return max(1, CHUNK_BYTES * row_count // max(size, 1))


def _prepare_for_chunk(batch: Any) -> Any:
    import pyarrow as pa

    # A slice of string views would be written with all the strings of its complete array.
    without_views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    for index, field in enumerate(batch.schema):
        is_dictionary = pa.types.is_dictionary(field.type)
        if is_dictionary and isinstance(field.type.value_type, pa.BaseExtensionType):
            # nanoarrow would apply the extension type to the indices, as in a column of pd.cut().
            column = batch.column(index).dictionary_decode()
        elif not isinstance(field.type, pa.BaseExtensionType) and field.type in without_views:
            column = batch.column(index).cast(without_views[field.type])
        else:
            continue
        batch = batch.set_column(index, field.with_type(column.type), column)
    # pandas' metadata has a RangeIndex that describes the complete table.
    return batch.replace_schema_metadata()


def _is_instance(item: object, module: str, *class_names: str) -> bool:
    """isinstance() without importing `module`: an unloaded module has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(
        item, tuple(getattr(loaded, name) for name in class_names)
    )


def is_array(item: object) -> bool:
    return _is_instance(item, "numpy", "ndarray")


def is_pandas_object(item: object) -> bool:
    return _is_instance(item, "pandas", "DataFrame", "Series", "Index")


def create_table_split(name: str, item: Any, used_columns: _UsedColumns) -> InMemorySplit | None:
    """Return the split for `item`, or None if `item` has no Arrow representation."""
    if is_array(item):
        from mrfast.formats.table.numpy_arrays import has_arrow_type

        if not has_arrow_type(item):
            return None
        return _ArrowBatchSplit(
            name,
            _convert_numpy_to_batches(name, item),
            used_columns,
            is_single_column=not item.dtype.names,
        )
    if is_pandas_object(item):
        return _ArrowBatchSplit(
            name,
            convert_pandas_to_batches(name, item, used_columns),
            used_columns,
            is_single_column=item.ndim == 1,
        )
    if _is_instance(item, "polars", "DataFrame", "LazyFrame"):
        return _PolarsFrameSplit(name, item, used_columns)
    if _is_instance(item, "polars", "Series"):
        return _PolarsFrameSplit(name, item.to_frame("value"), used_columns, is_single_column=True)
    if _is_instance(item, "pyarrow", "Array", "ChunkedArray"):
        table = sys.modules["pyarrow"].table({"value": item})
        return _ArrowBatchSplit(name, table.to_batches(), used_columns, is_single_column=True)
    if _is_instance(item, "pyarrow.dataset", "Dataset"):
        columns = list(select_columns(item.schema.names, None, used_columns, name))
        item = item.scanner(columns=columns or None, batch_readahead=2, fragment_readahead=1)
    if _is_instance(item, "pyarrow.dataset", "Scanner"):
        return _ArrowBatchSplit(name, item.to_batches(), used_columns)
    if hasattr(item, "__arrow_c_stream__"):
        import pyarrow as pa

        batches = pa.RecordBatchReader.from_stream(item)
        is_in_memory = isinstance(item, pa.Table | pa.RecordBatch)
        return _ArrowBatchSplit(name, list(batches) if is_in_memory else batches, used_columns)
    return None


def convert_pandas_to_batches(name: str, data: Any, used_columns: _UsedColumns) -> Iterable[Any]:
    import pyarrow as pa

    from mrfast.formats.objects.pandas_frames import convert_to_table

    try:
        return list(convert_to_table(data, used_columns).to_batches())
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise _make_conversion_error(
            name, "; ".join(map(str, error.args)), "to_dict('records')"
        ) from None


def _make_conversion_error(name: str, cause: str, method: str) -> UsageError:
    hint = f"pass the records that {method} or to_list() returns instead"
    return UsageError(f"{name} cannot be converted to Arrow ({cause}); {hint}")


def _convert_numpy_to_batches(name: str, array: Any) -> Iterator[Any]:
    import pyarrow as pa

    from mrfast.formats.table.numpy_arrays import ConversionError, convert_to_arrow

    fields, max_rows = array.dtype.names, _compute_chunk_rows(len(array), array.nbytes)
    for start in range(0, len(array), max_rows):
        batch_slice = array[start : start + max_rows]
        columns = (
            {field: batch_slice[field] for field in fields} if fields else {"value": batch_slice}
        )
        try:
            columns = {field: convert_to_arrow(column, field) for field, column in columns.items()}
        except ConversionError as error:
            raise InputError(name, str(error)) from None
        yield pa.record_batch(columns)
