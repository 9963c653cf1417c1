"""The --help and --version options, declared without gettext.

click passes the texts of its built-in options to gettext, which imports `locale` and searches for
message catalogs. That takes 2% of a small job's instructions, and mrfast has no translations.
"""

from collections.abc import Callable

import click

from mrfast import __version__

HELP_FLAGS = ["-h", "--help"]


def _create_print_option(
    flags: list[str], help_text: str, get_text: Callable[[click.Context], str]
) -> click.Option:
    """Return a flag that prints `get_text(context)` and exits."""

    def print_and_exit(context: click.Context, _: click.Parameter, is_set: bool) -> None:
        if is_set:
            click.echo(get_text(context))
            context.exit()

    return click.Option(
        flags,
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=print_and_exit,
        help=help_text,
    )


_HELP_OPTION = _create_print_option(
    HELP_FLAGS, "Show this message and exit.", click.Context.get_help
)
VERSION_OPTION = _create_print_option(
    ["--version"], "Show the version and exit.", lambda _: f"mrfast, version {__version__}"
)


class Command(click.Command):
    """The base class of all mrfast commands."""

    def get_help_option(self, ctx: click.Context) -> click.Option:
        return _HELP_OPTION
