"""The options of a run. Each is declared once, for the command line and for `mrfast.run`."""

import codecs
import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple

from mrfast.errors import UsageError
from mrfast.job.spec import check_reducers
from mrfast.storage import get_file_system
from mrfast.units import parse_duration, parse_integer, parse_size

# This is enough for the coordinator's interpreter, one worker's interpreter and minimal buffers.
MIN_MEMORY = 64 << 20


class OptionSpec(NamedTuple):
    """The parser and command-line form of an option. Without a `metavar`, it is a flag."""

    parse: Callable[[Any], Any]
    help: str
    metavar: str | None = None
    flags: tuple[str, ...] = ()  # by default, --the-name
    is_repeatable: bool = False


def _parse_memory(value: object) -> int:
    if parse_size(value) < MIN_MEMORY:
        raise ValueError(f"{value} is below the minimum of {MIN_MEMORY >> 20}M")
    return parse_size(value)


def _parse_count(value: object) -> int:
    return parse_integer(value, minimum=0)


def _parse_reducers(value: object) -> int:
    return check_reducers(parse_integer(value))


def parse_location(value: str | os.PathLike[str]) -> str:
    if not os.fspath(value):
        raise ValueError("the path is empty")
    path = os.fsdecode(value).removeprefix("file://")
    return get_file_system(path).normalize_path(path)


def _parse_paths(value: str | os.PathLike[str] | Iterable[str]) -> tuple[str, ...]:
    return tuple(map(parse_location, [value] if isinstance(value, str | os.PathLike) else value))


