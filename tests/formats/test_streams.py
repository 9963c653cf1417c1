"""Compressed files, pipes and other encodings."""

import gzip
import io
import os
import shlex
import signal
import subprocess
import threading
import zlib

import pytest

import mrfast
from mrfast.coordinator import split_planner
from mrfast.formats.compression.codecs import CODECS
from tests.formats.reading import compress_members, get_values
from tests.model import split_line_records
from tests.support import CLI_COMMAND, make_child_environment, run_cli, run_command, wait_until

IDENTITY = mrfast.Job()
LARGE_TEXT = b"".join(b"line %d of the stream\n" % number for number in range(60_000))
COPY_JOB = "def mapper(_, line):\n    yield line, None"


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(("workers", "split_size"), [(1, None), (3, 1)])
def test_concatenated_members_are_all_read(write_file, codec, workers, split_size):
    path = write_file(
        f"a{CODECS[codec].suffixes[0].upper()}", compress_members(codec, b"a\n", b"", b"b\n")
    )
    assert get_values(mrfast.run(IDENTITY, path, workers=workers, split_size=split_size)) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(("workers", "split_size"), [(1, None), (3, 1)])
def test_truncated_compressed_file_fails_the_job(write_file, codec, workers, split_size):
    data = compress_members(codec, LARGE_TEXT[:100_000])
    for size in (len(data) // 2, len(data) - 1):
        path = write_file(f"cut{CODECS[codec].suffixes[0]}", data[:size])
        with pytest.raises(mrfast.JobError, match=rf"cut\.\w+: the {codec} data is truncated"):
            mrfast.run(IDENTITY, path, workers=workers, split_size=split_size, max_bad_records=9)


@pytest.mark.parametrize("codec", CODECS)
def test_corrupt_second_member_fails_the_job(write_file, codec):
    data = compress_members(codec, b"a\n") + b"?" + compress_members(codec, b"b\n")[1:]
    with pytest.raises(mrfast.JobError, match=f"the {codec} data is corrupt"):
        mrfast.run(IDENTITY, write_file(f"a{CODECS[codec].suffixes[0]}", data))


def test_zero_byte_file_has_no_records(write_file):
    assert list(mrfast.run(IDENTITY, write_file("a", b""), workers=2)) == []


@pytest.mark.parametrize("workers", [1, 3])
def test_one_compressed_file_is_distributed_to_all_workers_in_order(write_file, workers):
    result = mrfast.run(IDENTITY, write_file("a.gz", gzip.compress(LARGE_TEXT, 1)), workers=workers)
    assert list(result) == split_line_records(LARGE_TEXT)
    assert result.counters["TOTAL_LAUNCHED_MAPS"] == workers


@pytest.mark.parametrize(("workers", "split_size"), [(1, None), (2, "1M")])
def test_line_larger_than_the_chunk_buffer_is_read(write_file, workers, split_size):
    data = LARGE_TEXT + b"0123456789" * 900_000 + b"\r\n" + LARGE_TEXT
    path = write_file("a.gz", gzip.compress(data, 1))
    result = mrfast.run(IDENTITY, path, workers=workers, split_size=split_size)
    assert list(result) == split_line_records(data)


def test_values_keep_their_order_across_input_types(write_file):
    def reducer(key, lines):
        yield key, list(lines)

    inputs = (
        write_file("a", b"a\n"),
        write_file("b.gz", gzip.compress(LARGE_TEXT, 1)),
        iter("c"),
        write_file("d", b"d"),
    )
    job = mrfast.Job(mapper=lambda _, line: [(0, line)], reducer=reducer)
    result = mrfast.run(job, *inputs, workers=3, split_size="130K")
    assert dict(result) == {0: ["a", *get_values(split_line_records(LARGE_TEXT)), "c", "d"]}


@pytest.mark.parametrize("workers", [1, 3])
def test_error_names_the_line_in_the_decompressed_stream(write_file, workers):
    def mapper(_, line):
        assert line != "line 54321 of the stream"

    path = write_file("a.gz", gzip.compress(LARGE_TEXT.replace(b"\n", b"\r\n"), 1))
    with pytest.raises(mrfast.JobError, match=r"a\.gz, line 54322\n"):
        mrfast.run(mrfast.Job(mapper=mapper), path, workers=workers)


def test_stdin_may_be_a_pipe_a_file_or_a_partly_read_file(write_file):
    job, path = write_file("job.py", COPY_JOB), write_file("a", LARGE_TEXT)
    assert run_cli("run", job, "-", input=LARGE_TEXT).stdout == LARGE_TEXT
    with open(path, "rb", buffering=0) as file:
        assert run_cli("run", job, "-", stdin=file).stdout == LARGE_TEXT
        file.seek(5)
        assert run_cli("run", job, "/dev/stdin", stdin=file).stdout == LARGE_TEXT[5:]


def test_sort_reads_stdin(write_file):
    assert run_cli("sort", input=b"b\n\xff\na").stdout == b"a\nb\n\xff\n"
    process = run_cli(
        "sort", "-rk2,2n", "-", write_file("a.gz", gzip.compress(b"y 2\n")), input=b"x 10\nz 1\n"
    )
    assert process.stdout == b"z 1\ny 2\nx 10\n"


def test_process_substitution_inputs_are_read_in_order(write_file):
    command = shlex.join([*CLI_COMMAND, "run", str(write_file("job.py", COPY_JOB))])
    process = run_command("bash", "-c", f"{command} <(echo a) <(seq 3) - <<< b")
    assert process.stdout == b"a\n1\n2\n3\nb\n"


def test_compressed_csv_is_read_from_a_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "a.csv.gz")
    data = gzip.compress(b"k,v\n" + b'1,"a\nb"\n' * 50_000)
    (writer := threading.Thread(target=path.write_bytes, args=[data])).start()
    result = mrfast.run(IDENTITY, path, input_format="csv", workers=2)
    writer.join()
    assert get_values(result) == [{"k": "1", "v": "a\nb"}] * 50_000


