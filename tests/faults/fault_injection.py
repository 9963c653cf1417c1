"""An executor that runs real processes, and injects faults into their tasks."""

import os
import resource
import signal
import sys
import threading
from contextlib import suppress

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.executors.local import LocalExecutor
from mrfast.options import parse_options
from mrfast.output.committer import TemporaryOutput
from mrfast.planner.logical_plan import build_logical_plan
from tests.support import TINY_BUDGET


def schedule_kill(delay_seconds):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, delay_seconds)


def schedule_stop(delay_seconds):
    threading.Timer(delay_seconds, os.kill, (os.getpid(), signal.SIGSTOP)).start()


def limit_file_size(max_bytes):
    sys.dont_write_bytecode = True  # CPython would leave a truncated .pyc file
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def limit_open_files(max_descriptors):
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_descriptors, max_descriptors))


def corrupt_run(run, corruption, fraction=0.5):
    """Remove or truncate the file of `run`, or flip a bit, at `fraction` of the run's length."""
    offset = run.start + int(fraction * run.uncompressed_bytes)
    with suppress(FileNotFoundError):
        if corruption == "remove":
            os.unlink(run.path)
        elif corruption == "truncate":
            os.truncate(run.path, min(offset, os.path.getsize(run.path)))
        else:
            with open(run.path, "r+b") as file:
                byte = os.pread(file.fileno(), 1, offset)
                os.pwrite(file.fileno(), bytes(value ^ 0x10 for value in byte), offset)


class FaultyTask:
    """A task that calls `inject_fault(argument)` in the worker process before it runs."""

    def __init__(self, task, inject_fault, argument):
        self.task, self.inject_fault, self.argument = task, inject_fault, argument
        self.step, self.phase, self.number = task.step, task.phase, task.number

    def __str__(self):
        return str(self.task)

    def run(self, *arguments):
        self.inject_fault(self.argument)
        return self.task.run(*arguments)


def create_faulty_executor(before_start):
    """Return an executor that injects faults.

    `before_start(attempt)` may return an (inject_fault, argument) pair for that attempt.
    """

    class FaultInjectingExecutor(LocalExecutor):
        def start_attempt(self, attempt):
            if fault := before_start(attempt):
                attempt = attempt._replace(task=FaultyTask(attempt.task, *fault))
            super().start_attempt(attempt)

    return FaultInjectingExecutor


def run_with_executor(
    job, *inputs, executor=LocalExecutor, control=None, budget=TINY_BUDGET, **options
):
    """Run `job`, by default with tiny buffers, and return its pairs and its summary."""
    output = TemporaryOutput()
    parsed_options = parse_options(options)
    summary = run_job(
        build_logical_plan(job),
        inputs,
        parsed_options,
        output,
        budget,
        control=control,
        make_executor=executor,
    )
    with mrfast.Result(summary.counters, temporary_output=output) as result:
        return list(result), summary
