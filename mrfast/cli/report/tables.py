"""Builds the headline and the tables that the text report and the HTML page share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mrfast.console.formatting import format_count, format_duration, format_phase, format_size
from mrfast.options import Options
from mrfast.output.report_file import Report

MAX_PARTITIONS_SHOWN = 16
EXECUTION_MODE_LABELS = {
    "native": "Native",
    "called_out": "With CPython calls",
    "replayed": "Fallback",
    "interpreted": "In CPython",
}
TIER_LABELS = {"machine_code": "Machine code", "vm": "VM", "cpython": "CPython"}
JIT_COUNT_LABELS = {"compilations": "Compilations", "code_cache_hits": "Code cache hits"}


class Table(NamedTuple):
    """The first column is the row label, and the other columns are quantities."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    bar_lengths: Sequence[float] = ()  # a length from 0 to 1 for each row


def format_headline(report: Report) -> str:
    first, last = report["steps"][0]["counters"], report["steps"][-1]["counters"]
    return (
        f"{format_count(first['MAP_INPUT_RECORDS'], 'record')}"
        f" ({format_size(first['BYTES_READ'])}) in,"
        f" {format_count(len(report['parts']), 'part')} ({format_size(last['BYTES_WRITTEN'])}) out,"
        f" in {format_duration(report['seconds'])} on {format_count(report['workers'], 'worker')}"
    )


def build_tables(report: Report) -> list[Table]:
    tables = [_build_phase_table(report)]
    for step_number, step in enumerate(report["steps"], 1):
        title_suffix = f" of step {step_number}" if len(report["steps"]) > 1 else ""
        tables += (
            table._replace(title=table.title + title_suffix) for table in _build_step_tables(step)
        )
    counters = [(name, f"{value:,}") for name, value in sorted(report["counters"].items())]
    options = [
        (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in report["options"].items()
        if value not in (Options._field_defaults.get(name), [])
    ]
    tables += Table("Counters", (), counters), Table("Options", (), options)
    return [table for table in tables if table.rows]


def _build_phase_table(report: Report) -> Table:
    phases: dict[str, list[Report]] = {}
    for attempt in sorted(report["attempts"], key=lambda attempt: attempt["start"]):
        if attempt["state"] not in ("succeeded", "failed", "discarded"):
            raise ValueError(f"an attempt has the state {attempt['state']!r}")
        name = format_phase(attempt["step"], attempt["phase"], len(report["steps"]) > 1)
        phases.setdefault(name, []).append(attempt)
    rows, durations = [], []
    for name, attempts in phases.items():
        succeeded = [attempt for attempt in attempts if attempt["state"] == "succeeded"]
        total: Counter[str] = Counter()
        for attempt in succeeded:
            total.update(
                {key: attempt[key] for key in ("cpu_seconds", "bytes_read", "bytes_written")}
            )
        durations.append(max(attempt["end"] for attempt in attempts) - attempts[0]["start"])
        peak_memory = max((attempt["peak_memory"] for attempt in succeeded), default=0)
        tasks = f"{len(succeeded):,}" + (
            f" of {len(attempts):,} attempts" if succeeded != attempts else ""
        )
        times = format_duration(durations[-1]), format_duration(total["cpu_seconds"])
        sizes = (
            format_size(total["bytes_read"]),
            format_size(total["bytes_written"]),
            format_size(peak_memory),
        )
        rows.append((name, tasks, *times, *sizes))
    headers = "Phase", "Tasks", "Time", "CPU", "Read", "Written", "Peak memory"
    return Table("Time per phase", headers, rows, _normalize_to_maximum(durations))


def _format_fractions(counts: Mapping[str, int], names: Iterable[str]) -> list[str]:
    total = sum(counts.values())
    return [f"{counts.get(name, 0) / total:.0%}" for name in names]


def _build_function_tables(functions: Mapping[str, Report]) -> Iterator[Table]:
    mode_rows, tier_rows = [], []
    for name, function in functions.items():
        calls = function["calls"]
        if not (total := sum(calls.values())):
            continue
        mode_rows.append((name, f"{total:,}", *_format_fractions(calls, EXECUTION_MODE_LABELS)))
        # A report of mrfast 0.1.0 has no tiers.
        if tiers := function.get("tiers"):
            jit_counts = (f"{function[key]:,}" for key in JIT_COUNT_LABELS)
            tier_rows.append((name, *_format_fractions(tiers, TIER_LABELS), *jit_counts))
    yield Table("Functions", ("Function", "Calls", *EXECUTION_MODE_LABELS.values()), mode_rows)
    yield Table("Tiers", ("Function", *TIER_LABELS.values(), *JIT_COUNT_LABELS.values()), tier_rows)


def _build_step_tables(step: Report) -> Iterator[Table]:
    yield from _build_function_tables(step["functions"])
    partitions, keys = step["partitions"], step["heavy_keys"]
    indexes_by_size = sorted(range(len(partitions)), key=lambda index: -partitions[index])
    largest = sorted(indexes_by_size[:MAX_PARTITIONS_SHOWN])
    title = "Partition sizes" if len(largest) == len(partitions) else "Largest partitions"
    total = sum(partitions)
    yield _build_size_table(
        title, "Partition", [(str(index), partitions[index]) for index in largest], total
    )
    yield _build_size_table(
        "Heaviest keys", "Key", [(key["key"], key["bytes"]) for key in keys], total
    )


def _build_size_table(
    title: str, header: str, items: Sequence[tuple[str, int]], total: int
) -> Table:
    rows = [(name, format_size(size), f"{size / max(total, 1):.1%}") for name, size in items]
    return Table(
        title,
        (header, "Size", "Fraction"),
        rows,
        _normalize_to_maximum([size for _, size in items]),
    )


def _normalize_to_maximum(values: Sequence[float]) -> list[float]:
    maximum = max(values, default=0) or 1
    return [value / maximum for value in values]
