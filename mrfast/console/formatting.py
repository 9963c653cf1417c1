"""Formats sizes, durations and user text for progress output and reports."""

import sys
from contextlib import suppress


def format_size(size: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while size >= 1000 and len(units) > 1:
        size /= 1024
        del units[0]
    return f"{size:.0f} B" if units[0] == "B" else f"{size:.1f} {units[0]}"


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return (
        f"{minutes} min {remaining_seconds} s"
        if minutes < 60
        else f"{minutes // 60} h {minutes % 60} min"
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_phase(step: int, phase: str, is_multi_step: bool) -> str:
    return f"step {step + 1} {phase}" if is_multi_step else phase


def escape_unprintable(text: str) -> str:
    """Replace the control and invisible characters in `text` by escape sequences."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_to_stderr(line: str) -> None:
    """Write `line` to stderr. A closed or broken stderr does not fail the job."""
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(line + "\n")
        sys.stderr.flush()
