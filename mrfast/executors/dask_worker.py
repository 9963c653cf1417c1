"""The code that runs in a Dask worker. Only the attempt's process unpickles user code."""

import asyncio
import functools
import hashlib
import json
import math
import os
import pickle
import platform
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from mrfast.errors import PACKAGE_DIRECTORY, MrfastError, format_os_error
from mrfast.executors import bundle, fork_server
from mrfast.executors.base import Attempt, Event, Heartbeat, WorkerDied
from mrfast.executors.local import LocalExecutor
from mrfast.executors.worker import ProcessHandle
from mrfast.options import MIN_MEMORY, Options
from mrfast.storage import get_file_system
from mrfast.storage.temporary_directory import TemporaryDirectory
from mrfast.system import machine
from mrfast.tasks.base import JobContext
from mrfast.tasks.failure import TaskFailure
from mrfast.tasks.memory_budget import MemoryBudget, make_budget

# All jobs share one topic, since the Dask scheduler never deletes a topic's recent events.
TOPIC = "mrfast"
WORKER_LOST_REASON = "was lost with its Dask worker"
STOP_TIMEOUT_SECONDS = 5

_running_job_ids: list[str] = []  # one entry per attempt in this worker


class BuildInfo(NamedTuple):
    """Identifies a build. Bytecode, tasks and runs are compatible only between equal builds."""

    python: str
    mrfast: str  # a source digest, since two checkouts may have the same version number


class DaskTaskSpec(NamedTuple):
    """The job-level data that is sent with each attempt."""

    job_id: str
    job_context: JobContext  # without user code
    working_directory: str | None  # used if it exists on the worker
    heartbeat_seconds: float


@functools.cache
def get_build() -> BuildInfo:
    digest = hashlib.sha256()
    for path in sorted(Path(PACKAGE_DIRECTORY).rglob("*.py")):
        digest.update(path.read_bytes())
    return BuildInfo(".".join(platform.python_version_tuple()[:2]), digest.hexdigest()[:8])


def _check_build(client_build: BuildInfo) -> None:
    for name, worker_value, client_value in zip(
        ("Python", "mrfast build"), get_build(), client_build, strict=True
    ):
        if worker_value != client_value:
            raise MrfastError(
                f"has {name} {worker_value}, and the client has {client_value}; they must be equal"
            )


async def call_if_compatible(client_build: BuildInfo, call: bytes, dask_worker: Any) -> object:
    _check_build(client_build)
    function, arguments = pickle.loads(call)
    return await asyncio.to_thread(function, dask_worker, *arguments)


def compute_budget(worker: Any, memory: int | None) -> MemoryBudget:
    """Divide `memory` among the worker's threads.

    The default is half of the worker's memory limit.
    """
    thread_count = worker.state.nthreads
    total_memory = memory or (worker.memory_manager.memory_limit or machine.get_memory_limit()) // 2
    memory_per_thread = total_memory // thread_count
    if memory and memory_per_thread < MIN_MEMORY:
        raise MrfastError(
            f"has {thread_count} threads, which need {thread_count * MIN_MEMORY >> 20}M"
        )
    budget = make_budget(Options(workers=1, memory=max(memory_per_thread, MIN_MEMORY)))
    return budget._replace(worker_count=thread_count)


def check_paths(_: object, spill_directory: str, paths: Sequence[str]) -> None:
    if not get_file_system(spill_directory).is_writable(spill_directory):
        raise MrfastError(
            f"cannot write to {spill_directory}; --tmp-dir must be a directory that all"
            " workers share, and they must run as the same user as the job"
        )
    for path in (spill_directory, *paths):
        try:
            is_readable = get_file_system(path).is_readable(path)
        except OSError as error:
            raise MrfastError(f"cannot read {format_os_error(error)}") from None
        if not is_readable:
            raise MrfastError(f"cannot read {path}; inputs and outputs must be on shared storage")


