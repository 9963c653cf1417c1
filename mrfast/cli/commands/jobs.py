"""mrfast jobs"""

import json
from typing import Any

import click

from mrfast.cli.base import Command
from mrfast.scheduler.protocol import query_scheduler

_HEADINGS = ("ID", "USER", "STATE", "QUEUE", "SLOTS", "PROGRESS", "TIME", "NAME")


@click.command("jobs", cls=Command)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def run_command(as_json: bool) -> None:
    """List the jobs that are connected to the scheduler."""
    jobs = query_scheduler({"op": "list"})["jobs"]
    if as_json:
        click.echo(json.dumps(jobs, indent=2))
        return
    rows = [_HEADINGS, *map(_format_row, jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _format_row(job: dict[str, Any]) -> tuple[str, ...]:
    minutes, seconds = divmod(int(job["seconds"]), 60)
    cells = (
        job["id"],
        job["user"],
        job["state"],
        job["queue"],
        f"{job['slots']}/{job['wanted']}",
        f"{job['phase']} {job['progress']:.0%}" if job["phase"] else "-",
        f"{minutes}:{seconds:02}",
        job["name"],
    )
    # Other users control some cells, so terminal control characters must be escaped.
    return tuple(text if text.isprintable() else ascii(text) for text in map(str, cells))
