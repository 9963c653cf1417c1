"""Runs each attempt as a Dask task. The Dask worker supervises the attempt with a LocalExecutor.

    coordinator --submit--> Dask scheduler --> Dask worker --fork server--> attempt process
       ^-- heartbeats and results -----------------'                           |  runs, parts
                                                                               v
    the job, its modules and files --------------------------------------> shared directory

Dask assigns tasks to workers and tracks the workers. The coordinator names and retries attempts.
"""

import asyncio
import json
import os
import pickle
import queue
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mrfast.errors import JobError, UsageError
from mrfast.executors import bundle, dask_worker
from mrfast.executors.base import Attempt, Event, Executor, Heartbeat, WorkerDied
from mrfast.executors.dask_worker import TOPIC, DaskTaskSpec
from mrfast.options import Options
from mrfast.output.relocation import relocate_task_input
from mrfast.progress import JobControl
from mrfast.storage import get_file_system
from mrfast.tasks.base import JobContext
from mrfast.tasks.failure import TaskFailure
from mrfast.tasks.map_task import MapTask
from mrfast.tasks.memory_budget import MemoryBudget

try:
    import distributed
except ImportError:
    raise UsageError('--cluster requires Dask: pip install ".[cluster]"') from None

POLL_SECONDS = 0.1
THREAD_COUNT_INTERVAL_SECONDS = 1.0
# The timeout of a call on the Dask workers.
TIMEOUT_SECONDS = 30
# One Dask scheduler relays all heartbeats, so the interval per task grows with the cluster size.
MAX_HEARTBEATS_PER_SECOND = 500
MIN_HEARTBEAT_SECONDS = 0.2
# Files in a directory share a file system, so workers check one file in each directory.
MAX_CHECKED_DIRECTORIES = 100

_executors: dict[str, "_DaskExecutor"] = {}  # keyed by job id


class DaskBackend:
    """A connection to a cluster whose workers have this Python version and mrfast build."""

    def __init__(self, options: Options, control: JobControl) -> None:
        self._options = options
        self._owns_client = not isinstance(options.cluster, distributed.Client)
        self._client = _connect_client(options.cluster) if self._owns_client else options.cluster
        try:
            if self._client.asynchronous or self._client.status != "running":
                raise UsageError("the Dask client must be open, and not asynchronous")
            while not (
                budgets := self._call_on_workers(dask_worker.compute_budget, options.memory)
            ):
                self._wait_for_worker(control)
            self.budget = _compute_common_budget(budgets.values(), options.workers)
        except BaseException:
            self.close()
            raise

    def _wait_for_worker(self, control: JobControl) -> None:
        control.report_warning("the cluster has no workers yet; waiting for one")
        # An adaptive cluster grows only while it has tasks.
        placeholder = self._client.submit(int, pure=False)
        while not placeholder.done():
            control.raise_if_cancelled()
            time.sleep(POLL_SECONDS)

    def _call_on_workers(self, function: Any, *arguments: object) -> dict[str, Any]:
        """Return the result of `function` by worker address, omitting disconnected workers."""
        try:
            responses = self._client.run(
                dask_worker.call_if_compatible,
                dask_worker.get_build(),
                pickle.dumps((function, arguments)),
                on_error="return",
                callback_timeout=TIMEOUT_SECONDS,
            )
        except TimeoutError:
            raise JobError(f"a Dask worker did not respond within {TIMEOUT_SECONDS} s") from None
        for address, response in sorted(responses.items()):
            if isinstance(response, ImportError | AttributeError):
                raise UsageError(f"the worker {address} lacks this version of mrfast: {response}")
            if isinstance(response, Exception) and not isinstance(response, OSError):
                raise UsageError(f"the worker {address} {response}")
        return {
            address: response
            for address, response in responses.items()
            if not isinstance(response, OSError)
        }

    def create_executor(self, job_context: JobContext) -> Executor:
        bundle.write_bundle(job_context, self._options.files)
        path_by_directory = {
            os.path.dirname(path): path for path in reversed(job_context.shared_paths)
        }
        paths = list(path_by_directory.values())[-MAX_CHECKED_DIRECTORIES:]
        self._call_on_workers(dask_worker.check_paths, job_context.spill_directory, paths)
        interval = max(
            MIN_HEARTBEAT_SECONDS, job_context.budget.worker_count / MAX_HEARTBEATS_PER_SECOND
        )
        task_spec = DaskTaskSpec(
            job_id=os.urandom(8).hex(),
            job_context=job_context._replace(pipelines=(), params={}, shared_paths=()),
            working_directory=None if self._options.files else os.getcwd(),
            heartbeat_seconds=min(interval, self._options.task_timeout / 4 or interval),
        )
        return _DaskExecutor(self._client, task_spec, self._options.workers)

    def close(self) -> None:
        if self._owns_client:
            self._client.close()


def _connect_client(cluster: object) -> Any:
    if isinstance(cluster, str) and "://" not in cluster and ":" not in cluster:
        raise UsageError(f"the cluster {cluster!r} is not an address such as tcp://HOST:8786")
    try:
        return distributed.Client(cluster, set_as_default=False, name="mrfast")
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"cannot connect to the Dask scheduler {cluster}: {error}") from None


def _compute_common_budget(budgets: Iterable[MemoryBudget], workers: int | None) -> MemoryBudget:
    """Return the minimum of `budgets`, since any task may run on any worker."""
    budgets = list(budgets)
    return MemoryBudget(
        workers or sum(budget.worker_count for budget in budgets),
        min(budget.task_memory for budget in budgets),
        min(budget.fan_in for budget in budgets),
    )


