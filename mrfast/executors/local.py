"""Runs attempts in local worker processes. worker.py defines when a process is reusable."""

import os
import pickle
import select
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from mrfast.executors import worker
from mrfast.executors.base import Attempt, Event, Heartbeat, WorkerDied
from mrfast.process_state.open_files import InheritedFiles
from mrfast.system import cleanup, machine
from mrfast.system.interrupts import STOP_SIGNALS, DeferredInterrupts
from mrfast.tasks.base import JobContext, TaskResult

if TYPE_CHECKING:
    from mrfast.executors.serialization import SerializedJob

POLL_TIMEOUT_MILLISECONDS = 100
# The interval of the check for an exited worker whose event pipe is held open by its own child.
EXIT_POLL_SECONDS = 0.5

_BLOCKED_DURING_FORK = *STOP_SIGNALS, signal.SIGTSTP


class _WorkerProcess:
    def __init__(self, attempt: Attempt, handle: worker.ProcessHandle, command_pipe: int) -> None:
        self.attempt = attempt  # the most recently assigned attempt
        self.pid, self._wait_for_exit = handle
        self.command_pipe = command_pipe
        self.buffer = bytearray()

    def wait(self) -> int | None:
        """Wait for the process to exit. Return its wait status, or None if that is unavailable."""
        with suppress(ChildProcessError):  # the caller's program reaps children itself
            return self._wait_for_exit()
        return None


