"""The memory of decompression windows and of long records in streams."""

import gzip
import importlib
import io
import lzma
import sys

import pytest

import mrfast
from mrfast.coordinator.inputs import open_inputs, reserve_reader_memory
from mrfast.formats.compression.codecs import CODECS
from mrfast.options import parse_options
from mrfast.planner.logical_plan import build_logical_plan
from mrfast.tasks.memory_budget import INTERPRETER_BYTES, MIB, make_budget
from tests.formats.reading import get_values
from tests.support import CLI_COMMAND, run_command

IDENTITY = mrfast.Job()
MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def compress_zstd(window_log):
    zstd, file = importlib.import_module(CODECS["zstd"].module), io.BytesIO()
    with zstd.open(
        file, "wb", options={zstd.CompressionParameter.window_log: window_log}
    ) as writer:
        writer.write(b"a\n")
    return file.getvalue()


def compress_xz(window_log):
    options = {"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 1 << window_log}
    return lzma.compress(b"a\n", filters=[options])


@pytest.mark.parametrize(
    ("name", "compress", "window_log"), [("a.zst", compress_zstd, 31), ("a.xz", compress_xz, 27)]
)
def test_window_must_fit_in_memory(write_file, name, compress, window_log):
    path, window_mib = write_file(name, compress(window_log)), 1 << window_log >> 20
    message = f"{window_mib} MiB does not fit in --memory 100M; pass {window_mib + 44}M or more"
    assert get_values(mrfast.run(IDENTITY, path, memory=f"{window_mib + 44}M")) == ["a"]
    with pytest.raises(mrfast.JobError, match=message):
        mrfast.run(IDENTITY, path, memory="100M")


def test_window_of_a_later_frame_must_fit_in_memory(write_file):
    path = write_file("a.zst", compress_zstd(20) + compress_zstd(28))
    with pytest.raises(mrfast.JobError, match=r"zstd window.* does not fit in --memory 64M"):
        mrfast.run(IDENTITY, path, memory="64M")


@pytest.mark.parametrize(("window_log", "worker_count"), [(21, 8), (27, 2)])
def test_large_windows_reduce_the_worker_count(write_file, window_log, worker_count):
    paths = [write_file(f"{index}.zst", compress_zstd(window_log)) for index in range(8)]
    job, options = build_logical_plan(IDENTITY), parse_options({"memory": "512M", "workers": 8})
    budget = reserve_reader_memory(make_budget(options), job, open_inputs(job, paths, options)[0])
    assert budget.worker_count == worker_count
    assert budget.worker_count * (INTERPRETER_BYTES + budget.task_memory) <= 512 * MIB


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "arguments",
    [
        "a.gz",
        "a.gz --split-size 1",
        "/dev/zero",
        "a.gz --input-format csv",
        "a.gz --input-format whole",
        "a.gz --input-format delimited --input-option delimiter=;",
    ],
)
def test_oversized_record_is_not_held_in_memory(write_file, tmp_path, arguments):
    write_file("job.py", "def mapper(_, record):\n    yield len(record), 1")
    write_file("a.gz", gzip.compress(b"k,v\n" * 20) + gzip.compress(b"a" * MIB) * 300)
    command = [*CLI_COMMAND, "run", "job.py", *arguments.split(), "--memory", "64M"]
    process = run_command(sys.executable, "-c", MEASURE_PEAK, *command, cwd=tmp_path)
    assert "size limit" in process.stderr
    assert int(process.stdout) <= 64
