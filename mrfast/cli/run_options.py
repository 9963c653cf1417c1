"""Declares the options of `mrfast.options` as click options."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from mrfast.cli.job_file import VERBOSITY_FLAGS
from mrfast.options import OPTION_SPECS, get_option_flags

_Command = TypeVar("_Command", bound=Callable[..., Any])


def add_run_options(*names: str, verbosity: bool = True) -> Callable[[_Command], _Command]:
    """Return a decorator that adds the run options `names`, and -q and -v if `verbosity`."""

    def decorate_command(command: _Command) -> _Command:
        if verbosity:
            for name, text in (
                ("verbose", "Print all counters too."),
                ("quiet", "Print only errors."),
            ):
                click.option(*VERBOSITY_FLAGS[name], is_flag=True, help=text)(command)
        for name in reversed(names):
            option = OPTION_SPECS[name]
            click.option(
                *get_option_flags(name),
                name,
                metavar=option.metavar,
                is_flag=option.metavar is None,
                multiple=option.is_repeatable,
                help=option.help,
            )(command)
        return command

    return decorate_command
