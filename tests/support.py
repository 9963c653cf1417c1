"""Shared helpers that run mrfast in-process or as a command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.options import parse_options
from mrfast.output.committer import TemporaryOutput
from mrfast.planner.logical_plan import build_logical_plan
from mrfast.tasks.memory_budget import MemoryBudget

ROOT = Path(__file__).parent.parent
# With this budget, a few kilobytes of pairs cause spills, buffer wraparound, streamed groups and
# multi-pass merges.
TINY_BUDGET = MemoryBudget(worker_count=2, task_memory=8 << 10, fan_in=3, group_window_bytes=64)
# -P omits the working directory from sys.path, since the checkout there may not be the build under
# test.
CLI_COMMAND = [sys.executable, "-P", "-m", "mrfast"]


def run_with_tiny_budget(job, *inputs, budget=TINY_BUDGET, **options):
    """Like `mrfast.run`, with buffers far smaller than the minimum of `memory`."""
    output = TemporaryOutput()
    summary = run_job(build_logical_plan(job), inputs, parse_options(options), output, budget)
    return mrfast.Result(summary.counters, temporary_output=output)


def make_child_environment(**overrides):
    """Return an environment in which a child process imports the mrfast under test."""
    return {**os.environ, "PYTHONPATH": str(Path(mrfast.__file__).parent.parent), **overrides}


def run_command(*command, **keywords):
    """Run `command` to completion. In the result, stdout is bytes and stderr is text."""
    keywords.setdefault("env", make_child_environment())
    process = subprocess.run(list(map(str, command)), capture_output=True, timeout=120, **keywords)
    process.stderr = process.stderr.decode(errors="replace")
    return process


def run_cli(*arguments, **keywords):
    return run_command(*CLI_COMMAND, *arguments, **keywords)


def read_parts(directory):
    return b"".join(part.read_bytes() for part in sorted(Path(directory).glob("part-*")))


def load_function_statistics(directory):
    """Return the `functions` of the first step in the report of the output `directory`."""
    return json.loads((directory / "_report.json").read_text())["steps"][0]["functions"]


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.005)
    return value
