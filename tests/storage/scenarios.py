"""Small jobs for the fault sweeps, and their expected results."""

import gzip
import io
import os
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

import mrfast
from mrfast.cli.commands.sort import run_command as sort_command
from mrfast.storage.remote.commit_marker import MARKER_NAME


class Scenario(NamedTuple):
    run: Callable  # takes the root URL, and returns the pairs unless the job has an output
    files: dict
    expected: object  # the pairs, or the content of each output file except the reports
    earlier_run: Callable | None = None  # writes the output that `run` replaces


def _map_line(_, line):
    yield line, 1


def _map_to_named_output(_, line):
    yield line, 1
    yield mrfast.to("copy", line, 2)


def _sum_counts(key, counts):
    yield key, sum(counts)


def _read_inputs(*paths, **options):
    def run(root):
        job = mrfast.Job(mapper=_map_line)
        urls = [f"{root}/{path}" for path in paths]
        return [key for key, _ in mrfast.run(job, *urls, workers=1, **options)]

    return run


def write_output(text, mapper=_map_line, **job_options):
    """Return a job that writes one part for each character of `text`."""

    def run(root):
        with open(path := os.path.join(os.environ["TMPDIR"], "in.txt"), "w") as file:
            file.writelines(f"{character}\n" for character in text)
        job = mrfast.Job(mapper=mapper, **job_options)
        mrfast.run(job, path, output=f"{root}/out", overwrite=True, split_size=2, workers=1)

    return run


def _sort_in_place(root):
    sort_command.main([f"{root}/out", "-o", f"{root}/out", "-q"], standalone_mode=False)


def _spill_remotely(root):
    job = mrfast.Job(mapper=_map_line, reducer=_sum_counts)
    return list(mrfast.run(job, f"{root}/in.txt", tmp_dir=f"{root}/tmp", workers=1))


def _make_parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = io.BytesIO()
    pq.write_table(pa.table({"n": [1, 2]}), file, row_group_size=1)
    return file.getvalue()


def _write_named_outputs(text):
    return write_output(text, _map_to_named_output, named_outputs=["copy"])


def _list_parts(text, directory="out", value=1):
    parts = {f"{directory}/part-{i:05d}": f"{c}\t{value}\n".encode() for i, c in enumerate(text)}
    return {**parts, f"{directory}/_SUCCESS": b""}


_LOGS = {"logs/a/1.txt": b"a\n", "logs/b/2.txt": b"b\n", "logs/b/3.log": b"c\n"}
_TWO_MEMBERS = gzip.compress(b"a\n") + gzip.compress(b"b\n")

# Each function creates its Scenario on demand, so that only the Parquet scenario imports pyarrow.
INPUT_SCENARIOS = {
    "glob": lambda: Scenario(_read_inputs("logs/*/*.txt"), _LOGS, ["a", "b"]),
    "directory": lambda: Scenario(_read_inputs("logs"), _LOGS, ["a", "b", "c"]),
    "compressed": lambda: Scenario(_read_inputs("in.gz"), {"in.gz": _TWO_MEMBERS}, ["a", "b"]),
}
OUTPUT_SCENARIOS = {
    "new_output": lambda: Scenario(write_output("a"), {}, _list_parts("a")),
    "overwrite": lambda: Scenario(write_output("a"), {}, _list_parts("a"), write_output("xy")),
    "named_outputs": lambda: Scenario(
        _write_named_outputs("a"),
        {},
        {**_list_parts("a", "out/main"), **_list_parts("a", "out/copy", 2), "out/_SUCCESS": b""},
        _write_named_outputs("x"),
    ),
    "sort_in_place": lambda: Scenario(_sort_in_place, {"out": b"b\nc\na\n"}, {"out": b"a\nb\nc\n"}),
    "remote_spills": lambda: Scenario(
        _spill_remotely, {"in.txt": b"b\na\nb\n"}, [("a", 1), ("b", 2)]
    ),
}
PARQUET_SCENARIOS = {
    "parquet": lambda: Scenario(
        lambda root: [row for _, row in mrfast.run(mrfast.Job(), f"{root}/in.parquet", workers=1)],
        {"in.parquet": _make_parquet()},
        [{"n": 1}, {"n": 2}],
    ),
}
SCENARIOS = INPUT_SCENARIOS | OUTPUT_SCENARIOS | PARQUET_SCENARIOS


def select_output(files, directory="out"):
    """Return the output at `directory` as if it were at "out", without temporary files."""
    return {
        "out" + path.removeprefix(directory): content
        for path, content in files.items()
        if f"{path}/".startswith(f"{directory}/")
        if not re.search(rf"/\.mrfast-|/{MARKER_NAME}", path.removeprefix(directory))
    }


def remove_reports(files):
    return {p: content for p, content in files.items() if posixpath.basename(p) != "_report.json"}
