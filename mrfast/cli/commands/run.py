"""mrfast run"""

from typing import Any

import click

from mrfast.cli.base import Command
from mrfast.cli.job_file import run_job_file
from mrfast.cli.run_options import add_run_options
from mrfast.job import loader
from mrfast.options import OPTION_SPECS


class _RunCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Delegate to an mrjob script, which parses the arguments since it may add options."""
        options = [option for option in self.params if isinstance(option, click.Option)]
        value_flags = {flag for option in options if not option.is_flag for flag in option.opts}
        index = 0
        while index < len(args) and args[index].startswith("-"):
            index += 2 if args[index] in value_flags else 1
        if index < len(args) and loader.is_mrjob_script(args[index]):
            from mrfast.cli.mrjob_script import run_script

            run_script(args[index], args[:index] + args[index + 1 :])
            ctx.exit()
        return super().parse_args(ctx, args)


@click.command("run", cls=_RunCommand)
@click.argument("job")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@add_run_options(*OPTION_SPECS)
def run_command(job: str, inputs: tuple[str, ...], **arguments: Any) -> None:
    """Run the job in the Python file JOB.

    `mrfast run wordcount.py books/` counts words, if wordcount.py contains:

    \b
        def mapper(offset, line):
            for word in line.split():
                yield word, 1
        def reducer(word, counts):
            yield word, sum(counts)

    Each INPUT is a file, a directory, a glob pattern, a pipe or - for stdin; if the job has named
    inputs, prefix it with NAME=. The pairs are written to stdout as key TAB value, unless -o
    specifies a directory. If the job has a reducer, they are sorted by key.

    JOB may be an mrjob script, which parses its own options.
    """
    if not inputs:
        raise click.UsageError("Missing INPUT after the JOB file; expected a path, or - for stdin.")
    run_job_file(job, inputs, **arguments)
