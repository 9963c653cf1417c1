"""An external program as a phase of a task: it reads and writes lines, and reports on stderr."""

import errno
import fcntl
import os
import re
import shlex
import signal
import subprocess
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress

from mrfast import context
from mrfast._native import _core
from mrfast._native._loops import report_progress
from mrfast.tasks.failure import TaskError, TaskFailure

# A large pipe buffer reduces the context switches between the program and its task.
PIPE_BYTES = 512 << 10
# The amount of stderr that an error message shows, which is enough for a traceback.
TAIL_LINES = 20
TAIL_BYTES = 4 << 10
# A longer line of stderr is forwarded in chunks.
MAX_STDERR_LINE_BYTES = 64 << 10


class Command:
    """Starts `argv` in the task's directory and process group, so it cannot outlive the task.

    Error messages use `display_name`. An exit status outside `allowed_statuses` fails the task.
    """

    def __init__(
        self,
        argv: Sequence[str],
        display_name: str,
        *,
        allowed_statuses: Container[int],
        reporter_prefix: str = "reporter:",
    ) -> None:
        self._description = f"{display_name} ({shlex.join(argv)})"
        self._allowed_statuses = allowed_statuses
        self._reporter_prefix = os.fsencode(reporter_prefix)
        self._partial_line = b""
        self._stderr_tail = b""
        stdin, stdin_writer = os.pipe()
        stdout_reader, stdout = os.pipe()
        stderr_reader, stderr = os.pipe()
        self.pipes = stdin_writer, stdout_reader, stderr_reader
        for pipe in self.pipes:
            os.set_blocking(pipe, False)
            with suppress(PermissionError):  # the user's limit on pipe buffers is exhausted
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        try:
            self._process = _spawn_process(argv, stdin, stdout, stderr)
        except OSError as error:
            reason = _describe_spawn_error(argv[0], error)
            raise TaskError(TaskFailure(f"{self._description} cannot start: {reason}")) from None
        for pipe in (stdin, stdout, stderr):
            os.close(pipe)

    def create_source(self, lines: _core.Source) -> _core.CommandSource:
        """Return the program's output for the input `lines`. The source calls the other methods."""
        return _core.CommandSource(lines, self)

    def close_input(self) -> None:
        os.close(self.pipes[0])

    def on_activity(self, stderr_data: bytes) -> None:
        if stderr_data:
            *lines, self._partial_line = (self._partial_line + stderr_data).split(b"\n")
            if len(self._partial_line) > MAX_STDERR_LINE_BYTES:
                lines.append(self._partial_line)
                self._partial_line = b""
            self._handle_stderr_lines(lines)
        report_progress()

    def on_end(self) -> None:
        self._handle_stderr_lines([self._partial_line] if self._partial_line else [])
        status = self._process.wait()
        if status in self._allowed_statuses:
            return
        reason = f"exited with status {status}"
        if status < 0:
            reason = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        tail = self._stderr_tail.decode(errors="replace").splitlines()[-TAIL_LINES:]
        if tail:
            reason += "; its stderr ends:" + "".join(f"\n  {line}" for line in tail)
        raise TaskError(TaskFailure(f"{self._description} {reason}"))

    def _handle_stderr_lines(self, lines: list[bytes]) -> None:
        reports = {
            line for line, count in Counter(lines).items() if self._apply_report(line, count)
        }
        if text := b"".join(line + b"\n" for line in lines if line not in reports):
            self._stderr_tail = (self._stderr_tail + text)[-TAIL_BYTES:]
            with suppress(OSError), open(2, "wb", closefd=False) as file:
                file.write(text)

    def _apply_report(self, line: bytes, repeat_count: int) -> bool:
        """Apply a counter or status report. Returns False if `line` is not a report."""
        if not line.startswith(self._reporter_prefix):
            return False
        report = line[len(self._reporter_prefix) :].decode(errors="replace")
        if counter := re.fullmatch(r"counter:\s*([^,]*,[^,]*),([-+]?\d+)\s*", report):
            context.count(counter[1], int(counter[2]) * repeat_count)
        return bool(counter) or report.startswith("status:")


def _spawn_process(
    argv: Sequence[str], stdin: int, stdout: int, stderr: int
) -> subprocess.Popen[bytes]:
    program, *arguments = argv
    if os.path.isfile(program) and os.access(program, os.X_OK):
        program = os.path.join(os.curdir, program)
    try:
        return subprocess.Popen([program, *arguments], stdin=stdin, stdout=stdout, stderr=stderr)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    import shutil

    # A script with no #! line runs in the shell, as under Hadoop.
    return _spawn_process(
        ["/bin/sh", shutil.which(program) or program, *arguments], stdin, stdout, stderr
    )


def _describe_spawn_error(program: str, error: OSError) -> str:
    if error.errno != errno.ENOENT:
        return str(error.strerror)
    import shutil

    path = program if os.path.isfile(program) else shutil.which(program)
    if path is None:
        return f"there is no {program} in the task's directory or on PATH"
    with open(path, "rb") as file:
        first_line = file.readline(200).rstrip(b"\n")
    if first_line.endswith(b"\r"):
        return "the #! line ends with a carriage return; save the file with Unix line endings"
    return f"the interpreter is missing ({first_line.decode(errors='replace')})"