def test_maps_run_while_stdin_is_open_and_sigint_interrupts_an_idle_pipe(
    write_file, tmp_path, spill_directory
):
    job = write_file(
        "job.py", f"def mapper_init():\n    open({str(tmp_path / 'ran')!r}, 'w').close()"
    )
    command = [*CLI_COMMAND, "run", job, "-", "--split-size", "128K"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=make_child_environment()) as process:
        process.stdin.write(LARGE_TEXT)
        process.stdin.flush()
        wait_until((tmp_path / "ran").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not list(spill_directory.iterdir())


def test_killed_task_rereads_its_chunk_of_stdin(write_file):
    job = write_file(
        "job.py",
        """
        import os, mrfast
        def mapper(_, line):
            if line.startswith("line 30000 ") and mrfast.task().attempt == 1:
                os.kill(os.getpid(), 9)
            yield line, None
        """,
    )
    process = run_cli("run", job, "-", "--split-size", "200K", "-v", input=LARGE_TEXT)
    assert process.stdout == LARGE_TEXT
    assert "NUM_FAILED_MAPS\t1" in process.stderr


def test_pending_chunk_count_is_bounded(write_file, spill_directory, monkeypatch):
    def mapper_final():
        directory = os.environ["TMPDIR"]
        yield (
            None,
            sum(name.startswith("chunk") for *_, files in os.walk(directory) for name in files),
        )

    monkeypatch.setattr(split_planner, "MAX_PENDING_CHUNKS", 2)
    job = mrfast.Job(mapper=lambda *_: None, mapper_final=mapper_final)
    counts = get_values(mrfast.run(job, iter(range(60)), workers=2))
    assert len(counts) > 10
    assert 0 < max(counts) <= 2 * 3 + 1


def test_unterminated_line_over_the_size_limit_is_rejected(write_file):
    command = shlex.join(
        [*CLI_COMMAND, "run", str(write_file("job.py", COPY_JOB)), "/dev/zero", "--memory", "128M"]
    )
    process = run_command("bash", "-c", command)
    assert "/dev/zero: the record at byte 0 is over the record size limit" in process.stderr


@pytest.mark.parametrize(("workers", "split_size"), [(1, None), (3, 1), (2, 3)])
def test_utf16_input_requires_the_encoding_option(write_file, workers, split_size):
    path = write_file("a", "Ċ\nb\n".encode("utf-16"))
    options = {"workers": workers, "split_size": split_size}
    assert get_values(mrfast.run(IDENTITY, path, encoding="utf-16", **options)) == ["Ċ", "b"]
    with pytest.raises(
        mrfast.JobError, match=r"a: the input is UTF-16 text; pass --encoding utf-16$"
    ):
        mrfast.run(IDENTITY, path, **options)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32-be", "shift_jis", "iso2022_jp", "gb18030"])
def test_multibyte_characters_may_cross_block_boundaries(write_file, encoding):
    lines = [f"{number}日本語" * 9 for number in range(9000)]
    path = write_file("a.gz", gzip.compress("\n".join(lines).encode(encoding), 1))
    assert get_values(mrfast.run(IDENTITY, path, encoding=encoding, workers=2)) == lines


@pytest.mark.parametrize("errors", ["replace", "ignore", "backslashreplace", "surrogateescape"])
def test_encoding_error_handlers_match_python(write_file, errors):
    data = b"a\xff\nb\xc3"
    result = mrfast.run(IDENTITY, write_file("a", data), encoding_errors=errors)
    assert get_values(result) == data.decode(errors=errors).split("\n")


@pytest.mark.parametrize("workers", [1, 2])
def test_decoding_error_names_the_line(write_file, workers):
    path = write_file("a", LARGE_TEXT + b"\x81\n")
    with pytest.raises(
        mrfast.JobError, match=r"a, line 60001: the line is not valid cp1252.*--encoding"
    ):
        mrfast.run(IDENTITY, path, encoding="cp1252", workers=workers)


@pytest.mark.parametrize("option", [{"encoding": "hex"}, {"encoding_errors": "skip"}])
def test_unknown_encoding_or_error_handler_is_rejected(write_file, option):
    with pytest.raises(mrfast.UsageError, match="encoding"):
        mrfast.run(IDENTITY, write_file("a", b""), **option)


def test_special_characters_and_nested_directories_are_listed(write_file, tmp_path):
    first = write_file("in/a b [1]/é.TXT.Gz", gzip.compress(b"1\n"))
    write_file("in/a b [1]/z/*", b"2\n")
    write_file("in/_SUCCESS", b"no\n")
    assert get_values(mrfast.run(IDENTITY, tmp_path / "in", first)) == ["2", "1", "1"]


def test_many_small_files_are_read_with_64_file_descriptors(tmp_path):
    for number in range(3000):
        data = b"%d\n" % number
        path = tmp_path / f"{number:04}{'.gz' * (number % 2)}"
        path.write_bytes(gzip.compress(data) if number % 2 else data)
    job = tmp_path / "_job.py"
    job.write_text(COPY_JOB)
    command = shlex.join([*CLI_COMMAND, "run", str(job), str(tmp_path), "--workers", "2"])
    process = run_command("bash", "-c", f"ulimit -n 64; {command}")
    assert process.stdout == b"".join(b"%d\n" % number for number in range(3000))


@pytest.mark.parametrize("size", [8193, 65_537, 262_145, 300_000])
def test_deflate_output_that_ends_just_after_a_buffer(size):
    """isal 1.8 reports these streams as truncated."""
    file = io.BytesIO(zlib.compress(LARGE_TEXT[:size]) * 2)
    assert CODECS["deflate"].open_reader(file).read() == LARGE_TEXT[:size] * 2
