import logging
import os
import pty
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import mrfast
from mrfast.console import progress
from mrfast.progress import PhaseProgress, Progress
from tests.support import CLI_COMMAND, make_child_environment, read_parts, run_cli, run_command

SLOW_JOB = """
    import time
    import mrfast

    def mapper(offset, line):
        time.sleep(0.0014)
        mrfast.count("seen \\x1b[2J")
        yield line, 1

    def reducer(key, values):
        time.sleep(0.5)
        yield key, sum(values)
"""
SUMMARY = r"mrfast: read 1,000 records \(2.0 KiB\) and wrote 1 \(7 B\) in [\d.]+ s"


def run_on_terminal(*arguments):
    controller, terminal = pty.openpty()
    command = [*CLI_COMMAND, *map(str, arguments)]
    environment = make_child_environment(TERM="xterm", COLUMNS="100")
    output = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):  # reading a pty raises EIO after its last writer has exited
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    return output.decode()


def test_terminal_shows_bars_then_data_and_summary(write_file):
    output = run_on_terminal(
        "run", write_file("job.py", SLOW_JOB), write_file("in.txt", "a\n" * 1000)
    )
    bars, _, remainder = output.rpartition("\x1b[2K")
    assert re.search(r"map .*━.* \d+% +0/1 tasks +[\d.]+ (Ki)?B/s +\d+ s left", bars)
    assert re.search(r"map .* 100% +1/1 tasks.*\r\nreduce ", bars)
    assert re.fullmatch(rf"a\t1000\r\n{SUMMARY}\r\nseen \\x1b\[2J\t1000\r\n", remainder)
    assert "\x1b[?25l" not in output


def test_quiet_prints_nothing_on_terminal(write_file, tmp_path):
    job, data = write_file("job.py", SLOW_JOB), write_file("in.txt", "a\n")
    assert run_on_terminal("run", job, data, "-q", "-o", tmp_path / "out") == ""


def test_run_without_terminal_prints_only_summary_and_skips_rich(write_file, tmp_path):
    job, data = write_file("job.py", SLOW_JOB), write_file("in.txt", "a\n" * 1000)
    command = (
        sys.executable,
        "-X",
        "importtime",
        *CLI_COMMAND[1:],
        "run",
        job,
        data,
        "-o",
        tmp_path / "out",
    )
    lines = run_command(*command).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    assert "mrfast.console.progress" in imported
    assert not imported & {"rich", "logging", "json"}
    summary, counter = (line for line in lines if not line.startswith("import time"))
    assert re.fullmatch(SUMMARY, summary)
    assert counter == "seen \\x1b[2J\t1000"


def test_progress_line_interval_grows(capsys):
    observer = progress.create_observer()
    for second in range(1000):
        phase = PhaseProgress(0, "map", 10, second // 100, 1000 << 20, second << 20, second)
        observer.show_progress(Progress((phase,), 2, 0, Counter(), second))
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "mrfast: map 1%, 0/10 tasks, 1.0 MiB/s, 16 min 30 s left"
    assert len(lines) == 8


def test_closed_stderr_does_not_fail_job(write_file, tmp_path):
    source = (
        "import os, mrfast\ndef mapper(_, v): yield v, mrfast.task().attempt > 1 or os._exit(1)"
    )
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        *CLI_COMMAND,
        "run",
        write_file("job.py", source),
        write_file("in.txt", "a\n"),
        "-o",
        tmp_path / "out",
    ]
    process = subprocess.run(command, stderr=writer, env=make_child_environment())
    os.close(writer)
    assert (process.returncode, read_parts(tmp_path / "out")) == (0, b"a\tTrue\n")


def test_skipped_records_are_reported_on_stderr(write_file):
    job = write_file("job.py", "def mapper(offset, line): yield int(line), None")
    process = run_cli("run", job, write_file("in.txt", "1\n" + "x\n" * 7), "--max-bad-records", 7)
    assert process.stdout == b"1\n"
    assert "in.txt, line 2: ValueError: invalid literal" in process.stderr
    assert process.stderr.endswith("mrfast: skipped 7 bad records; see the JSON lines\n")


def test_library_prints_only_with_progress_option(write_file, capfd, caplog):
    def mapper(offset, line):
        if mrfast.task().attempt == 1:
            os._exit(1)

    job, data = mrfast.Job(mapper=mapper), write_file("in.txt", "a\n")
    mrfast.run(job, data)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    with caplog.at_level(logging.INFO, "mrfast"):
        mrfast.run(job, data)
    assert "runs again: its process exited with status 1" in caplog.text
    mrfast.run(job, data, progress=True)
    assert re.search(r"runs again.*\nmrfast: read 1 record ", capfd.readouterr().err)
