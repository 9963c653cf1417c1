"""mrfast streaming"""

from typing import Any

import click

from mrfast.cli.base import Command
from mrfast.cli.run_options import add_run_options
from mrfast.console.command import execute_job
from mrfast.frontends.streaming.arguments import Arguments
from mrfast.frontends.streaming.job import create_streaming_job
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput


class _StreamingCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Hadoop's long options have one dash, which click would parse as several short options.
        ctx.obj = arguments = Arguments(args)
        for argument in arguments.unknown_arguments:
            if argument[:1] == "-" and argument[1:2].isalpha() and len(argument) > 2:
                raise click.NoSuchOption(argument, ctx=ctx)
        return super().parse_args(ctx, arguments.unknown_arguments)


@click.command(
    "streaming", cls=_StreamingCommand, options_metavar="-input PATH -output DIR [OPTIONS]"
)
@add_run_options(
    "overwrite", "workers", "memory", "split_size", "tmp_dir", "queue", "input_compression"
)
@click.pass_obj
def run_command(arguments: Arguments, /, quiet: bool, verbose: bool, **run_arguments: Any) -> None:
    """Run a Hadoop Streaming command line.

    The command accepts the arguments of `hadoop jar hadoop-streaming.jar`:

    \b
      -input PATH...  -output DIR
      -mapper CMD  -combiner CMD  -reducer CMD|NONE|aggregate  -numReduceTasks N
      -file PATH  -files PATHS  -archives PATHS  -cmdenv NAME=VALUE
      -inputformat CLASS  -outputformat CLASS  -partitioner CLASS
      -D NAME=VALUE  -conf FILE
    """
    job = create_streaming_job(arguments)
    options = parse_options({**job.options, **run_arguments}, as_flags=True)
    if job.ignored_names and not quiet:
        click.echo(
            f"mrfast: ignoring {', '.join(job.ignored_names)}: it applies only to a Hadoop cluster",
            err=True,
        )
    destination = DirectoryOutput(job.output, options.overwrite)
    verbose = verbose or arguments.has_option("verbose")
    execute_job(job.plan, job.inputs, options, destination, quiet=quiet, verbose=verbose)
