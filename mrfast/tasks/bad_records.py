"""The records that `--max-bad-records` lets a job skip. They are saved as JSON Lines."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mrfast._native import _core, _loops
from mrfast.errors import RecordError, add_path_to_errors, format_short_repr
from mrfast.storage import open_reader
from mrfast.tasks.failure import TaskError, create_failure

FILE_NAME = "_bad_records.jsonl"
SKIPPED_COUNTER = "MAP_SKIPPED_RECORDS"


class SkippedRecords(NamedTuple):
    """The file of one task's bad records."""

    path: str
    record_count: int
    last_description: str  # the last record's file, location and error


def format_limit_error(limit: int) -> str:
    return f"the number of bad records exceeds the {limit:,} that --max-bad-records allows"


class RecordSkipper:
    """Saves up to `limit` bad records of one map task, in files whose paths start with `path`."""

    def __init__(self, limit: int, path: str) -> None:
        self._limit = limit
        self._path = f"{path}-bad"
        # This file buffers the current record's pairs.
        self.buffer_path = os.fsencode(f"{path}-held")
        self.skipped: SkippedRecords | None = None

    @property
    def skipped_count(self) -> int:
        return self.skipped.record_count if self.skipped else 0

    def skip_record(
        self, loop: _loops.MapLoop, name: str, source: _core.Source, error: Exception
    ) -> None:
        """Save the current record of `loop`, from the input `name`. Fails the task at the limit."""
        import json

        count = self.skipped_count
        record = loop.record if loop.has_record else source.rejected_record
        location = source.get_cheap_location(loop.record_index)
        if count == self._limit:
            heading = f"map failed at {name}, {location}\n  record: {format_short_repr(record)}"
            failure = create_failure(error, heading)
            raise TaskError(
                failure._replace(message=f"{format_limit_error(count)}: {failure.message}")
            )
        cause = str(error) if isinstance(error, RecordError) else f"{type(error).__name__}: {error}"
        entry = {"file": name, "place": location, "error": cause, "record": _to_text(record)}
        with (
            add_path_to_errors(self._path),
            open(self._path, "a", encoding="utf-8", errors="backslashreplace") as file,
        ):
            file.write(json.dumps(entry, ensure_ascii=False) + "\n")
        self.skipped = SkippedRecords(self._path, count + 1, format_entry(entry))


def _to_text(record: object) -> str | None:
    if isinstance(record, bytes):
        return record.decode(errors="backslashreplace")
    return record if record is None or isinstance(record, str) else repr(record)


def format_entry(entry: dict[str, Any]) -> str:
    return f"{entry['file']}, {entry['place']}: {entry['error'][:200]}"


def save_entries(paths: Iterable[str], directory: str) -> None:
    """Concatenate the tasks' files `paths` into FILE_NAME in `directory`."""
    import shutil

    output_path = os.path.join(directory, FILE_NAME)
    with add_path_to_errors(output_path), open(output_path, "xb") as output_file:
        for path in paths:
            with open_reader(path) as file:
                shutil.copyfileobj(file, output_file)


def print_entries(paths: Iterable[str]) -> None:
    """Write the entries to stderr, as ASCII so that they contain no terminal control codes."""
    import json

    sys.stderr.writelines(
        f"{json.dumps(entry)}\n" for path in paths for entry in read_entries(path)
    )
    sys.stderr.flush()


def read_entries(path: str) -> Iterator[dict[str, Any]]:
    import json

    with open_reader(path) as file:
        yield from map(json.loads, file)
