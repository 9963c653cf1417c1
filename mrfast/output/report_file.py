"""The summary of a finished job, and its stored form, `_report.json` (see docs/report.md)."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mrfast._native import _core
from mrfast.errors import UsageError
from mrfast.options import Options
from mrfast.output.results import AttemptRecord, OutputManifest, StepResult
from mrfast.storage import get_file_system, open_reader
from mrfast.tasks.function_runner import FunctionStatistics
from mrfast.tasks.memory_budget import MemoryBudget

FILE_NAME = "_report.json"
FORMAT = "mrfast-report"
VERSION = 1
MAX_HEAVY_KEYS = 10

Report = dict[str, Any]


class JobSummary(NamedTuple):
    steps: Sequence[StepResult]
    elapsed_seconds: float
    attempts: Sequence[AttemptRecord]
    options: Options
    budget: MemoryBudget
    outputs: Mapping[str, OutputManifest]

    @property
    def step_counters(self) -> list[Counter[str]]:
        """The built-in and user counters of each step."""
        return [_sum_counters((step.counters, step.user_counters)) for step in self.steps]

    @property
    def counters(self) -> Counter[str]:
        return _sum_counters(self.step_counters)

    @property
    def user_counters(self) -> Counter[str]:
        return _sum_counters(step.user_counters for step in self.steps)

    @property
    def bad_record_paths(self) -> list[str]:
        """The map tasks' bad record files, in input order. They exist until the commit ends."""
        return [
            task.skipped.path for step in self.steps for task in step.map_results if task.skipped
        ]


def _sum_counters(all_counters: Iterable[Mapping[str, int]]) -> Counter[str]:
    """Sum `all_counters`. Unlike Counter.__add__(), keep the counters that are zero or negative."""
    total: Counter[str] = Counter()
    for counters in all_counters:
        total.update(counters)
    return total


def serialize_report(
    summary: JobSummary, part_names: Sequence[str], metadata: Mapping[str, Any]
) -> bytes:
    """Return the content of the report of one output directory."""
    report = {
        "format": FORMAT,
        "version": VERSION,
        "parts": list(part_names),
        "output": dict(metadata),
        "seconds": summary.elapsed_seconds,
        # The field names of Options are public: they are the keywords of mrfast.run.
        "options": {
            name: _serialize_option(value) for name, value in summary.options._asdict().items()
        },
        "workers": summary.budget.worker_count,
        "task_memory": summary.budget.task_memory,
        "counters": dict(summary.counters),
        "steps": list(map(_serialize_step, summary.steps, summary.step_counters)),
        "attempts": list(map(_serialize_attempt, summary.attempts)),
    }
    return _core.encode_json(_escape_surrogates(report)) + b"\n"


def _serialize_attempt(attempt: AttemptRecord) -> Report:
    return {
        "step": attempt.step,
        "phase": attempt.phase,
        "task": attempt.task,
        "attempt": attempt.attempt,
        "worker": attempt.worker,
        "start": attempt.start,
        "end": attempt.end,
        "state": attempt.state,
        "reason": attempt.reason,
        "bytes_read": attempt.bytes_read,
        "bytes_written": attempt.bytes_written,
        "spills": attempt.spills,
        "cpu_seconds": attempt.cpu_seconds,
        "peak_memory": attempt.peak_memory,
    }


def _serialize_option(value: object) -> object:
    """Omit any part of `value` that may be a secret, since a report is shared with its output."""
    if isinstance(value, str):
        return re.sub(r"(?<=://).*@|\?.*", "", value) if "://" in value else value
    if isinstance(value, Mapping):
        return list(map(str, value))
    if isinstance(value, list | tuple):
        return list(map(_serialize_option, value))
    return value if isinstance(value, int | float | None) else type(value).__name__


def _serialize_step(step: StepResult, counters: Counter[str]) -> Report:
    keys = [key for result in step.reduce_results for key in result.heavy_keys]
    keys.sort(key=lambda key: -key[1])
    return {
        "counters": dict(counters),
        "functions": {
            role: _serialize_function(statistics)
            for role, statistics in step.function_statistics.items()
        },
        "single_task_cause": step.single_task_cause,
        "partitions": [result.bytes_read for result in step.reduce_results],
        "heavy_keys": [{"key": key, "bytes": size} for key, size in keys[:MAX_HEAVY_KEYS]],
    }


def _serialize_function(function: FunctionStatistics) -> Report:
    native_count = sum(function.call_counts.values()) - function.cpython_count
    return {
        "calls": dict(function.call_counts),
        "not_compiled": function.fallback_reason,
        "tiers": {
            "machine_code": function.machine_code_count,
            "vm": native_count - function.machine_code_count,
            "cpython": function.cpython_count,
        },
        "compilations": function.compilation_count,
        "code_cache_hits": function.cache_hit_count,
        "jit_failure": function.jit_failure_reason,
    }


def _escape_surrogates(item: object) -> object:
    """Escape the lone surrogates in the strings of `item`, which UTF-8 cannot encode."""
    if isinstance(item, str):
        return item.encode(errors="backslashreplace").decode()
    if isinstance(item, dict):
        return {_escape_surrogates(key): _escape_surrogates(value) for key, value in item.items()}
    return list(map(_escape_surrogates, item)) if isinstance(item, list) else item


def read_report(path: str) -> Report:
    """Return the report, of any version, in the file or directory `path`. Raises UsageError."""
    is_local = get_file_system(path).is_local  # for a URL, checking the suffix saves a request
    if os.path.isdir(path) if is_local else not path.endswith(".json"):
        path = os.path.join(path, FILE_NAME)
    try:
        return _load_report(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def list_parts(directory: str) -> list[str] | None:
    """Return the names of the parts in `directory`, or None if it has no readable report."""
    try:
        return load_part_names(os.path.join(directory, FILE_NAME))
    except OSError:
        return None


def load_part_names(report_path: str) -> list[str] | None:
    """Return the parts that `report_path` lists, or None if that file is not a report.

    Raises OSError.
    """
    try:
        return list(_load_report(report_path)["parts"])
    except (UsageError, LookupError, TypeError):
        return None


def _load_report(path: str) -> Report:
    import json

    try:
        with open_reader(path) as file:
            # Check the first bytes, since the user may have passed a huge part by mistake.
            is_object = file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            file.seek(0)
            report: Report = json.load(file) if is_object else {}
    except OSError:  # io.UnsupportedOperation is also a ValueError
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not an mrfast report: {error}") from None
    if report.get("format") != FORMAT:
        raise UsageError(f"{path} is not an mrfast report")
    return report
