"""mrfast kill"""

import click

from mrfast.cli.base import Command
from mrfast.scheduler.protocol import query_scheduler

# A job stops its tasks immediately, but removing its spill files can be slow.
KILL_TIMEOUT_SECONDS = 60


@click.command("kill", cls=Command)
@click.argument("job_ids", metavar="ID...", type=int, nargs=-1, required=True)
def run_command(job_ids: tuple[int, ...]) -> None:
    """Stop your jobs, and wait for their cleanup.

    This requires a running scheduler. `mrfast jobs` shows the job IDs.
    """
    for job_id in job_ids:
        query_scheduler({"op": "kill", "job": job_id}, KILL_TIMEOUT_SECONDS)