def _parse_assignments(value: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    assignments = {}
    for item in [value] if isinstance(value, str) else value:
        name, separator, text = item.partition("=")
        if not separator:
            raise ValueError(f"{item!r} is not of the form NAME=VALUE")
        assignments[name] = text
    return assignments


def _parse_codec(value: object) -> str:
    from mrfast.formats.compression.codecs import CODECS

    for codec in CODECS.values():
        if str(value).lower() == codec.name or f".{value}".lower() in codec.suffixes:
            return codec.name
    raise ValueError(f"unknown codec {value!r}; expected one of {', '.join(CODECS)}")


def _parse_input_compression(value: object) -> str:
    from mrfast.formats.compression.codecs import AUTO, NONE

    return name if (name := str(value).lower()) in (AUTO, NONE) else _parse_codec(value)


def _parse_encoding(value: str) -> str:
    try:
        "".encode(value)  # also rejects binary codecs such as hex
    except LookupError:
        raise ValueError(f"{value!r} is not a known text encoding") from None
    return codecs.lookup(value).name


def _parse_error_handler(value: str) -> str:
    try:
        codecs.lookup_error(value)
    except LookupError:
        raise ValueError(f"{value!r} is not an error handler such as replace or ignore") from None
    return value


def _keep_value(value: object) -> object:
    return value


class Options(NamedTuple):
    """None selects a default that depends on the machine, the job or the input."""

    output: Annotated[
        str | None,
        OptionSpec(
            parse_location, "Write the parts to this new directory.", "DIR", ("-o", "--output")
        ),
    ] = None
    overwrite: Annotated[bool, OptionSpec(bool, "Replace an earlier mrfast output.")] = False
    workers: Annotated[
        int | None,
        OptionSpec(parse_integer, "Number of concurrent tasks. Default: all cores.", "N"),
    ] = None
    memory: Annotated[
        int | None,
        OptionSpec(
            _parse_memory,
            "Memory limit of all processes, such as 512M. Default: half of RAM.",
            "SIZE",
        ),
    ] = None
    reducers: Annotated[
        int | None,
        OptionSpec(
            _parse_reducers, "Use exactly N reduce tasks and parts, partitioned by key hash.", "N"
        ),
    ] = None
    split_size: Annotated[
        int | None, OptionSpec(parse_size, "Input per map task. Default: up to 256M.", "SIZE")
    ] = None
    tmp_dir: Annotated[
        str | None,
        OptionSpec(
            parse_location,
            "Directory for spill files. Default: a temporary directory on disk.",
            "DIR",
        ),
    ] = None
    params: Annotated[
        Mapping[str, Any],
        OptionSpec(
            _parse_assignments,
            "Set mrfast.task().params[NAME] to a str. May be repeated.",
            "NAME=VALUE",
            ("--param",),
            True,
        ),
    ] = MappingProxyType({})
    input_format: Annotated[
        Any,
        OptionSpec(
            _keep_value,
            "text, csv, jsonl, parquet, arrow, bytes, keyvalue, nlines, delimited, fixed, whole or"
            " sequencefile. Default: the job's; else Parquet or Arrow by suffix; else text.",
            "NAME",
        ),
    ] = None
    input_options: Annotated[
        Mapping[str, Any],
        OptionSpec(
            _parse_assignments,
            "Set an option of the input format, such as skip=1 or header=false for csv.",
            "NAME=VALUE",
            ("--input-option",),
            True,
        ),
    ] = MappingProxyType({})
    input_compression: Annotated[
        str | None,
        OptionSpec(
            _parse_input_compression,
            "The codec of all inputs, auto to detect from each file's content, or none. Default: by"
            " each file's suffix.",
            "CODEC",
        ),
    ] = None
    encoding: Annotated[
        str | None,
        OptionSpec(_parse_encoding, "The encoding of text input. Default: utf-8.", "NAME"),
    ] = None
    encoding_errors: Annotated[
        str | None,
        OptionSpec(
            _parse_error_handler, "Handler for undecodable bytes: replace, ignore, ...", "HANDLER"
        ),
    ] = None
    output_format: Annotated[
        Any,
        OptionSpec(
            _keep_value,
            "text, jsonl, csv, spreadsheet, parquet, arrow or sequencefile. Default: the job's;"
            " else by the suffix of -o; else text.",
            "NAME",
        ),
    ] = None
    compress: Annotated[
        str | None,
        OptionSpec(
            _parse_codec,
            "Compress the output: gzip, bzip2, xz, zstd, lz4, deflate or snappy.",
            "CODEC",
        ),
    ] = None
    compress_spills: Annotated[bool, OptionSpec(bool, "Compress temporary runs with LZ4.")] = False
    max_bad_records: Annotated[
        int, OptionSpec(_parse_count, "Skip up to N records that cannot be read or mapped.", "N")
    ] = 0
    task_timeout: Annotated[
        float,
        OptionSpec(
            parse_duration,
            "Retry a task without progress for this long; 0 disables the timeout. Default: 600.",
            "SECONDS",
        ),
    ] = 600
    queue: Annotated[str | None, OptionSpec(str, "The scheduler queue of the job.", "NAME")] = None
    cluster: Annotated[
        Any, OptionSpec(_keep_value, "Run on the Dask cluster at tcp://HOST:PORT.", "ADDRESS")
    ] = None
    files: Annotated[
        tuple[str, ...],
        OptionSpec(
            _parse_paths, "Copy this file or directory to the cluster.", "PATH", ("--file",), True
        ),
    ] = ()
    no_compile: Annotated[bool, OptionSpec(bool, "Run the job's functions in CPython.")] = False
    no_jit: Annotated[bool, OptionSpec(bool, "Do not compile functions to machine code.")] = False


OPTION_SPECS: Mapping[str, OptionSpec] = {
    name: annotation.__metadata__[0] for name, annotation in Options.__annotations__.items()
}


def get_option_flags(name: str) -> tuple[str, ...]:
    return OPTION_SPECS[name].flags or ("--" + name.replace("_", "-"),)


def parse_options(arguments: Mapping[str, Any], *, as_flags: bool = False) -> Options:
    """Validate and convert `arguments`. If `as_flags`, errors name options as --flags."""
    values: dict[str, Any] = {"params": {}, "input_options": {}}
    for name, value in arguments.items():
        if name not in OPTION_SPECS:
            raise UsageError(f"unknown option {name!r}; expected one of {', '.join(OPTION_SPECS)}")
        if value is None:
            continue
        try:
            values[name] = OPTION_SPECS[name].parse(value)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{get_option_flags(name)[-1] if as_flags else name}: {error}"
            ) from None
    return Options(**values)
