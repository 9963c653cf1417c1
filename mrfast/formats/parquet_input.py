"""Parquet input. A split reads the row groups whose middle row is in its fraction of the rows.

If the pages of all selected columns do not fit the task's decode memory together, a row group is
decoded a few columns at a time into a spill file, from which its rows are then assembled.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from mrfast._native import _loops
from mrfast.errors import InputError, UsageError
from mrfast.formats.base import RowGroupFilter
from mrfast.formats.files import InputFile
from mrfast.formats.input.decode_memory import (
    MIB,
    SpillFile,
    get_decode_memory,
    get_max_column_memory,
    get_memory_pool,
)
from mrfast.formats.table.columnar import ColumnarInput, Rows
from mrfast.formats.table.mapped_input import MappedInput, check_not_concatenated
from mrfast.formats.table.parquet_memory import (
    COLUMN_OVERHEAD_BYTES,
    FOOTER_EXPANSION,
    MAX_CHUNK_EXPANSION,
    SAMPLE_PAGE_COUNT,
    TRAILER_BYTES,
    ColumnChunk,
    read_footer_size,
    sample_min_memory,
)
from mrfast.storage import open_reader

MAGIC = b"PAR1"
# A decoded batch stays in the L2 cache until the mapper has read it, yet amortizes a Python call.
BATCH_BYTES = 2 << 20
MAX_BATCH_ROWS = 32 << 10
# Unlike a batch_mapper, a mapper creates no temporary arrays, so its batches can be longer.
MAX_MAPPER_BATCH_ROWS = 64 << 10
# This many rows are enough to estimate the row size, and few enough for rows of 100 KB.
FIRST_BATCH_ROWS = 128
# A string column with fewer bytes per value in the file is dictionary-encoded, and is read as a
# dictionary array.
ENCODED_STRING_BYTES = 3
# In a smaller file, parsing the footer again takes longer than widening the decimals to 128 bits.
MIN_RAW_DECIMAL_ROWS = 100_000
# Later pages of a column are assumed to be at most this many times as large as its first.
SAMPLE_MARGIN = 4
# Row groups whose chunk sizes differ by less than this fraction are assumed to have similar pages.
SIMILAR_SIZE_TOLERANCE = 0.05


class ParquetInput(ColumnarInput):
    """Reads (row number, dict by column name) pairs.

    `int96_unit`, "us" or "ns", fixes the unit of INT96 timestamps. ColumnarInput describes the
    other options.
    """

    signature_name = "parquet"

    def __init__(
        self,
        *,
        columns: Iterable[str] | str | None = None,
        hive_partitioning: bool | str = True,
        allow_table_files: bool | str = False,
        int96_unit: str | None = None,
    ) -> None:
        super().__init__(
            columns=columns,
            hive_partitioning=hive_partitioning,
            allow_table_files=allow_table_files,
        )
        if int96_unit not in (None, "us", "ns"):
            raise UsageError(f"int96_unit: expected 'us' or 'ns', got {int96_unit!r}")
        self.int96_unit = int96_unit

    def estimate_min_memory(self, file: InputFile, available_bytes: int) -> int:
        def select_columns(names: list[str]) -> list[str]:
            requested = names if self.columns is None else self.columns
            used_columns = self.used_columns
            available = {*requested, *self.partition.get_values()}
            is_projected = used_columns is not None and available.issuperset(used_columns)
            selected = set(used_columns or ()) if is_projected else set(requested)
            return [name for name in names if name in selected]

        with open_reader(file.path, 0) as stream:
            return sample_min_memory(stream, select_columns, available_bytes)

    def read_rows(self, file: MappedInput, by_row: bool) -> Rows:
        parquet = _ParquetFile(file)
        metadata = parquet.metadata
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        starts = [0, *accumulate(group.num_rows for group in groups)]
        if file.span.start == 0:
            parquet.check_single_file()
        projection = self.make_projection(parquet.schema, starts[-1], file.name)
        low, high = file.get_row_range(starts[-1])
        group_indices = [
            index
            for index, group in enumerate(groups)
            if group.num_rows and low <= starts[index] + group.num_rows // 2 < high
        ]
        if not group_indices:
            return
        parquet.select_columns(projection.stored_names, groups[group_indices[0]], by_row)
        start, end = starts[group_indices[0]], starts[group_indices[-1] + 1]
        constants = {
            name: value
            for name, value in self.partition.get_values().items()
            if name in projection.implied_names
        }
        row_filter = self.row_filter
        # Consecutive proofs find their code in the CPU cache. A successful one is repeated when its
        # group is reached, since the preceding rows may have changed the job's state.
        candidates = {
            index
            for index in group_indices
            if row_filter and parquet.can_skip_row_group(index, row_filter, constants)
        }
        for index in group_indices:
            is_candidate = index in candidates
            if (
                is_candidate
                and row_filter
                and parquet.can_skip_row_group(index, row_filter, constants)
            ):
                row_filter.count_skipped_group(groups[index].num_rows)
                continue
            row_index = starts[index]
            batches = parquet.read_row_group(index)
            if parquet.has_int96:
                batches = self._decode_int96(batches, parquet.schema, row_index, file.name)
            for batch in batches:
                progress = (row_index + batch.num_rows - start) / (end - start)
                yield projection.project_batch(batch, row_index), row_index, progress
                row_index += batch.num_rows
            if row_index != starts[index + 1]:  # pyarrow stops early without an error
                raise InputError(
                    file.name,
                    f"row group {index} is corrupt: expected {groups[index].num_rows} rows, but"
                    f" decoded {row_index - starts[index]}",
                )

    def _decode_int96(
        self, batches: Iterator[Any], schema: Any, row_index: int, name: str
    ) -> Iterator[Any]:
        from mrfast.formats.table.parquet_int96 import Int96RangeError, decode_int96

        try:
            for batch in batches:
                for decoded in decode_int96(batch, schema, self.int96_unit):
                    yield decoded
                    row_index += decoded.num_rows
        except Int96RangeError as error:
            raise InputError(
                f"{name}, row {row_index + 1}",
                f"column {error.args[0]!r} needs nanosecond precision, but has an INT96 timestamp"
                " outside the years 1677 to 2262; pass --input-option int96_unit=us to truncate to"
                " microseconds",
            ) from None


class _ParquetFile:
    """An open Parquet file.

    Call select_columns() before read_row_group(). INT96 columns are read as 12-byte strings.
    """

    def __init__(self, file: MappedInput) -> None:
        self._file = file
        reader = _open_reader(file.buffer)
        self.metadata = reader.metadata
        self.schema = reader.schema_arrow
        self._paths = reader.column_paths
        # The latest result of _divide_columns(), and the chunk sizes of its row group.
        self._column_sets: list[list[str]] = []
        self._divided_sizes: list[int] = []
        self._footer_size = read_footer_size(file.read, file.size)
        self._footer_offset = file.size - TRAILER_BYTES - self._footer_size
        self._max_bytes = get_decode_memory() - FOOTER_EXPANSION * self._footer_size

    def check_single_file(self) -> None:
        group_count, data_end = self.metadata.num_row_groups, 0
        if group_count and self._paths:
            last_group = self.metadata.row_group(group_count - 1)
            data_end = _describe_chunk(last_group, len(self._paths) - 1).end
        check_not_concatenated(self._file, self._footer_offset - data_end, MAGIC)

    def select_columns(self, names: Sequence[str], first_group: Any, by_row: bool) -> None:
        self._leaves_by_name: dict[str, list[int]] = {name: [] for name in names}
        for leaf, path in enumerate(self._paths):
            self._leaves_by_name.get(path[0], []).append(leaf)
        self._leaves = self._get_leaves(names)
        self._max_rows = MAX_MAPPER_BATCH_ROWS if by_row else MAX_BATCH_ROWS
        chunks = {leaf: first_group.column(leaf) for leaf in self._leaves}
        self.has_int96 = any(chunk.physical_type == "INT96" for chunk in chunks.values())
        flat = [leaf for leaf in self._leaves if by_row and len(self._paths[leaf]) == 1]
        # pyarrow would copy each decimal that is stored as an integer to a 128-bit array.
        self._decimal_types = {
            name: decimal_type
            for name, leaves in self._leaves_by_name.items()
            if by_row
            and self.metadata.num_rows >= MIN_RAW_DECIMAL_ROWS
            and (decimal_type := self._find_narrow_decimal_type(name, leaves))
        }
        is_redeclared = self.has_int96 or self._decimal_types
        self._reader = _open_reader(
            self._file.buffer,
            metadata=self._read_redeclared_metadata() if is_redeclared else self.metadata,
            read_dictionary=[leaf for leaf in flat if _is_dictionary_encoded(chunks[leaf])],
            page_checksum_verification=True,
        )
        schema = self._reader.schema_arrow
        self._row_bytes = _compute_row_bytes([schema.field(name).type for name in names])

    def _find_narrow_decimal_type(self, name: str, leaves: Sequence[int]) -> Any:
        """Return the decimal type with the layout of the column's physical integers, or None."""
        import pyarrow as pa

        data_type = self.schema.field(name).type
        if not pa.types.is_decimal(data_type) or len(leaves) != 1:
            return None
        column = self.metadata.schema.column(leaves[0])
        create_type = {"INT32": pa.decimal32, "INT64": pa.decimal64}.get(column.physical_type)
        return create_type and create_type(column.precision, column.scale)

    def _restore_decimals(self, batch: Any) -> Any:
        """Reinterpret the integers of the decimal columns of `batch`, without copying them."""
        for index, name in enumerate(batch.schema.names if self._decimal_types else ()):
            if name in self._decimal_types:
                batch = batch.set_column(
                    index, name, batch.column(index).view(self._decimal_types[name])
                )
        return batch

    def _read_redeclared_metadata(self) -> Any:
        from mrfast.formats.table.parquet_schema import redeclare_columns

        footer = self._file.read(self._footer_offset, self._footer_offset + self._footer_size)
        try:
            footer = redeclare_columns(footer, self._get_leaves(self._decimal_types))
        except (ValueError, IndexError) as error:
            raise InputError(self._file.name, f"the footer is corrupt: {error}") from None
        return _open_reader(MAGIC + footer + len(footer).to_bytes(4, "little") + MAGIC).metadata

    def _get_leaves(self, names: Iterable[str]) -> list[int]:
        return sorted(leaf for name in names for leaf in self._leaves_by_name[name])

    def can_skip_row_group(
        self, index: int, row_filter: RowGroupFilter, constants: Mapping[str, object]
    ) -> bool:
        """`constants` has the value of each selected partition column."""
        from mrfast.formats.table.parquet_statistics import RowGroupValues

        _loops.report_progress()
        values = RowGroupValues(self.metadata, index, self.schema, self._leaves_by_name, constants)
        return row_filter.ignores_rows(values) and values.are_all_convertible()

    def read_row_group(self, index: int) -> Iterator[Any]:
        group = self.metadata.row_group(index)
        sizes = [group.column(leaf).total_uncompressed_size for leaf in self._leaves]
        max_rows = min(self._max_rows, _fit_row_count(group.num_rows, sum(sizes), BATCH_BYTES))
        upper_bound = MAX_CHUNK_EXPANSION * sum(sizes) + COLUMN_OVERHEAD_BYTES * len(sizes)
        if upper_bound > self._max_bytes:
            if not _are_similar(sizes, self._divided_sizes):
                self._column_sets, self._divided_sizes = self._divide_columns(group), sizes
            if len(self._column_sets) > 1:
                return self._decode_through_spill_file(index, self._column_sets, max_rows)
        return self._decode_columns(index, self._leaves, max_rows, BATCH_BYTES)

    def _divide_columns(self, group: Any) -> list[list[str]]:
        """Return sets of columns that each fit the decode memory or consist of one column.

        Cheaper estimates are tried first.
        """
        read = self._file.read
        chunks = {
            name: [_describe_chunk(group, leaf) for leaf in leaves]
            for name, leaves in self._leaves_by_name.items()
        }
        all_chunks = [chunk for column in chunks.values() for chunk in column]
        if sum(chunk.memory_upper_bound for chunk in all_chunks) <= self._max_bytes:
            return [list(chunks)]
        sampled_size = 0
        for chunk in all_chunks:
            sampled_size += chunk.estimate_memory(read, SAMPLE_PAGE_COUNT)
            self._file.release_pages()
            if SAMPLE_MARGIN * sampled_size > self._max_bytes:
                break
        else:
            return [list(chunks)]
        column_sets: list[list[str]] = []
        free_bytes = 0
        for name, column in chunks.items():
            size = sum(chunk.estimate_memory(read) for chunk in column)
            self._file.release_pages()
            self._check_column_memory(name, size)
            if size > free_bytes:
                column_sets.append([])
                free_bytes = self._max_bytes
            column_sets[-1].append(name)
            free_bytes -= size
        return column_sets

    def _check_column_memory(self, column_name: str, size: int) -> None:
        size += FOOTER_EXPANSION * self._footer_size
        if size > get_max_column_memory():
            raise InputError(
                self._file.name,
                f"decoding the pages of column {column_name!r} takes {-(-size // MIB)} MiB, but"
                f" --memory leaves {get_max_column_memory() // MIB} MiB for that; pass --workers 1"
                f" and a --memory of at least {size // MIB + 128}M",
            )

    def _decode_columns(
        self, index: int, leaves: Sequence[int], max_rows: int, batch_bytes: int
    ) -> Iterator[Any]:
        """Yield batches, each sized from the previous batch, since decoding expands repeated
        values.
        """
        from pyarrow.types import is_dictionary

        if self._row_bytes is not None:
            row_count = min(max_rows, _fit_row_count(1, self._row_bytes, batch_bytes))
            batches = self._reader.iter_batches(row_count, [index], leaves, False)
            yield from map(self._restore_decimals, batches)
            return
        first_rows = min(max_rows, FIRST_BATCH_ROWS)
        for batch in self._reader.iter_batches(first_rows, [index], leaves, False):
            size = sum(array.nbytes for array in batch.columns if not is_dictionary(array.type))
            row_count = _fit_row_count(batch.num_rows, size, batch_bytes)
            self._reader.set_batch_size(min(max_rows, row_count))
            yield self._restore_decimals(batch)

    def _decode_through_spill_file(
        self, index: int, column_sets: list[list[str]], max_rows: int
    ) -> Iterator[Any]:
        """Decode row group `index` through a spill file.

        The spill file holds one Arrow stream for each of `column_sets`.
        """
        from pyarrow import ipc

        from mrfast.formats.table.arrow_slices import concatenate_columns

        spill, offsets = SpillFile(), []
        batch_bytes = BATCH_BYTES // len(column_sets)
        for names in column_sets:
            offsets.append(spill.file.tell())
            writer = None
            for batch in self._decode_columns(
                index, self._get_leaves(names), max_rows, batch_bytes
            ):
                writer = writer or ipc.new_stream(spill.file, batch.schema)
                writer.write_batch(batch)
                self._file.release_pages()
            if writer is not None:
                writer.close()
        buffer = spill.map_buffer()
        for batch in concatenate_columns([ipc.open_stream(buffer[start:]) for start in offsets]):
            yield batch
            spill.release_pages()