class LocalExecutor:
    """Runs attempts in local worker processes.

    Workers are forked from this process if it is single-threaded, and from the fork server
    otherwise. With `shares_inputs`, this process forks despite native threads; see
    coordinator/shared_inputs.py. That does not apply to write tasks, which call pyarrow.
    """

    def __init__(self, job_context: JobContext, *, shares_inputs: bool = False) -> None:
        self._shares_inputs = shares_inputs
        self._job_context = job_context
        self._serialized_job: SerializedJob | None = None
        self._files: InheritedFiles | None = None
        self._processes: dict[int, _WorkerProcess] = {}  # keyed by event pipe
        self._idle: list[int] = []  # the event pipes of the workers that wait for an attempt
        # These workers were killed after sending their result. They are reaped later so that the
        # next attempt starts without delay.
        self._exiting: list[_WorkerProcess] = []
        self._poller = select.poll()
        self._next_exit_poll_time = time.monotonic() + EXIT_POLL_SECONDS
        self._forwards_sigtstp = False
        cleanup.register_cleanup(self.close)
        if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
            # Only the main thread can install signal handlers; others get a ValueError.
            with DeferredInterrupts(), suppress(ValueError):
                signal.signal(signal.SIGTSTP, self._suspend_workers)
                self._forwards_sigtstp = True

    @property
    def slots(self) -> int:
        return self._job_context.budget.worker_count

    @property
    def _running_count(self) -> int:
        return len(self._processes) - len(self._idle)

    def start_attempt(self, attempt: Attempt) -> None:
        with DeferredInterrupts():
            self._assign_attempt(attempt)

    def _assign_attempt(self, attempt: Attempt) -> None:
        # Fewer write tasks may run at once, each with the memory of several workers.
        while self._idle and attempt.task.phase == "write":
            self._terminate_worker(self._idle[-1])
        while self._idle:
            if self._send_attempt(self._processes[pipe := self._idle[-1]], attempt):
                self._idle.pop()
                return
            self._terminate_worker(pipe)
        self._start_process(attempt)

    def _send_attempt(self, process: _WorkerProcess, attempt: Attempt) -> bool:
        # This fails if the worker has exited, the message exceeds the pipe's capacity, or the task
        # cannot be pickled.
        with suppress(Exception):
            message = pickle.dumps(attempt)
            if os.write(process.command_pipe, message) == len(message):
                process.attempt = attempt
                return True
        return False

    def _start_process(self, attempt: Attempt) -> None:
        worker.flush_streams()
        must_fork = self._shares_inputs and attempt.task.phase != "write"
        can_fork = must_fork or machine.count_threads() == 1
        launch = self._fork_worker if can_fork else self._launch_via_fork_server
        if can_fork:
            # Scan before creating the pipes, which are writable descriptors too.
            self._files = self._files or InheritedFiles(
                self._job_context.local_directory or self._job_context.spill_directory
            )
            self._files.flush_before_fork()
        event_reader, event_writer = os.pipe()
        parent_pipes, worker_pipes = [event_reader], [event_writer]
        try:
            command_reader, command_pipe = os.pipe()
            parent_pipes.append(command_pipe)
            worker_pipes.append(command_reader)
            os.set_blocking(command_pipe, False)
            self._processes[event_reader] = _WorkerProcess(
                attempt, launch(attempt, worker_pipes, parent_pipes), command_pipe
            )
        except BaseException:
            _close_descriptors(parent_pipes)  # this also terminates the worker, if it was started
            raise
        finally:
            _close_descriptors(worker_pipes)
        self._poller.register(event_reader, select.POLLIN)

    def _fork_worker(
        self, attempt: Attempt, worker_pipes: list[int], parent_pipes: list[int]
    ) -> worker.ProcessHandle:
        worker.preload_modules(self._job_context)
        # Until the child has its own process group, Ctrl-C would run the parent's cleanup in the
        # child.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED_DURING_FORK)
        try:
            pid = _fork_without_warning() if self._shares_inputs else os.fork()
            if pid == 0:
                command_pipes = [process.command_pipe for process in self._processes.values()]
                _close_descriptors([*parent_pipes, *self._processes, *command_pipes])
                worker.run_worker(worker_pipes, lambda: (self._job_context, attempt), self._files)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pid, lambda: os.waitpid(pid, 0)[1]

    def _launch_via_fork_server(
        self, attempt: Attempt, worker_pipes: list[int], _: list[int]
    ) -> worker.ProcessHandle:
        from mrfast.executors import fork_server, serialization

        self._serialized_job = self._serialized_job or serialization.serialize_job(
            self._job_context, self._job_context.inherited
        )
        descriptors = [*worker_pipes, *(file.descriptor for file in self._serialized_job.files)]
        environment = fork_server.capture_environment()
        return fork_server.launch_worker(
            environment, self._serialized_job.payload, pickle.dumps(attempt), descriptors
        )

    def wait_for_events(self, waiting: int, block: bool) -> list[tuple[Attempt, Event]]:
        with DeferredInterrupts():
            return self._poll_events(block)

    def _poll_events(self, block: bool) -> list[tuple[Attempt, Event]]:
        # A revoked slot must free its memory.
        while self._idle and len(self._processes) > self.slots:
            self._terminate_worker(self._idle[-1])
        self._reap_exiting_workers(max_remaining=self.slots)
        exited_pipes = self._poll_exited_workers()
        ready = dict(
            self._poller.poll(POLL_TIMEOUT_MILLISECONDS if block and not exited_pipes else 0)
        )
        pipes = ready.keys() & self._processes.keys()  # a subclass may poll additional descriptors
        events = [event for pipe in pipes for event in self._read_events(pipe)]
        # An exited worker whose pipe is not readable has no further events.
        return events + [
            event for pipe in exited_pipes - ready.keys() for event in self._reap_worker(pipe)
        ]

    def _poll_exited_workers(self) -> set[int]:
        if time.monotonic() < self._next_exit_poll_time:
            return set()
        self._next_exit_poll_time = time.monotonic() + EXIT_POLL_SECONDS
        self._reap_exiting_workers()
        return {pipe for pipe, process in self._processes.items() if machine.is_zombie(process.pid)}

    def kill_attempt(self, attempt: Attempt) -> None:
        for pipe, process in list(self._processes.items()):
            if process.attempt.name == attempt.name:
                with DeferredInterrupts():
                    self._terminate_worker(pipe)

    def _suspend_workers(self, *_: object) -> None:
        """Forward Ctrl-Z, which the terminal does not send to the workers' process groups."""
        pids = [process.pid for process in self._processes.values()]
        for pid in pids:
            _signal_group(pid, signal.SIGSTOP)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, self._suspend_workers)
        for pid in pids:
            _signal_group(pid, signal.SIGCONT)

    def _read_events(self, pipe: int) -> Iterator[tuple[Attempt, Event]]:
        process = self._processes[pipe]
        data = os.read(pipe, 1 << 16)
        if not data:
            yield from self._reap_worker(pipe)
            return
        buffer = process.buffer
        buffer += data
        start = worker.LENGTH_PREFIX_BYTES
        while len(buffer) >= (end := start + int.from_bytes(buffer[:start])):
            event = pickle.loads(buffer[start:end])
            del buffer[:end]
            if isinstance(event, TaskResult) and event.is_process_reusable:
                self._idle.append(pipe)
                self._release_slot()
            elif not isinstance(event, Heartbeat):
                self._exiting.append(self._kill_worker(pipe))
                if self._files is not None:
                    self._files.copy_spools(process.pid)
            yield process.attempt, event

    def _reap_worker(self, pipe: int) -> Iterator[tuple[Attempt, Event]]:
        attempt, was_idle = self._processes[pipe].attempt, pipe in self._idle
        status = self._terminate_worker(pipe)
        if not was_idle:
            yield attempt, WorkerDied(_describe_wait_status(status))

    def _release_slot(self) -> None:
        """A hook for subclasses, called whenever an attempt ends."""

    def _terminate_worker(self, pipe: int) -> int | None:
        return self._kill_worker(pipe).wait()

    def _reap_exiting_workers(self, max_remaining: int = 0) -> None:
        while len(self._exiting) > max_remaining:
            self._exiting.pop(0).wait()

    def _kill_worker(self, pipe: int) -> _WorkerProcess:
        """Kill the worker with the event pipe `pipe`, and its process group."""
        process = self._processes.pop(pipe)
        if pipe in self._idle:
            self._idle.remove(pipe)
        else:
            self._release_slot()
        self._poller.unregister(pipe)
        _signal_group(process.pid, signal.SIGKILL)
        _close_descriptors([pipe, process.command_pipe])
        return process

    def close(self) -> None:
        with DeferredInterrupts():
            # Kill all workers first, so that they exit concurrently.
            for process in self._processes.values():
                _signal_group(process.pid, signal.SIGKILL)
            for pipe in list(self._processes):
                self._terminate_worker(pipe)
            self._reap_exiting_workers()
            if self._forwards_sigtstp:
                signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def _fork_without_warning() -> int:
    """Call os.fork(), which from Python 3.12 on would warn if the process has threads."""
    import warnings

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _close_descriptors(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _signal_group(pid: int, signal_number: int) -> None:
    # The worker may not have created its process group yet.
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError):
            kill(pid, signal_number)


def _describe_wait_status(status: int | None) -> str:
    if status is None:
        return "ended with no result"
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
