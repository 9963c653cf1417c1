"""mrfast sort"""

import os
import re
from collections.abc import Callable
from typing import Any

import click

from mrfast._native import _core
from mrfast.cli.base import Command
from mrfast.cli.run_options import add_run_options
from mrfast.console.command import FAILURE_STATUS, execute_job, redirect_stdout_to_stderr
from mrfast.errors import MrfastError, UsageError
from mrfast.formats.compression.codecs import find_codec
from mrfast.frontends.sort.job import Framing, build_sort_plan, create_ordering, find_disorder
from mrfast.options import MIN_MEMORY, OPTION_SPECS, parse_options
from mrfast.output.committer import Destination, FileOutput, StreamOutput
from mrfast.system import machine

_ORDERING_FLAGS = {
    "b": ("--ignore-leading-blanks", "Skip the blanks before each key."),
    "f": ("--ignore-case", "Treat ASCII lower case as upper case."),
    "g": ("--general-numeric-sort", "Compare floating-point numbers, such as 1e-3."),
    "n": ("--numeric-sort", "Compare decimal numbers of any length."),
    "r": ("--reverse", "Sort in descending order."),
}


def _add_flag_options(command: Callable[..., None]) -> Callable[..., None]:
    for letter, (name, text) in reversed(_ORDERING_FLAGS.items()):
        click.option(f"-{letter}", name, letter, is_flag=True, help=text)(command)
    return command


@click.command("sort", cls=Command)
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@click.option("-o", "--output", metavar="FILE", help="Write to FILE, which may be an input.")
@click.option(
    "-k",
    "--key",
    "keys",
    metavar="F[.C][bfgnr][,F[.C][bfgnr]]",
    multiple=True,
    help="Sort by the fields from the first position to the second. May be repeated.",
)
@click.option(
    "-t",
    "--field-separator",
    "separator",
    metavar="BYTE",
    help="The field separator. Default: each run of blanks starts a field.",
)
@_add_flag_options
@click.option("-s", "--stable", is_flag=True, help="Keep lines with equal keys in input order.")
@click.option("-u", "--unique", is_flag=True, help="Keep only the first line of each key.")
@click.option("-z", "--zero-terminated", "zero", is_flag=True, help="Lines end with a zero byte.")
@click.option(
    "--record-size",
    type=click.IntRange(1, _core.MAX_RECORD_BYTES),
    metavar="BYTES",
    help="Sort binary records of this size, not lines.",
)
@click.option(
    "--key-size",
    type=click.IntRange(1),
    metavar="BYTES",
    help="Sort binary records by their first BYTES.",
)
@click.option(
    "-c", "--check", is_flag=True, help="Only report the first line that is out of order."
)
@click.option("-C", "check_quietly", is_flag=True, help="Like -c, but only set the exit status.")
@click.option("-S", "--buffer-size", metavar="SIZE", help="Like --memory, in GNU sort's units.")
@click.option("-T", "--temporary-directory", metavar="DIR", help="The same as --tmp-dir.")
@add_run_options(
    "memory",
    "workers",
    "split_size",
    "tmp_dir",
    "compress_spills",
    "task_timeout",
    "compress",
    "input_compression",
    "queue",
    "cluster",
)
def run_command(
    inputs: tuple[str, ...], output: str | None, quiet: bool, verbose: bool, **arguments: Any
) -> None:
    """Sort lines as LC_ALL=C sort does.

    With no INPUT, or for -, read stdin. This sorts a CSV file by the number in its third field:

    \b
        mrfast sort -t, -k3,3n payments.csv -o sorted.csv
    """
    inputs = inputs or ("-",)
    framing = _create_framing(arguments["zero"], arguments["record_size"])
    order = create_ordering(
        _list_key_specs(arguments["keys"], arguments["key_size"], framing),
        "".join(letter for letter in _ORDERING_FLAGS if arguments[letter]),
        _parse_separator(arguments["separator"]),
        stable=arguments["stable"],
        unique=arguments["unique"],
    )
    arguments["memory"] = arguments["memory"] or _parse_buffer_size(arguments["buffer_size"])
    arguments["tmp_dir"] = arguments["tmp_dir"] or arguments["temporary_directory"]
    options = parse_options(
        {name: arguments[name] for name in arguments.keys() & OPTION_SPECS}, as_flags=True
    )
    if arguments["check"] or arguments["check_quietly"]:
        if len(inputs) > 1 or output is not None:
            raise UsageError("-c accepts exactly one INPUT and no -o")
        if (disorder := find_disorder(inputs[0], order, framing, options)) is None:
            return
        raise MrfastError(disorder) if arguments["check"] else click.exceptions.Exit(FAILURE_STATUS)
    options = options._replace(compress=_choose_codec(output, options.compress))
    job = build_sort_plan(order, framing, output)
    execute_job(job, inputs, options, _open_destination(output), quiet=quiet, verbose=verbose)


def _create_framing(is_zero_terminated: bool, record_size: int | None) -> Framing:
    if record_size is None:
        return Framing(b"\0" if is_zero_terminated else b"\n")
    if is_zero_terminated:
        raise UsageError(
            "-z cannot be combined with --record-size, whose records have no terminator"
        )
    return Framing(b"", record_size)


def _list_key_specs(
    keys: tuple[str, ...], key_size: int | None, framing: Framing
) -> tuple[str, ...]:
    if key_size is None:
        return keys
    if key_size > framing.size:
        raise UsageError(f"--key-size {key_size} requires a --record-size of at least {key_size}")
    return (f"1.1,1.{key_size}", *keys)


def _parse_buffer_size(text: str | None) -> int | None:
    """Parse the buffer size `text` as GNU sort does.

    The default unit is KiB, and a size below the minimum is raised to the minimum.
    """
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)([bKMGTkmgt%]?)", text, re.ASCII)
    if match is None:
        raise UsageError(f"-S: {text!r} is not a size such as 512M, 2G or 25%")
    if match[2] == "%":
        return max(MIN_MEMORY, machine.get_memory_limit() * int(match[1]) // 100)
    return max(MIN_MEMORY, int(match[1]) << 10 * "BKMGT".index(match[2].upper() or "K"))


def _parse_separator(text: str | None) -> bytes | None:
    if text is None:
        return None
    separator = b"\0" if text == "\\0" else os.fsencode(text)
    if len(separator) != 1:
        raise UsageError(f"-t takes one byte, not {text!r}; a shell writes a tab as $'\\t'")
    return separator


def _choose_codec(output: str | None, requested: str | None) -> str | None:
    """Return the codec for `output`.

    Inputs are decompressed according to their suffix, so the codec must match the suffix of
    `output`.
    """
    codec = find_codec(output or "")
    if codec is None:
        return requested
    if requested not in (None, codec.name):
        raise UsageError(f"-o {output} specifies {codec.name}, but --compress is {requested}")
    return codec.name


def _open_destination(output: str | None) -> Destination:
    if output is None:
        return StreamOutput(redirect_stdout_to_stderr())
    # A device, a pipe or /dev/stdout is written to, never replaced.
    is_stream = output.startswith(("/dev/std", "/dev/fd/"))
    if not is_stream and (os.path.isfile(output) or not os.path.exists(output)):
        return FileOutput(output)
    try:
        return StreamOutput(open(output, "wb"), output)
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
