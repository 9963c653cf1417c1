"""The click group that parses the command line and dispatches to a subcommand."""

import importlib
import io

import click

from mrfast.cli.base import HELP_FLAGS, VERSION_OPTION, Command
from mrfast.console.formatting import print_to_stderr
from mrfast.errors import redact_credentials

# Each name is a module in commands/ that defines `run_command` and is imported on demand.
COMMANDS = ("run", "sort", "streaming", "report", "explain", "scheduler", "jobs", "kill")


class _LazyGroup(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}; expected one of {', '.join(COMMANDS)}.")
        module = importlib.import_module(f"{__package__}.commands.{cmd_name}")
        command: click.Command = module.run_command
        return command


@click.group(
    cls=_LazyGroup, params=[VERSION_OPTION], context_settings={"help_option_names": HELP_FLAGS}
)
def _run_command_group() -> None:
    """Run MapReduce jobs written in plain Python, on every core.

    Start with `mrfast run --help`, which shows a complete job.
    """


def invoke_subcommand() -> int | None:
    """Run the subcommand in sys.argv, and return its exit status."""
    try:
        status: int | None = _run_command_group.main(prog_name="mrfast", standalone_mode=False)
    except click.ClickException as error:
        message = io.StringIO()
        error.show(message)
        print_to_stderr(redact_credentials(message.getvalue().rstrip("\n")))
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    return status
