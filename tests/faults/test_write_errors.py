"""A failed write produces one message that names the file, in every format and phase.

RLIMIT_FSIZE makes writes fail as a full disk does, and needs no privileges.
"""

import random
import re
import resource
import subprocess

import pytest

from tests.support import CLI_COMMAND, make_child_environment, run_cli

JOB = "def mapper(offset, line): yield line, offset"


def run_with_file_limit(limit, *arguments, cwd):
    return run_cli(
        *arguments,
        "-q",
        cwd=cwd,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )


def assert_names_file(process, path_pattern):
    assert process.returncode == 1
    first_line, *other_lines = process.stderr.splitlines()
    assert re.search(rf"{path_pattern}: File too large$", first_line), process.stderr
    assert all(line.startswith("  record: ") for line in other_lines), process.stderr


@pytest.mark.parametrize("codec", [None, "zstd"])
@pytest.mark.parametrize("name", ["text", "jsonl", "csv", "parquet", "arrow", "sequencefile"])
def test_part_write_error_names_file(name, codec, write_file, tmp_path):
    """Long column names make the parts of a table larger than the temporary files of its pairs."""
    column_name = random.Random(1).randbytes(60_000).hex()
    is_table = name not in ("text", "sequencefile")
    source = f"""
        from mrfast import formats
        output_format = formats.create_output_format({name!r})
        output_format.columns = ["key", {column_name!r}]
        def mapper(offset, line): yield line, {1 if is_table else column_name!r}
    """
    options = ["-o", "target/out", *(["--compress", codec] if codec else [])]
    arguments = "run", write_file("job.py", source), write_file("in", "a\n"), *options
    assert_names_file(run_with_file_limit(40_000, *arguments, cwd=tmp_path), r"/target/\S+")
    assert list((tmp_path / "target").iterdir()) == []


@pytest.mark.parametrize(
    ("source", "line_count", "options", "limit", "path_pattern"),
    [
        (JOB, 1, [], 200, "_report.json"),
        ("def mapper(_, line): yield int(line), 1", 100, [], 5000, "-bad"),
        ("def mapper(_, line): yield int(line), 1", 400, ["--split-size=100"], 20_000, r"_\S+"),
    ],
)
def test_metadata_write_error_names_file(
    source, line_count, options, limit, path_pattern, write_file, tmp_path
):
    arguments = (
        "run",
        write_file("job.py", source),
        write_file("in", "a\n" * line_count),
        "-o",
        "out",
    )
    process = run_with_file_limit(
        limit, *arguments, "--max-bad-records=999", *options, cwd=tmp_path
    )
    assert_names_file(process, path_pattern)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("options", "name"), [([], "stdout"), (["-o", "/dev/full"], "/dev/full")])
def test_stream_write_error_names_stream(options, name, write_file):
    with open("/dev/full", "wb") as full_device:
        process = subprocess.run(
            [*CLI_COMMAND, "sort", "-q", write_file("in", "a\n"), *options],
            stdout=full_device,
            stderr=subprocess.PIPE,
            env=make_child_environment(),
            text=True,
        )
    assert (process.returncode, process.stderr) == (1, f"mrfast: {name}: No space left on device\n")
