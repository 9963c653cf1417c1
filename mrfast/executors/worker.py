"""The main loop of a worker process. It writes events to one pipe and reads attempts from another.

Each attempt must start with the job's initial state and its full memory budget. A process is
therefore reused only if no user code ran in CPython and the attempt's memory has been released.
Reuse avoids a fork and the copy-on-write fault of every page that Python touches.
"""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from mrfast import context
from mrfast._native import _core, _loops
from mrfast.executors.base import SOCKET_VARIABLE, Attempt, Event, Heartbeat
from mrfast.process_state import open_files
from mrfast.system import machine
from mrfast.system.garbage_collection import configure_gc
from mrfast.system.interrupts import STOP_SIGNALS
from mrfast.tasks import function_runner
from mrfast.tasks.base import JobContext, ProgressCounter, TaskResult
from mrfast.tasks.failure import create_failure

LENGTH_PREFIX_BYTES = 8
# Sending more counters with each heartbeat would slow the task. The task result has all counters.
MAX_HEARTBEAT_COUNTERS = 1000
# The maximum memory growth of a reusable process. `INTERPRETER_BYTES` includes this margin.
MAX_RETAINED_BYTES = 4 << 20

# A process id, and a function that waits for its exit status.
ProcessHandle = tuple[int, Callable[[], int]]


def preload_modules(job_context: JobContext) -> None:
    """Import before the fork what each worker would otherwise import separately."""
    if job_context.use_compiler and any(
        pipeline.needs_compiler for pipeline in job_context.pipelines
    ):
        function_runner.load_compiler()


def run_worker(
    pipes: Sequence[int],
    load_job: Callable[[], tuple[JobContext, Attempt]],
    files: open_files.InheritedFiles | None = None,
) -> NoReturn:
    """Run attempts in a newly forked process, then exit. `pipes` carry events and commands."""
    try:
        _detach_from_parent(pipes[0])
        event_pipe = _EventPipe(pipes[0])
        try:
            open_files.initialize_task_files(files, pipes[0])
            job_context, attempt = load_job()
        except BaseException as error:
            event_pipe.send_event(create_failure(error, "a task failed to load the job"))
        else:
            with open(pipes[1], "rb") as commands:
                event = _run_attempts(
                    job_context, attempt, event_pipe, lambda: pickle.load(commands)
                )
            if event_pipe.is_owner():
                event = _finalize_process(event, files)
            flush_streams()
            event_pipe.send_event(event)
    finally:
        os._exit(1)


def _run_attempts(
    job_context: JobContext,
    attempt: Attempt,
    event_pipe: "_EventPipe",
    receive_attempt: Callable[[], Attempt],
) -> Event:
    """Run attempts while the process is reusable.

    Return the last attempt's event without sending it.
    """
    memory_limit = machine.get_anonymous_memory() + MAX_RETAINED_BYTES
    while True:
        event = _run_attempt(job_context, attempt, event_pipe)
        flush_streams()
        if not isinstance(event, TaskResult) or not event.is_process_reusable:
            return event
        gc.collect()
        if machine.get_anonymous_memory() > memory_limit:
            return event._replace(is_process_reusable=False)
        event_pipe.send_event(event)
        machine.reset_peak_memory()
        attempt = receive_attempt()


def _finalize_process(event: Event, files: open_files.InheritedFiles | None) -> Event:
    try:
        open_files.finalize_task_files(files)
    except BaseException as error:
        if isinstance(event, TaskResult):  # an earlier failure takes precedence
            return create_failure(error, "a task failed to flush a file that the job opened")
    return event


def _run_attempt(job_context: JobContext, attempt: Attempt, event_pipe: "_EventPipe") -> Event:
    try:
        task = attempt.task
        job_context.inherited.initialize_task((task.step, task.phase, task.number))
        if job_context.local_directory is None:
            return _run_task(job_context, attempt, event_pipe)
        from mrfast.executors.remote_staging import run_with_staging

        return run_with_staging(
            job_context,
            attempt,
            partial(_run_task, event_pipe=event_pipe),
            event_pipe.send_from_fetcher,
        )
    except BaseException as error:
        return create_failure(error, f"{attempt.task} failed")
    finally:
        # This reset is not in _run_task(), since the upload of a remote task's files sends
        # heartbeats too.
        _loops.set_heartbeat(None)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _detach_from_parent(pipe: int) -> None:
    # With a separate process group, Ctrl-C reaches only the coordinator, and killpg() also kills
    # the job's child processes.
    os.setpgid(0, 0)
    _core.kill_group_on_pipe_close(pipe)
    signal.set_wakeup_fd(-1)
    for number in (*STOP_SIGNALS, signal.SIGCHLD, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # A nested job runs in this task's slot. Requesting another slot could deadlock.
    os.environ[SOCKET_VARIABLE] = ""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Garbage collection would write to, and so copy, every page of objects shared with the
    # coordinator.
    configure_gc()


def _run_task(job_context: JobContext, attempt: Attempt, event_pipe: "_EventPipe") -> TaskResult:
    start_cpu_time = time.process_time()
    context.start_task(attempt.task.number, attempt.number, job_context.params)
    if job_context.compress_spills:
        _core.enable_spill_compression()
    progress_counter = ProgressCounter()

    def send_heartbeat() -> None:
        counters = context.counters if len(context.counters) <= MAX_HEARTBEAT_COUNTERS else {}
        event_pipe.send_event(Heartbeat(progress_counter.get_bytes_read(), counters))

    _loops.set_heartbeat(send_heartbeat)
    result = attempt.task.run(job_context, attempt.name, progress_counter)
    cpu_milliseconds = round(1000 * (time.process_time() - start_cpu_time))
    part_bytes = os.path.getsize(result.part.path) if result.part else 0
    return result._replace(
        counters={**result.counters, "CPU_MILLISECONDS": cpu_milliseconds},
        user_counters=context.counters,
        bytes_read=progress_counter.get_bytes_read(),
        bytes_written=part_bytes + sum(run.stored_bytes for run in result.runs),
        peak_memory=machine.get_peak_memory(),
        is_process_reusable=result.is_process_reusable and job_context.local_directory is None,
    )


class _EventPipe:
    """Sends events to the coordinator. It is thread-safe, and ignores calls in forked children."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._owner_pid = os.getpid()
        self._lock = threading.Lock()

    def is_owner(self) -> bool:
        return os.getpid() == self._owner_pid

    def send_event(self, event: Event) -> None:
        if self.is_owner():
            message = pickle.dumps(event)
            with self._lock, open(self._descriptor, "wb", closefd=False) as file:
                file.write(len(message).to_bytes(LENGTH_PREFIX_BYTES) + message)

    def send_from_fetcher(self, event: Event) -> None:
        """Send `event` from the forked child that fetches the task's remote input."""
        _EventPipe(self._descriptor).send_event(event)