async def wait_for_job_exit(job_id: str) -> None:
    async with asyncio.timeout(STOP_TIMEOUT_SECONDS):
        while job_id in _running_job_ids:
            await asyncio.sleep(0.01)


class _SingleAttemptExecutor(LocalExecutor):
    def __init__(
        self, job_context: JobContext, start: Callable[[list[int]], ProcessHandle]
    ) -> None:
        super().__init__(job_context)
        self._launch_process = start

    def _launch_via_fork_server(
        self, attempt: Attempt, worker_pipes: list[int], _: list[int]
    ) -> ProcessHandle:
        return self._launch_process(worker_pipes)


def run_attempt(
    client_build: BuildInfo, pickled_task_spec: bytes, name: str, attempt: bytes
) -> bytes:
    """The Dask task function. Return the pickled event that ended the attempt."""
    from distributed import get_worker

    worker = get_worker()
    event: Event
    try:
        _check_build(client_build)  # the worker may have joined after the job started
        task_spec = pickle.loads(pickled_task_spec)
        check_paths(worker, task_spec.job_context.spill_directory, ())
        event = _execute_attempt(worker, task_spec, name, attempt)
    except MrfastError as error:
        event = TaskFailure(f"the worker {worker.address} {error}")
    except OSError as error:
        event = TaskFailure(f"on the worker {worker.address}: {format_os_error(error)}")
    return pickle.dumps(event)


def _execute_attempt(worker: Any, task_spec: DaskTaskSpec, name: str, attempt: bytes) -> Event:
    shared_directory = task_spec.job_context.spill_directory
    # Dask reruns the task of an unresponsive worker, but that worker may still be writing.
    marker_path = os.path.join(shared_directory, f"{name}.begun")
    if not get_file_system(marker_path).create_if_absent(marker_path):
        return WorkerDied(WORKER_LOST_REASON)
    with ExitStack() as cleanup:
        _running_job_ids.append(task_spec.job_id)
        cleanup.callback(_running_job_ids.remove, task_spec.job_id)
        temporary_directory = TemporaryDirectory(worker.local_directory)
        cleanup.callback(temporary_directory.cleanup)
        os.mkdir(bundle_directory := os.path.join(temporary_directory.path, "job"))
        payload = bundle.extract_bundle(shared_directory, bundle_directory)
        working_directory = task_spec.working_directory
        if not working_directory or not os.path.isdir(working_directory):
            working_directory = bundle_directory
        environment = fork_server.capture_environment()._replace(
            working_directory=working_directory, import_path=[bundle_directory, *sys.path]
        )
        # The temporary files of a killed task are then removed with this directory.
        environment.variables["TMPDIR"] = temporary_directory.path
        launch = functools.partial(fork_server.launch_worker, environment, payload, attempt)
        executor = cleanup.enter_context(
            closing(_SingleAttemptExecutor(task_spec.job_context, launch))
        )
        executor.start_attempt(cast(Attempt, SimpleNamespace(name=name)))
        return _monitor_attempt(worker, task_spec, name, executor)


def _monitor_attempt(
    worker: Any, task_spec: DaskTaskSpec, name: str, executor: LocalExecutor
) -> Event:
    state = worker.state.tasks[worker.get_current_task()]
    pending_heartbeat: Heartbeat | None = Heartbeat(0, {})
    last_send_time = -math.inf
    # Dask cannot interrupt a task. Dask only marks the task as cancelled, which also happens when a
    # client disconnects.
    while state.state != "cancelled" and worker.status.name not in ("closing", "closed"):
        if (
            pending_heartbeat is not None
            and time.monotonic() - last_send_time >= task_spec.heartbeat_seconds
        ):
            worker.log_event(TOPIC, json.dumps([task_spec.job_id, name, *pending_heartbeat]))
            pending_heartbeat, last_send_time = None, time.monotonic()
        for _, event in executor.wait_for_events(0, block=True):
            if not isinstance(event, Heartbeat):
                return event
            pending_heartbeat = event
    return WorkerDied(WORKER_LOST_REASON)
