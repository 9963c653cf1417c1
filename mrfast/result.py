"""The return type of `mrfast.run` and `mrfast.read`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from mrfast._native import _core, _loops
from mrfast._native.callbacks.runs import Run
from mrfast.coordinator.directories import create_local_temporary_directory
from mrfast.errors import UsageError
from mrfast.formats.base import SplitProvider
from mrfast.formats.pairs import PairSplit
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.options import parse_location
from mrfast.output import report_file
from mrfast.output.committer import TemporaryOutput
from mrfast.storage import get_file_system, resolve_output
from mrfast.storage.file_system import DirectoryHandle
from mrfast.system import machine
from mrfast.tasks import bad_records

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from mrfast.formats.table.schema import TableSchema
    from mrfast.output.reader import OutputReader


class Result(SplitProvider):
    """A finished job. Iteration lazily reads its (key, value) pairs with their original types.

    `counters` holds the user counters and the built-in ones. The pairs are stored in the directory
    `output` if it is set, or else in a temporary directory until the result is closed or
    garbage-collected.
    """

    def __init__(
        self,
        counters: Counter[str],
        *,
        temporary_output: TemporaryOutput | None = None,
        output: str | None = None,
    ) -> None:
        self.counters = counters
        self.output = output
        self._directory = None if output is None else get_file_system(output).to_absolute(output)
        self._temporary_output = temporary_output
        self._output_name = MAIN_OUTPUT
        self._allows_text = False
        # The pairs of `output` in the native run format, copied to a temporary file on first use.
        self._native_copy: tuple[DirectoryHandle, Run] | None = None

    @property
    def outputs(self) -> dict[str, "Result"]:
        """The result of each of the job's `named_outputs`."""
        if self._output_name != MAIN_OUTPUT:
            return {}
        if self._directory is None:
            names = list(self._get_temporary_output().named_runs)
        else:
            report = _read_report(self._directory)
            names = report["parts"] if report["output"].get("named") else []
        return {name: self._select_output(name) for name in names if name != MAIN_OUTPUT}

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return chain.from_iterable(self._iterate_batches())

    def _iterate_batches(self) -> Iterator[Iterable[tuple[Any, Any]]]:
        if self._directory is not None:
            yield self._open_reader(self._directory).read_pairs()
            return
        for split in self.get_splits():
            self._get_temporary_output()
            yield from iter(split.open().next, [])

    def to_arrow(self, columns: Iterable[str] | None = None) -> "pa.Table":
        """Return the pairs as a table with the schema of Parquet output, named by `columns`."""
        return self._build_table(columns)[0]

    def to_pandas(self, columns: Iterable[str] | None = None) -> "pd.DataFrame":
        """Return `to_arrow()` as a DataFrame. Nullable ints are Int64; containers are objects."""
        from mrfast.output import dataframes

        return dataframes.to_pandas(*self._build_table(columns))

    def to_numpy(self) -> tuple["np.ndarray", "np.ndarray"]:
        """Return arrays of the keys and the values. Sequences of numbers become a matrix."""
        from mrfast.output import dataframes

        return dataframes.to_numpy(*self._build_table(None))

    def bad_records(self) -> Iterator[dict[str, Any]]:
        """Yield the file, location, error and text of each record skipped by `max_bad_records`."""
        if self.counters[bad_records.SKIPPED_COUNTER]:
            directory = self._directory or self._get_temporary_output().directory
            yield from bad_records.read_entries(os.path.join(directory, bad_records.FILE_NAME))

    def get_splits(self) -> list[PairSplit]:
        """Return the pairs as input splits, which are valid until this result is closed."""
        if self._directory is None:
            temporary_output = self._get_temporary_output()
            runs = (
                temporary_output.runs
                if self._output_name == MAIN_OUTPUT
                else temporary_output.named_runs[self._output_name]
            )
        else:
            # An interrupted job removes the copy that it created.
            if self._native_copy is None or not os.path.exists(self._native_copy[0].path):
                self._native_copy = _copy_pairs(self._open_reader(self._directory).read_pairs())
            runs = [self._native_copy[1]]
        return [PairSplit(self.output or "an earlier result", run) for run in runs]

    def _build_table(self, columns: Iterable[str] | None) -> tuple["pa.Table", "TableSchema"]:
        from mrfast.formats.table.schema import check_columns
        from mrfast.output import dataframes

        names = check_columns(columns)
        if self._directory is not None:
            reader = self._open_reader(self._directory)
            names = names or reader.columns
            if reader.is_arrow and len(names or ()) == len(reader.schema.names):
                layout = reader.schema._replace(names=names or ())
                return reader.read_table().rename_columns(layout.names), layout
        return dataframes.build_table(self.get_splits(), names, machine.get_core_count())

    def _select_output(self, name: str) -> "Result":
        result = Result(self.counters, temporary_output=self._temporary_output, output=self.output)
        result._directory, result._output_name, result._allows_text = (
            self._directory,
            name,
            self._allows_text,
        )
        return result

    def _open_reader(self, directory: str) -> "OutputReader":
        from mrfast.output.reader import OutputReader

        report = _read_report(directory)
        if report["output"].get("named"):
            report = _read_report(directory := os.path.join(directory, self._output_name))
        reader = OutputReader(
            [os.path.join(directory, n) for n in report["parts"]], report["output"]
        )
        if not reader.is_arrow and not self._allows_text:
            raise UsageError(
                f"the pairs were written to {self.output} as text; omit output= to read them"
                " with their types, or use mrfast.read"
            )
        return reader

    def _get_temporary_output(self) -> TemporaryOutput:
        if self._temporary_output is None or not os.path.exists(self._temporary_output.directory):
            raise UsageError("the result is closed")
        return self._temporary_output

    def close(self) -> None:
        """Remove the temporary files, including those of the named outputs."""
        if self._temporary_output is not None and self._output_name == MAIN_OUTPUT:
            self._temporary_output.remove_staging()
        if self._native_copy is not None:
            self._native_copy[0].cleanup()
        self._temporary_output = self._native_copy = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._temporary_output is None or not os.path.exists(self._temporary_output.directory):
            return f"<mrfast.Result {'closed' if self.output is None else 'in ' + self.output}>"
        pair_count = sum(split.run.record_count for split in self.get_splits())
        return f"<mrfast.Result of {pair_count:,} pairs>"


def read(folder: str | os.PathLike[str]) -> Result:
    """Open `folder`, the output directory of an earlier job, or raise UsageError."""
    name = resolve_output(parse_location(folder))
    result = Result(Counter(_read_report(name)["counters"]), output=name)
    result._allows_text = True
    return result


def _read_report(directory: str) -> dict[str, Any]:
    if report_file.list_parts(directory) is None:
        if not get_file_system(directory).is_local:
            # If the request for the report failed, this raises an error with the cause.
            report_file.read_report(os.path.join(directory, report_file.FILE_NAME))
        raise UsageError(
            f"{directory} is not an mrfast output: it has no readable {report_file.FILE_NAME}"
        )
    return report_file.read_report(directory)


def _copy_pairs(pairs: Iterable[tuple[Any, Any]]) -> tuple[DirectoryHandle, Run]:
    directory = create_local_temporary_directory(None)
    sink = _core.PairSink(os.fsencode(os.path.join(directory.path, "pairs")))
    _loops.Output(sink).write(pairs)
    sink.close()
    return directory, sink.run
