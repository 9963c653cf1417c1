"""Lets a task write local files, and uploads them to remote directories after the task succeeds.

So every output format works with every store, and a failed attempt uploads no file that is used.
Reads need no staging; see csrc/io/remote.h.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache

from mrfast._native import _loops
from mrfast.errors import UsageError, format_os_error
from mrfast.executors.base import Attempt, WorkerDied
from mrfast.output import relocation
from mrfast.output.results import OutputManifest
from mrfast.storage import get_file_system
from mrfast.storage.remote.fetcher import run_fetcher
from mrfast.storage.remote.stores import get_store
from mrfast.storage.temporary_directory import TemporaryDirectory
from mrfast.system import machine
from mrfast.tasks.base import JobContext, TaskResult
from mrfast.tasks.memory_budget import (
    COORDINATOR_BYTES,
    INTERPRETER_BYTES,
    MIB,
    MIN_TASK_MEMORY,
    MemoryBudget,
)

# The memory of a storage client and its transfers. A task and its fetcher process each have a
# client.
CLIENT_BYTES = 56 * MIB


def reserve_client_memory(budget: MemoryBudget, memory_limit: int | None) -> MemoryBudget:
    """Subtract the storage clients' memory from `budget`. `memory_limit` is the user's --memory."""
    task_overhead = INTERPRETER_BYTES + 2 * CLIENT_BYTES
    min_memory = COORDINATOR_BYTES + CLIENT_BYTES + task_overhead + MIN_TASK_MEMORY
    if memory_limit is not None and memory_limit < min_memory:
        raise UsageError(
            f"a job on remote storage needs a --memory of {min_memory // MIB}M or more, but"
            f" --memory is {memory_limit // MIB}M"
        )
    return budget.reserve_memory(2 * CLIENT_BYTES, coordinator_bytes=CLIENT_BYTES)


def _upload_result(result: TaskResult, directory_urls: Mapping[str, str]) -> TaskResult:
    """Move the files of `result` from each local directory in `directory_urls` to its URL."""

    @cache
    def upload_file(path: str) -> str:
        directory, name = os.path.split(path)
        if directory not in directory_urls:
            return path
        url = f"{directory_urls[directory]}/{name}"
        with open(path, "rb") as file:
            get_store(url).upload_file(file, url, _loops.report_progress)
        os.unlink(path)
        return url

    return relocation.relocate_task_result(result, upload_file)


def download_outputs(
    outputs: Mapping[str, OutputManifest], directory: str
) -> dict[str, OutputManifest]:
    """Copy the remote parts of `outputs` into `directory`."""

    @cache
    def download_file(url: str) -> str:
        path = os.path.join(directory, os.path.basename(url))
        get_store(url).download_file(url, path)
        return path

    return relocation.relocate_outputs(outputs, download_file)


def run_with_staging(
    context: JobContext,
    attempt: Attempt,
    run_attempt: Callable[[JobContext, Attempt], TaskResult],
    report_failure: Callable[[WorkerDied], None],
) -> TaskResult | WorkerDied:
    """Run `attempt`. A failed transfer is reported like a dead worker, so the task is retried."""
    with ExitStack() as cleanup:
        local_staging = TemporaryDirectory(
            context.local_directory or machine.find_spill_directory()
        )
        cleanup.callback(local_staging.cleanup)
        directory_urls: dict[str, str] = {}

        @cache
        def get_local_directory(directory: str) -> str:
            if get_file_system(directory).is_local:
                return directory
            path = os.path.join(local_staging.path, f"out-{len(directory_urls)}")
            os.mkdir(path)
            directory_urls[path] = directory
            return path

        context = context._replace(
            spill_directory=get_local_directory(context.spill_directory),
            named_outputs={
                name: relocation.relocate_target(target, get_local_directory)
                for name, target in context.named_outputs.items()
            },
        )
        task = relocation.relocate_task_output(attempt.task, get_local_directory)
        with run_fetcher(
            local_staging.path, lambda cause: report_failure(WorkerDied(f"could not read {cause}"))
        ):
            result = run_attempt(context, attempt._replace(task=task))
        try:
            return _upload_result(result, directory_urls)
        except OSError as error:
            return WorkerDied(f"could not write {format_os_error(error)}")
