"""Formats the progress of each phase.

This module is imported on the first update, which short jobs never reach.
"""

from typing import NamedTuple

from mrfast.console.formatting import format_duration, format_phase, format_size
from mrfast.progress import Progress


class ProgressRow(NamedTuple):
    name: str
    fraction: float
    tasks: str
    rate: str
    time: str  # the duration of a finished phase, or else the estimated remaining time
    is_finished: bool


def build_rows(progress: Progress) -> list[ProgressRow]:
    is_multi_step = any(phase.step for phase in progress.phases)
    rows = []
    for step, phase, task_count, tasks_done, total_bytes, bytes_done, seconds in progress.phases:
        is_finished = tasks_done == task_count
        fraction = bytes_done / total_bytes if total_bytes else tasks_done / max(task_count, 1)
        time = (
            format_duration(seconds) if is_finished else _format_remaining_time(seconds, fraction)
        )
        rate = f"{format_size(bytes_done / seconds)}/s" if seconds else ""
        name = format_phase(step, phase, is_multi_step)
        tasks = f"{tasks_done:,}/{task_count:,} tasks"
        rows.append(ProgressRow(name, fraction, tasks, rate, time, is_finished))
    return rows


def _format_remaining_time(elapsed_seconds: float, fraction: float) -> str:
    if not fraction:
        return ""
    seconds = round(elapsed_seconds * (1 - fraction) / fraction)
    return f"{max(seconds, 1)} s left" if seconds < 60 else f"{format_duration(seconds)} left"