def _handle_heartbeat(event: tuple[float, str]) -> None:
    job_id, name, bytes_read, counters = json.loads(event[1])
    if executor := _executors.get(job_id):
        executor.event_queue.put((name, Heartbeat(bytes_read, counters)))


class _DeferredCall:
    """Calls `run_attempt` when it is unpickled, so the Dask scheduler need not import mrfast."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[object, ...]:
        return dask_worker.run_attempt, self._arguments


class _DaskExecutor:
    """Runs attempts on a Dask cluster.

    The client's event loop fills `event_queue`; all other code runs in the coordinator's thread.
    """

    def __init__(self, client: Any, task_spec: DaskTaskSpec, workers: int | None) -> None:
        self.event_queue: queue.SimpleQueue[tuple[str, Event]] = queue.SimpleQueue()
        self._client = client
        self._task_spec = task_spec
        self._pickled_task_spec = pickle.dumps(task_spec)
        self._workers = workers
        self._thread_count = task_spec.job_context.budget.worker_count
        self._running: dict[str, tuple[Attempt, Any]] = {}  # attempts and futures, by name
        self._queued: set[str] = set()  # the attempts that no worker has started
        self._uploaded_urls: dict[str, str] = {}
        self._has_killed_attempts = False
        self._next_thread_count_time = time.monotonic()
        _executors[task_spec.job_id] = self
        client.subscribe_topic(TOPIC, _handle_heartbeat)

    @property
    def slots(self) -> int:
        # Without workers, one task stays queued in Dask, which makes an adaptive cluster scale up.
        return self._workers or max(1, self._thread_count)

    def start_attempt(self, attempt: Attempt) -> None:
        task, hosts = attempt.task, None
        if isinstance(task, MapTask) and task.splits:
            hosts = list(max(task.splits, key=lambda split: split.size).get_hosts())
            if not get_file_system(self._task_spec.job_context.spill_directory).is_local:
                task = relocate_task_input(task, self._upload_input)
        pickled_attempt = pickle.dumps(attempt._replace(task=task))
        call = _DeferredCall(
            dask_worker.get_build(), self._pickled_task_spec, attempt.name, pickled_attempt
        )
        future = self._client.submit(
            pickle.loads,
            pickle.dumps(call),
            key=f"mrfast_{attempt.task.phase}-{self._task_spec.job_id}-{attempt.name}",
            retries=0,
            **({"workers": hosts, "allow_other_workers": True} if hosts else {}),
        )
        self._running[attempt.name] = attempt, future
        self._queued.add(attempt.name)
        self._client.loop.add_callback(self._await_result, attempt.name, future)

    def _upload_input(self, path: str) -> str:
        """Upload `path` if it is a local temporary file: a stream chunk or an earlier result."""
        is_temporary = os.path.basename(os.path.dirname(path)).startswith(".mrfast-")
        if not (is_temporary and get_file_system(path).is_local):
            return path
        if path not in self._uploaded_urls:
            self._uploaded_urls[path] = url = (
                f"{self._task_spec.job_context.spill_directory}/in-{len(self._uploaded_urls)}"
            )
            with open(path, "rb") as file:
                get_file_system(url).write_file(url, file)
        return self._uploaded_urls[path]

    async def _await_result(self, name: str, future: Any) -> None:
        event: Event
        try:
            event = pickle.loads(await future)
        except (distributed.KilledWorker, distributed.CancelledError, asyncio.CancelledError):
            event = WorkerDied(dask_worker.WORKER_LOST_REASON)
        except Exception as error:
            event = TaskFailure(f"a Dask worker could not run a task: {error!r}")
        self.event_queue.put((name, event))

    async def _update_thread_count(self) -> None:
        with suppress(OSError):
            self._thread_count = sum((await self._client.nthreads()).values())

    def wait_for_events(self, waiting: int, block: bool) -> list[tuple[Attempt, Event]]:
        received: list[tuple[str, Event]] = []
        with suppress(queue.Empty):
            while True:
                received.append(self.event_queue.get(block and not received, POLL_SECONDS))
        if self._client.status != "running":
            raise JobError("the connection to the Dask scheduler was lost")
        self._queued.difference_update(name for name, _ in received)
        if time.monotonic() >= self._next_thread_count_time:
            self._client.loop.add_callback(self._update_thread_count)
            self._next_thread_count_time = time.monotonic() + min(
                THREAD_COUNT_INTERVAL_SECONDS, self._task_spec.heartbeat_seconds
            )
            # Time in Dask's queue must not count toward the task timeout.
            received += [(name, Heartbeat(0, {})) for name in self._queued]
        events = []
        for name, event in received:
            if name in self._running:
                events.append((self._running[name][0], event))
                if not isinstance(event, Heartbeat):
                    self._running.pop(name)[1].release()
        return events

    def kill_attempt(self, attempt: Attempt) -> None:
        if attempt.name in self._running:
            self._cancel_attempts([attempt.name])

    def _cancel_attempts(self, names: list[str]) -> None:
        self._has_killed_attempts = True
        self._queued.difference_update(names)
        futures = [self._running.pop(name)[1] for name in names]
        if self._client.status == "running":
            self._client.cancel(futures)

    def close(self) -> None:
        if self._running:
            self._cancel_attempts(list(self._running))
        del _executors[self._task_spec.job_id]
        if self._client.status != "running":
            return
        if not any(other._client is self._client for other in list(_executors.values())):
            self._client.unsubscribe_topic(TOPIC)
        if self._has_killed_attempts:
            with suppress(OSError):  # an unresponsive worker must not block the cleanup
                self._client.run(
                    dask_worker.wait_for_job_exit,
                    self._task_spec.job_id,
                    on_error="ignore",
                    callback_timeout=dask_worker.STOP_TIMEOUT_SECONDS,
                )
