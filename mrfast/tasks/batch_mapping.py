"""Presents the pairs that a batch_mapper returns as a native Source."""

from collections.abc import Callable, Iterator
from functools import partial

from mrfast._native import _core, _loops
from mrfast.errors import InputError
from mrfast.formats.base import Batches, Split
from mrfast.formats.batches import convert_to_batches, create_pair_source
from mrfast.job.spec import Function
from mrfast.tasks.failure import add_error_context

# The handler receives the input's name, its source and the error of a malformed record. If the
# handler returns, the record is skipped.
BadRecordHandler = Callable[[str, _core.Source, Exception], None]


def _raise_input_error(input_name: str, source: _core.Source, error: Exception) -> None:
    raise InputError(f"{input_name}, {source.get_location(0)}", str(error))


class BatchMapperSource:
    def __init__(self, batch_mapper: Function, handle_bad_record: BadRecordHandler | None) -> None:
        self._batch_mapper = batch_mapper
        self._handle_bad_record = handle_bad_record or _raise_input_error
        self.row_count = 0

    def open(self, split: Split) -> _core.Source:
        return _core.ChainedSource(self._map_batches(split))

    def _read_batches(self, split: Split) -> Batches:
        if (batches := split.read_batches()) is not None:
            return batches
        source = split.open()
        handle_error = partial(self._handle_bad_record, split.name, source)
        return convert_to_batches(source, handle_error, split.has_fixed_schema)

    def _map_batches(self, split: Split) -> Iterator[tuple[_core.Source, int]]:
        for batch in self._read_batches(split):
            self.row_count += batch.rows.num_rows
            with add_error_context("batch_mapper", lambda: f" on a batch of {split}"):
                returned = self._batch_mapper(batch.rows)
                results = returned if isinstance(returned, Iterator) else [returned]
                sources = [create_pair_source(arrays) for arrays in results if arrays is not None]
            yield from ((source, batch.bytes_read) for source in sources)
            _loops.report_progress()