def _open_reader(source: Any, **options: Any) -> Any:
    import pyarrow as pa
    from pyarrow._parquet import ParquetReader  # pyarrow.parquet would load all file systems

    reader = ParquetReader(get_memory_pool())
    reader.open(pa.BufferReader(source), arrow_extensions_enabled=True, **options)
    return reader


def _describe_chunk(group: Any, leaf: int) -> ColumnChunk:
    chunk = group.column(leaf)
    return ColumnChunk(
        chunk.data_page_offset,
        chunk.dictionary_page_offset,
        chunk.total_compressed_size,
        chunk.total_uncompressed_size,
        chunk.num_values,
        chunk.physical_type == "BYTE_ARRAY",
    )


def _are_similar(sizes: list[int], other_sizes: list[int]) -> bool:
    return len(sizes) == len(other_sizes) and all(
        abs(size - other) <= SIMILAR_SIZE_TOLERANCE * other
        for size, other in zip(sizes, other_sizes, strict=True)
    )


def _is_dictionary_encoded(chunk: Any) -> bool:
    is_small = chunk.total_uncompressed_size < ENCODED_STRING_BYTES * chunk.num_values
    return bool(is_small and chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page)


def _compute_row_bytes(column_types: Sequence[Any]) -> int | None:
    """Return the size of a decoded row without its dictionaries, or None if that size varies."""
    try:
        return sum(-(-column_type.bit_width // 8) for column_type in column_types)
    except ValueError:
        return None


def _fit_row_count(row_count: int, size: int, batch_bytes: int) -> int:
    """Return how many rows fit `batch_bytes`, if `row_count` rows take `size` bytes."""
    return max(1, batch_bytes * row_count // max(size, 1))
